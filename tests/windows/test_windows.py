"""What differs on Windows. `make test-windows` runs these under Wine."""

import os
import sys

import psutil
import pytest
from patches import added
from projects import CULPRIT, VICTIM
from running import outcomes, run

pytestmark = pytest.mark.skipif(os.name != "nt", reason="needs Windows")

# Its parent has ended, so no walk down from the trial finds it.
ORPHAN = """
sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
subprocess.run([sys.executable, "-c", f"import subprocess; subprocess.Popen({sleeper})"])
"""
IMPORTS = "import subprocess, sys, time"


def test_a_diagnosis_with_the_python_of_a_virtual_environment(project):
    assert sys.prefix != sys.base_prefix  # Its python.exe starts another process.
    answer = project.plant().diagnose("--fix")
    assert (answer["culprits"], answer["state"][0]["name"]) == ([CULPRIT], "state.seen")
    assert answer["fix"]["verified"] and "monkeypatch" in added(answer)[0]
    project.assert_replays(answer)


def test_a_hang_ends_with_the_budget(project):
    project.plant(victim=ORPHAN + "time.sleep(600)", imports=IMPORTS)
    assert not project.diagnose("--budget", "30s")["confirmed"]


def test_killing_whyred_ends_its_trials(project, witness):
    project.plant(victim=f"{ORPHAN}{witness.say(1)}\ntime.sleep(600)", imports=IMPORTS)
    with project.start(*project.command("diagnose", VICTIM)) as redirector:
        project.wait_for(witness.lines)
        assert len(project.processes()) > 4
        (whyred,) = psutil.Process(redirector.pid).children()
        whyred.kill()
    project.wait_for(lambda: not project.processes())


def test_a_file_comes_back_byte_for_byte(project):
    (project.path / "data.bin").write_bytes(b"a\nb\r\n\x1ac")
    project.plant("open('DATA.bin', 'wb').write(b'x')", "assert os.path.getsize('data.bin') > 1")
    answer = project.diagnose()
    assert answer["culprits"] == [CULPRIT] and "data.bin" in answer["state"][0]["name"].lower()


def test_a_test_that_asks_the_shell_and_starts_a_pool_gets_its_state(project):
    victim = """
        subprocess.run("ver", shell=True)
        with multiprocessing.Pool(1) as pool:
            assert pool.apply(os.getenv, ["WHYRED_CHILD"])  # Our guard is in the child.
        assert not state.seen
    """
    project.plant(victim=victim, imports="import multiprocessing, subprocess")
    assert project.diagnose("--budget", "10m")["state"][0]["name"] == "state.seen"


def test_a_replay_that_needs_a_variable(project):
    project.plant(victim="assert hash('') or os.environ.get('PYTHONHASHSEED') != '1'")
    answer = project.diagnose("--quick")
    assert answer["cause"] == "hash-seed"
    project.assert_replays(answer)


def test_a_run_survives_a_crash_and_a_hang(project):
    project.write(
        test_a="""
        import os, time
        def test_crash(): os._exit(3)
        def test_hang(): time.sleep(600)
        def test_last(): pass
        """
    )
    found = outcomes(run(project, "--timeout", "5s"))
    assert found == {"test_crash": "failed", "test_hang": "failed", "test_last": "passed"}


def test_a_run_with_workers(project):
    project.write(test_a="import pytest\n@pytest.mark.parametrize('n', range(50))\ndef test(n): 0")
    found = outcomes(run(project, "--", "-n", "2", plugins=["xdist"]))
    assert list(found.values()) == ["passed"] * 50
