"""The `dependency` cause, with real uv and an index that each test builds."""

import json
import signal
import socket
from pathlib import Path

import pytest
from projects import PYTHONS, VICTIM

from whyred.diagnosis.causes.dependency.history import History
from whyred.reports.packages.files import read_versions
from whyred.trials.packages.project import ProjectFiles

GIT = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
NEEDS_OLD_LIB = "import lib\ndef test_victim(): assert lib.VERSION < (2, 1)"


def factors(answer):
    assert (answer["cause"], answer["confirmed"]) == ("dependency", True), answer
    return [(each["name"], each["passes"], each["fails"]) for each in answer["factors"]]


def commit(project, subject, year=2021):
    project.environment["GIT_COMMITTER_DATE"] = f"{year}-06-01T00:00:00Z"
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", subject]):
        assert not project.run(*GIT, *command).returncode
    return project.run("git", "rev-parse", "HEAD").stdout.strip()


def red_log(project, installing):
    lines = [*installing, *project.pytest("-v").stdout.splitlines()]
    log = project.top / "ci.log"
    log.write_text("".join(f"2026-06-01T10:00:00.0000000Z {line}\r\n" for line in lines))
    return str(log)


def test_a_release_that_only_ci_has_is_found_replayed_and_pinned(project, index):
    for version in ("1.0", "2.0", "2.1rc1", "2.2", "3.0"):
        index.release("lib", version)
    index.release("lib", "2.1", yanked=True)
    index.release("app", "1.0", "import lib", requires=["lib"])
    index.source_release("stranger", "1.0", f"open({str(project.top / 'ran')!r}, 'w')")
    test = "import app\ndef test_victim(): assert app.lib.VERSION < (2, 1)"
    project.write({"requirements.txt": "app\n"}, test_z=test)
    index.install("app", "lib==3.0")
    added = ("app==1.0", "lib==3.0", "stranger==1.0")
    log = red_log(project, [f" \x1b[32m+\x1b[39m \x1b[1m{pin}\x1b[0m" for pin in added])
    index.install("lib==1.0")
    before = index.installed()

    answer = project.diagnose("--from", log, "--fix", test=None)

    assert factors(answer) == [("lib", "2.0", "2.2")]
    assert "It comes with app." in answer["proof"]
    assert answer["fix"]["verified"] and "\n+lib==2.0  # A stopgap" in answer["fix"]["diff"]
    project.assert_replays(answer)
    assert index.installed() == before and not (project.top / "ran").exists()


def test_the_commit_that_raised_two_pins_that_move_together(project, index):
    for version in ("1.0", "2.0", "2.1", "3.0"):
        check = "import core\nif core.VERSION != VERSION: raise SystemError('mismatch')"
        index.release("lib", version, check, requires=[f"core=={version}"])
        index.release("core", version)
    project.write({"requirements.txt": "core==1.0\nlib==1.0\n"}, test_z=NEEDS_OLD_LIB)
    commit(project, "Start")
    project.write({"requirements.txt": "core==3.0\nlib==3.0\n"})
    bad = commit(project, "Upgrade")
    project.write({"requirements.txt": "# Pins\ncore==3.0\nlib==3.0\n"})
    commit(project, "Add a comment")
    index.install("lib==3.0")

    answer = project.diagnose("--no-mount", "--fix")

    assert factors(answer) == [("lib", "2.0", "2.1")]
    assert "core has to move with it, from 2.0 to 2.1." in answer["proof"]
    assert (answer["change"]["commit"], answer["change"]["lines"]) == (bad, ["requirements.txt:3"])
    assert answer["fix"]["verified"] and "+core==2.0\n+lib==2.0\n" in answer["fix"]["diff"]
    project.assert_replays(answer)


def test_a_commit_is_not_blamed_for_packages_that_are_out_of_date(project, index):
    for version in ("1.0", "2.0"):
        index.release("lib", version)
    test = "import app\ndef test_victim(): app.check()"
    commit(project.write({"requirements.txt": "lib"}, app="check = int", test_z=test), "Start")
    app = "import lib\ndef check(): assert lib.VERSION >= (2,)"
    commit(project.write({"requirements.txt": "lib>=2"}, app=app), "Use lib 2")
    index.install("lib==1.0")

    answer = project.diagnose("--quick", "--fix")

    assert factors(answer) == [("lib", "2.0", "1.0")]
    assert answer["next"].startswith("install the project's requirements") and not answer["fix"]


def test_the_commit_that_lifted_a_bound_on_a_branch_of_a_monorepo(project):
    def blamed():
        change = History(ProjectFiles(project.path / "shop"), {}).change("lib", "2.1", "2.0")
        return change and (change.commit, change.lines)

    commit(project.write({"shop/requirements.txt": "lib<2"}), "Start")
    assert blamed() is None
    project.run("git", "checkout", "-qb", "side")
    project.write({"shop/requirements.txt": "other\nlib"})
    assert blamed() == (None, ("requirements.txt:2",))
    lifted = commit(project, "Lift the bound")
    project.run("git", "checkout", "-q", "-")
    commit(project.write({"shop/requirements-dev.txt": "tool==1"}), "Add a tool")
    project.run(*GIT, "merge", "--no-commit", "side")
    commit(project, "Merge")
    assert blamed() == (lifted, ("requirements.txt:2",))


def test_only_the_date_is_known_and_the_index_is_set_for_pip(project, index):
    index.release("lib", "1.0")
    index.release("lib", "2.0", year=2022)
    index.source_release("lib", "2.0.1", "raise SystemExit(1)", year=2022)
    index.release("lib", "2.1", year=2023)
    del project.environment["UV_DEFAULT_INDEX"]
    (project.home / ".pip").mkdir()
    (project.home / ".pip" / "pip.conf").write_text(f"[global]\nindex-url = {index.url}\n")
    project.environment["UV_OFFLINE"] = "1"  # Should pip's setting be missed
    commit(project.write(test_z=NEEDS_OLD_LIB), "Start")
    index.install("lib==2.1")

    answer = project.diagnose("--quick")

    assert factors(answer) == [("lib", "2.0", "2.1")]
    assert "as of 2021-06-01" in answer["proof"] and answer["change"] is None
    assert "lib 2.0.1 could not be installed" in answer["proof"]


def test_a_private_package_is_not_taken_from_another_index(project, index):
    for version in ("1.0", "3.0"):
        index.release("lib", version)
    index.release("private", "1.0")
    index.install("lib==3.0", "private")
    (index.folder / "private" / "index.html").unlink()
    index.source_release("private", "9.0", ran := f"open({str(project.top / 'ran')!r}, 'w')")
    index.release("private", "8.0", ran)
    project.write({"requirements.txt": "lib\nprivate\n", "good.txt": "lib==1.0\nprivate==8.0\n"})
    project.write(test_z=f"import private\n{NEEDS_OLD_LIB}")
    assert factors(project.diagnose("--good", "good.txt", "--fix")) == [("lib", "1.0", "3.0")]
    assert not (project.top / "ran").exists()


def test_a_package_that_ci_lacks(project, index):
    for name in ("lib", "other", "tool"):
        index.release(name, "1.0")
    project.write(test_z="def test_victim(): import other, tool, lib")
    index.install("other", "tool")
    log = red_log(project, ["Successfully installed other-1.0 tool-1.0"])
    index.install("lib")
    assert factors(project.diagnose("--quick", "--from", log)) == [("lib", "1.0", "absent")]


@pytest.mark.skipif("newest" not in PYTHONS, reason="`make matrix` builds the other Pythons")
def test_the_python_of_the_log(project, index):
    index.release("lib", "1.0")
    index.install("lib")
    newest = Path(PYTHONS["newest"]).resolve()
    version = project.run(newest, "-V").stdout.split()[1]
    series = tuple(map(int, version.split(".")[:2]))
    test = f"import lib, sys\ndef test_victim(): assert sys.version_info[:2] != {series}"
    project.write(test_z=test).environment["PATH"] += f":{newest.parent}"
    ours, project.python = project.python, PYTHONS["newest"]
    project.environment["PYTHONPATH"] = str(index.site)
    log = red_log(project, [])
    del project.environment["PYTHONPATH"]
    project.python = ours
    text = Path(log).read_text()
    Path(log).write_text(text.replace("pytest-", "pytest "))  # Our index has no pytest.

    answer = project.diagnose("--quick", "--from", log)

    assert [(name, fails) for name, _, fails in factors(answer)] == [("python", version)]
    project.assert_replays(answer)


def test_an_index_that_is_down_gets_a_note_without_its_password(project, index):
    index.release("lib", "2.1")
    index.install("lib")
    project.write({"green.txt": "lib==1.0\n"}, test_z=NEEDS_OLD_LIB)
    with socket.socket() as closed:  # It is bound, but does not listen.
        closed.bind(("127.0.0.1", 0))
        address = f"http://user:Zq81hTk29xPw@127.0.0.1:{closed.getsockname()[1]}/simple"
        del project.environment["UV_DEFAULT_INDEX"]
        project.environment["PIP_INDEX_URL"] = address
        answer = project.diagnose("--quick", "--good", "green.txt")
    assert answer["cause"] == "broken"
    assert any("lib 1.0" in note and "could not be reached" in note for note in answer["notes"])
    stored = [path.read_bytes() for path in project.top.rglob("*") if path.is_file()]
    assert not any(b"Zq81hTk29xPw" in data for data in [*stored, json.dumps(answer).encode()])


def test_without_evidence_the_index_is_not_asked(project, index):
    project.write({"requirements.txt": "pytest\n"}, test_z="def test_victim(): assert 1 == 2")
    commit(project, "Start")
    answer = project.diagnose("--quick")
    assert answer["cause"] == "broken" and not Path(project.environment["UV_CACHE_DIR"]).exists()
    assert any("packages were not tried" in note for note in answer["notes"])


def test_the_record_of_a_run_states_its_packages(project, index):
    index.release("my_lib", "1.0")
    index.install("my_lib")
    project.write(test_z="def test_victim(): pass").whyred("run", "--record", "run.json")
    stated = read_versions((project.path / "run.json").read_text(), "run.json", {})
    assert stated.versions["my-lib"] == "1.0"


def replay(project, packages, *flags):
    path = project.top / "replay.json"
    document = {"format": 1, "order": [VICTIM], "conditions": {"packages": packages}}
    path.write_text(json.dumps(document))
    return project.command("replay", str(path), *flags)


@pytest.mark.parametrize("mode", ["default", "journal"], indirect=True)
def test_a_trial_and_its_children_see_only_the_chosen_packages(project, index, mode):
    index.release("lib", "1.0", "def main(): print(VERSION)", script="lib:main")
    index.release(
        "lib", "2.0", files={"lib/__init__.py": "main = 0", "lib/new.py": ""}, script="lib:main"
    )
    index.release("user", "1.0", "from lib import main", script="user:main")
    index.release("gone", "1.0", files={"gone/deep/a.py": ""})
    for name, version in (("one", "1.0"), ("one", "2.0"), ("two", "1.0")):
        index.release(name, version, files={f"space/{name}.py": f"VERSION = {version}"})
    index.install("lib==2.0", "user", "gone", "one==2.0", "two")
    (index.site / "editable.pth").write_text(str(project.path / "src"))
    project.environment["PATH"] = f"{index.environment / 'bin'}:{project.environment['PATH']}"
    test = """
        import importlib.metadata, importlib.util, subprocess, sys
        import shop, space.one, space.two, user
        def test_victim():
            assert (space.one.VERSION, importlib.metadata.version("lib")) == (1.0, "1.0")
            assert not importlib.util.find_spec("lib.new") and not importlib.util.find_spec("gone")
            command = [sys.executable, "-Ic", "import lib; lib.main()"]
            bare = subprocess.check_output(command, env={})
            assert bare == subprocess.check_output("lib") == subprocess.check_output("user")
            open(user.__file__, "a").write("# Changed")
    """
    project.write({"src/shop.py": ""}, test_z=test)
    before = index.installed(), project.files()
    done = project.run(*replay(project, [["lib", "1.0"], ["gone", None], ["one", "1.0"]], *mode))
    assert done.stdout.startswith("PASSED"), done.stdout + done.stderr
    assert index.installed() == before[0] and project.files() == before[1]


@pytest.mark.parametrize(
    "pin, refusal",
    [
        (["stranger", "1.0"], "neither the project's requirement files nor its packages"),
        (["lib @ file:///lib.whl", "1.0"], "is not a replay file"),
        (["lib", "1.0 --index-url=file:///other"], "is not a replay file"),
    ],
)
def test_a_replay_file_installs_only_what_the_project_needs(project, index, pin, refusal):
    index.release("stranger", "1.0")
    project.write(test_z="def test_victim(): pass")
    done = project.run(*replay(project, [pin]))
    assert done.returncode == 2 and refusal in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_build_gets_no_secret_and_ends_with_us(project, index, number):
    seen = project.top / "seen"
    save = f"open('draft', 'w').write(str(os.environ)); os.rename('draft', {str(seen)!r})"
    index.source_release("lib", "1.0", f"import os, time\n{save}\ntime.sleep(600)")
    index.release("lib", "2.1")
    index.install("lib")
    project.write({"green.txt": "lib==1.0\n"}, test_z=NEEDS_OLD_LIB)
    project.environment |= {"API_TOKEN": "abc", "DATABASE_URL": "postgresql://example.invalid"}
    before = index.installed(), project.files()
    process = project.start(*project.command("diagnose", VICTIM, "--quick", "--good", "green.txt"))
    project.wait_for(seen.exists)
    process.send_signal(number)
    process.communicate()
    project.wait_for(lambda: not project.processes())
    assert "API_TOKEN" not in seen.read_text() and "DATABASE_URL" not in seen.read_text()
    project.run(*replay(project, []))  # The next whyred clears up after a kill.
    assert (index.installed(), project.files()) == before
