"""The same code, red on one machine and green on another: variables, facts and local files."""

import json
import os

import pytest

READS = """
    import os, pathlib, subprocess, sys
    LEVEL = os.environ.get("LEVEL", "info")
    def in_child():
        return subprocess.check_output([sys.executable, "-c", "import child"])
"""


def factors(answer, cause="environment"):
    assert (answer["cause"], answer["confirmed"]) == (cause, True), answer
    return [(each["name"], each["fails"], each["used_at"]) for each in answer["factors"]]


def victim(body, head=""):
    return f"import os, pathlib, sys\n{head}\ndef test_victim(tmp_path):\n    {body}\n"


def test_a_variable_of_ci_in_a_child_and_its_patch(project):
    child = "import os\nprint(os.getenv('CI'))"
    project.write(
        app=READS, child=child, test_z=victim("assert b'None' in app.in_child()", "import app")
    )
    answer = project.diagnose("--fix", "--no-mount")
    assert factors(answer) == [("CI", "true", "child.py:2")]
    assert answer["fix"]["verified"] and '+    monkeypatch.delenv("CI"' in answer["fix"][
        "diff"
    ].replace("'", '"')
    project.assert_replays(answer)


def test_a_variable_that_is_read_at_import_is_set_in_the_conftest(project):
    project.write(
        app=READS,
        conftest="import sys\n",
        test_z=victim("assert app.LEVEL == 'info'", "import app"),
    )
    project.environment["LEVEL"] = "debug"
    answer = project.diagnose("--fix")
    assert factors(answer) == [("LEVEL", "debug", "app.py:2")]
    assert answer["fix"]["verified"] and "+++ b/conftest.py" in answer["fix"]["diff"]


@pytest.mark.parametrize("setting", ["variable", "file"])
def test_no_program_runs_without_the_setting_that_kept_it_harmless(project, setting):
    (kept := project.top / "data/kept").mkdir(parents=True)
    body = f"""
        name = os.getenv("BUILD") or (os.path.exists(".env") and "scratch") or ""
        assert not name
        os.system(f"rm -r {kept.parent}/{{name}}")
    """
    project.plant(victim=body).write({".env": ""} if setting == "file" else {})
    project.environment |= {"BUILD": "scratch"} if setting == "variable" else {}
    project.environment["WHYRED_NO_SECCOMP"] = "1"
    answer = project.diagnose("--quick", "--no-mount")
    assert kept.exists()
    assert answer["cause"] == "inconclusive" and "start sh" in answer["lead"]["summary"]


@pytest.mark.parametrize(
    ("body", "variables"),
    [
        ("if not os.getenv('CI'):\n    assert app.price() == 42", {}),
        ("assert app.price() == 41", {"SHOP_API_KEY": "q8Zk2Lm9Xw4Rt7Yb1Nc5"}),
    ],
)
def test_no_patch_switches_off_a_check_or_hides_an_error_of_the_product(project, body, variables):
    app = "import os\ndef price(): return os.getenv('SHOP_API_KEY', 41).real"
    project.plant(victim=body, imports="import app").write(app=app).environment.update(variables)
    answer = project.diagnose("--fix", "--quick")
    assert (answer["cause"], answer["fix"]) == ("environment", None)


def test_a_childs_command_line_is_not_taken_for_pytests(project):
    body = "assert not subprocess.call([sys.executable, '-c', 'import sys; exit(len(sys.argv))'])"
    project.write(test_z=victim(body, "import subprocess, sys"))
    answer = project.diagnose("--quick")
    assert answer["cause"] == "broken" and "command lines" not in answer["proof"]


def test_pytests_own_command_line(project):
    project.write(test_z=victim("argparse.ArgumentParser().parse_args()", "import argparse"))
    answer = project.diagnose("--fix")
    assert factors(answer) == [("argv", "pytest -v", "test_z.py:4")]
    assert answer["fix"]["verified"]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("cpus", "assert os.cpu_count() in (2, 3) if os.cpu_count() < 2 else os.cpu_count() != 16"),
        (
            "user",
            "(path := tmp_path / 'a').touch(0); path.chmod(0); assert not os.access(path, os.R_OK)",
        ),
        ("terminal", "assert not opens('/dev/tty')"),
    ],
)
def test_a_fact_of_the_process(project, name, body):
    if name == "user" and os.geteuid() and project.run("unshare", "-r", "true").returncode:
        pytest.skip("only a user namespace can make us root")
    opens = (
        "def opens(path):\n    try: return not open(path).close()\n    except OSError: return False"
    )
    project.write(test_z=victim(body, opens))
    answer = project.diagnose("--quick", "--no-mount")
    assert [each[0] for each in factors(answer)] == [name]
    project.assert_replays(answer)


def test_an_xdist_worker_alone(project):
    project.write({"pytest.ini": "[pytest]\naddopts = -p xdist -n 2"})
    project.write(test_z=victim("assert 'popen-gw' not in tmp_path.parent.name"))
    answer = project.diagnose("--quick")
    assert factors(answer) == [("xdist", "in a worker", None)]
    assert answer["replay"].endswith("test_victim -n1")
    project.assert_replays(answer)


def test_a_file_that_was_never_committed_until_it_is(repository):
    project = repository.project
    project.write(test_z=victim("assert list(pathlib.Path().glob('*/*.csv'))"))
    repository.commit()
    log = project.top / "ci.log"
    log.write_text(project.pytest("-v").stdout)
    project.write({"data/rates.csv": "", "data/notes.txt": ""})
    answer = project.diagnose("--from", str(log), "--no-mount")
    assert factors(answer, "local-file") == [("file data/rates.csv", "absent", "test_z.py:4")]
    project.assert_replays(answer)
    project.run("git", "add", "data")
    assert not project.run("sh", "-c", answer["replay"]).returncode


def test_settings_in_the_home_folder_are_hidden_and_not_touched(project):
    (project.home / ".config").mkdir()
    for name in ("shop.ini", "other.ini"):
        (project.home / ".config" / name).write_text("")
    body = "assert not (HOME / 'shop.ini').exists() or (HOME / 'none.ini').exists()"
    project.write(
        test_z=victim(
            f"(HOME / 'other.ini').read_text(); {body}", "HOME = pathlib.Path.home() / '.config'"
        )
    )
    answer = project.diagnose("--no-mount")
    assert factors(answer, "local-file") == [("file ~/.config/shop.ini", "present", "test_z.py:4")]


def test_a_file_that_an_earlier_test_has_left_names_that_test(repository):
    project = repository.project
    project.plant("open('kept.log', 'w').close()", "assert not os.path.exists('kept.log')")
    repository.commit()
    project.write({"kept.log": ""})
    answer = project.diagnose("--no-mount")
    assert factors(answer, "local-file")[0][:2] == ("file kept.log", "present")
    assert "still fails after test_b.py::test_culprit." in " ".join(answer["notes"])


def test_a_hunt_varies_the_machine(repository):
    project = repository.project
    project.write(
        {".gitignore": "*.csv\n__pycache__\n", "rates.csv": ""},
        test_a=victim("assert not os.getenv('CI')"),
        test_b=victim("open('rates.csv').close()"),
    )
    repository.commit()
    found = json.loads(project.whyred("hunt", "--json").stdout)["findings"]
    causes = {each["test"].partition("::")[0]: each["cause"] for each in found}
    assert causes == {"test_a.py": "environment", "test_b.py": "local-file"}
