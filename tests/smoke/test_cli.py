"""One real run each of `diagnose`, `replay` and `env`."""

import json

import pytest
from projects import CULPRIT, VICTIM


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
