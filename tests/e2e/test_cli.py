"""What a user types and reads."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest
from projects import TOP

from whyred.core.errors import UsageError
from whyred.core.secrets.masking import mask
from whyred.core.settings import parse_duration
from whyred.trials.interpreter import find_python

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"


def test_the_report(project):
    project.plant().write({"ci.log": project.pytest("-v", "--color=yes").stdout})
    done = project.whyred("diagnose", "--from", "ci.log", "--quick")
    assert done.returncode == 0
    assert done.stdout.startswith(f"\n{VICTIM} fails because an earlier test leaves state behind.")
    assert f"  Culprit  {CULPRIT}   1 of 25 earlier tests\n" in done.stdout
    assert f"  Replay   python -m pytest {CULPRIT} {VICTIM}\n" in done.stdout
    assert "] collecting\n" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert (project.path / ".whyred/.gitignore").read_text() == "*\n"


def test_progress_is_live_on_a_terminal(project):
    screen, terminal = pty.openpty()
    environment = project.plant().environment | {"TERM": "xterm"}
    command = project.command("diagnose", VICTIM, "--quick")
    process = subprocess.Popen(
        command, cwd=project.path, env=environment, stdout=terminal, stderr=terminal
    )
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as output, pytest.raises(OSError):
        while True:
            shown += output.read(65536)
    assert process.wait() == 0
    assert b"\x1b[2K" in shown
    assert b"whyred: [" not in shown


@pytest.mark.parametrize("flag", ["--junitxml", "--report-log"])
def test_other_kinds_of_file(project, flag):
    project.plant().pytest("-p", "pytest_reportlog.plugin", f"{flag}=report")
    assert project.diagnose("--from", "report", "--quick", test=None)["culprits"] == [CULPRIT]


def test_the_logged_failure_is_chased_and_not_a_look_alike(project):
    victim = "assert not state.seen\nint(os.environ.get('SIZE', '1'))"
    project.plant("os.environ['SIZE'] = 'big'", victim)
    project.write({"ci.log": project.pytest("-v").stdout})
    project.write(
        test_c="import state\ndef test_0(): state.seen.append(1)\ndef test_1(): state.seen.clear()"
    )
    answer = project.diagnose("--from", "ci.log", "--quick")
    assert (answer["culprits"], answer["failure"]["exception"]) == ([CULPRIT], "ValueError")
    assert any("test_c.py::test_2" in note for note in answer["notes"])  # No longer there


def test_another_failure_than_the_logged_one_confirms_nothing(project):
    project.plant().write({"ci.log": project.pytest("-v").stdout})
    answer = project.plant(victim="import no_such_module").diagnose("--from", "ci.log")
    assert answer["cause"] == "inconclusive"
    assert "The log shows AssertionError" in answer["lead"]["summary"]


def test_differences_come_first_when_nothing_reproduces(project):
    log = re.sub(
        r"platform \w+ -- Python [\d.]+",
        "platform win32 -- Python 3.10.2",
        project.plant().pytest("-v").stdout,
    )
    done = project.plant("pass").write({"ci.log": log}).whyred("diagnose", "--from", "ci.log")
    lines = done.stdout.splitlines()
    assert (done.returncode, lines[1]) == (1, f"{VICTIM} did not fail here.")
    assert lines[3].startswith("  Differs  Python: 3.10.2 in the log, 3.")
    assert f"platform: win32 in the log, {sys.platform} here" in lines[4]


def test_ids_and_replays_follow_the_working_folder(project):
    project.write(
        {
            "pytest.ini": "[pytest]\npythonpath = .",
            "tests/test_x.py": """
                import state
                def test_a(): state.seen.append(1)
                def test_b(): assert not state.seen
            """,
        }
    )
    answer = project.diagnose(test="test_x.py::test_b", cwd=project.path / "tests")
    assert (answer["test"], answer["culprits"]) == (
        "tests/test_x.py::test_b",
        ["tests/test_x.py::test_a"],
    )
    project.assert_replays(answer, cwd=project.path / "tests")


def test_settings_supply_pytests_arguments(project):
    project.plant().write(
        {"whyred.toml": '\ufeffpytest-args = ["--ignore=test_m.py"]\r\n'}, test_m="import nope"
    )
    assert project.diagnose("--quick")["replay"].endswith(f"{VICTIM} --ignore=test_m.py")


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({}, ["test_z.py::test_victum"], f"did you mean:\n  {VICTIM}"),
        ({}, [], "which test?"),
        ({}, ["--from", "missing.log"], "missing.log"),
        ({}, [VICTIM, "--budget", "soon"], "'soon' is not a length of time"),
        ({}, [VICTIM, "--python", "/no/python"], "there is no Python at /no/python"),
        ({}, [VICTIM, "--python", "/bin/false"], "is not a working Python"),
        ({}, [VICTIM, "--", "--no-such-flag"], "unrecognized arguments: --no-such-flag"),
        ({}, [VICTIM, "--", "test_a.py"], "pytest does not collect test_z.py"),
        ({"test_z.py": "import nope"}, [VICTIM], "No module named 'nope'"),
        ({"conftest.py": "def ("}, [VICTIM], "SyntaxError"),
        ({"pytest.py": "raise ImportError('gone')"}, [VICTIM], "cannot run pytest"),
        ({"whyred.toml": "jbos = 2"}, [VICTIM], "unknown field `jbos`"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(project, files, arguments, message):
    done = project.plant().write(files).whyred("diagnose", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "\nNext: " in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "is not a replay file"),
        ('{"format": 2}', "upgrade whyred"),
        ('{"format": 1, "order": ["test_z.py::gone"]}', "test_z.py::gone was not collected"),
    ],
)
def test_a_bad_replay_file(project, text, message):
    done = project.plant().write({"replay.json": text}).whyred("replay", "replay.json")
    assert done.returncode == 2
    assert message in done.stderr


def test_a_replay_file_of_format_1(project):
    text = json.dumps({"format": 1, "order": [CULPRIT, VICTIM], "conditions": {"hash_seed": "4"}})
    project.plant(victim="assert not state.seen or os.environ['PYTHONHASHSEED'] != '4'")
    (project.path / "replay.json").write_text(text, encoding="utf-16")
    done = project.whyred("replay", "replay.json")
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, f"FAILED {VICTIM}")


def test_env_leaves_secrets_out(project):
    project.environment |= {
        "TZ": "Europe/Oslo",
        "PYTEST_API_TOKEN": "hunter2",
        "PYTEST_ADDOPTS": "--db postgres://me:hunter2@db/x --password=hunter2",
        "UNRELATED": "hunter2",
    }
    text, facts = project.whyred("env").stdout, project.whyred("env", "--json").stdout
    assert "hunter2" not in text + facts
    assert "TZ=Europe/Oslo" in text
    assert json.loads(facts)["pytest"] == pytest.__version__
    assert "pytest-xdist" in json.loads(facts)["plugins"]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("{'api_key': 'abc', 'n': 1}", "{'api_key': ***, 'n': 1}"),
        ("assert 'ghp_0123456789abcdefgh' == ''", "assert '***' == ''"),
        ("KeyError: 'monkey' at tokenizer=3", "KeyError: 'monkey' at tokenizer=3"),
    ],
)
def test_masking(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1,5m", 90), ("1h30m", 5400), (2.5, 2.5)]
)
def test_lengths_of_time(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5s", "1,500s", "5 days"])
def test_other_text_is_no_length_of_time(text):
    with pytest.raises(UsageError):
        parse_duration(text)


def test_which_python(tmp_path, monkeypatch):
    def make(folder):
        (python := tmp_path / folder / "bin/python").parent.mkdir(parents=True)
        python.symlink_to(sys.executable)
        return python

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("PATH", str((on_path := make("system")).parent))
    assert find_python(None, tmp_path) == on_path
    own = make(".venv")
    assert find_python(None, tmp_path) == own
    monkeypatch.setenv("VIRTUAL_ENV", str((active := make("active")).parent.parent))
    assert find_python(None, tmp_path) == active
    assert find_python("system", tmp_path) == on_path


def test_help_imports_nothing_heavy():
    code = "import sys, whyred.frontends.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"msgspec", "psutil", "rich", "whyred.trials"}.isdisjoint(loaded)


def test_the_bundled_example(project):
    import shutil

    example = TOP / "examples/shop"
    shutil.copytree(example, project.path / "shop", ignore=shutil.ignore_patterns(".whyred"))
    answer = project.diagnose("--from", "ci.log", test=None, cwd=project.path / "shop")
    assert answer["culprits"] == ["tests/test_invoices.py::test_invoice_for_berlin"]
