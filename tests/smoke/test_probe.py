"""What the probe reports and asks for, in single real trials."""

import os
from pathlib import Path

import pytest
from projects import VICTIM

from whyred.trials.executor import TrialExecutor
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial
from whyred.trials.processes import probe

SERVE = """
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(address := server.getsockname()).close()
server.close()
"""


@pytest.fixture
def run_victim(project, monkeypatch):
    def run(**trial):
        monkeypatch.setattr(os, "environ", project.environment)
        monkeypatch.chdir(project.path)
        with TrialExecutor(Setup(project.path, Path(project.python)), lambda _: None) as executor:
            executor.collect()
            outcome = executor.run(Trial((VICTIM,), **trial))
            assert outcome.passed
            return outcome, executor.runner.lock.sharing

    return run


@pytest.mark.parametrize(
    ("more", "needs_turn"),
    [
        ("", False),
        ("socket.socket().connect_ex(address)", True),  # Another trial may have that port by now.
        ("with contextlib.suppress(OSError): socket.create_server(address).close()", True),
    ],
)
def test_a_port_that_the_system_picks_needs_no_turn(project, run_victim, more, needs_turn):
    project.plant(victim=SERVE + more, imports="import contextlib, socket")
    outcome, sharing = run_victim(footprint=True)
    assert (VICTIM in sharing) == needs_turn
    assert "socket.socket" in outcome.footprint.calls


def test_a_call_from_generated_code_does_not_hide_the_tests_own(project, run_victim):
    imports = "import time\nexec('def generated(): time.time()')"
    project.plant(victim="generated()\ntime.time()", imports=imports)
    assert "time.time" in run_victim(footprint=True)[0].footprint.calls


def test_trials_do_not_get_our_own_credentials(project, run_victim):
    project.environment |= {"WHYRED_UPLOAD_TOKEN": "secret", "WHYRED_DB": "secret", "OWN": "kept"}
    project.plant(victim="assert 'secret' not in os.environ.values() and os.environ['OWN']")
    assert run_victim()[0].passed


def test_where_orphans_are_not_tracked_a_mark_finds_them(project, run_victim, monkeypatch):
    ended = []
    monkeypatch.setattr(probe, "TRACKS_ORPHANS", False)
    monkeypatch.setattr(probe, "end_marked", ended.append)
    project.plant(victim="assert os.system('env | grep -q WHYRED_GROUP_') == 0")
    run_victim(start="fresh")
    assert len(ended) == 1 and ended[0].startswith("WHYRED_GROUP_")
