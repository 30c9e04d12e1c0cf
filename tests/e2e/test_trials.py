"""Forks, their limits, and what we do about those."""

import json
import os
import signal
from pathlib import Path

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"


def test_the_probe_leaves_no_trace(project, witness, mode):
    facts = "sorted(sys.modules), sys.path, sys.argv[0], threading.active_count(), gc.isenabled()"
    say = witness.say(f"hashlib.md5(repr(({facts})).encode()).hexdigest()")
    imports = "import gc, hashlib, os, socket, sys, threading"
    in_ascii = "if os.environ.get('LC_ALL') == 'C': return"  # Python itself then differs.
    project.write(test_z=f"{imports}\ndef test_victim():\n    {in_ascii}\n    {say}")
    project.write({"pytest.ini": "[pytest]\nfilterwarnings = error"})
    project.run(project.python, "-m", "pytest", "--cache-clear", "-o", "cache_dir=../cache")
    assert project.diagnose(*mode)["cause"] == "not-reproduced"
    assert len(witness.lines()) > 10
    assert len(set(witness.lines())) == 1


def test_no_fork_runs_each_trial_in_its_own_interpreter(project, witness):
    project.write(conftest="import os, pytest\npytest.__dict__.setdefault('born', os.urandom(8))")
    project.plant(
        victim=f"{witness.say('pytest.born')}\nassert not state.seen", imports="import pytest"
    )
    assert project.diagnose("--no-fork", "--quick")["culprits"] == [CULPRIT]
    assert len(set(witness.lines())) == len(witness.lines()) > 10


def test_a_system_without_fork(project):
    project.write({"site/sitecustomize.py": "import os\ndel os.fork"})
    project.environment["PYTHONPATH"] = str(project.path / "site")
    assert project.plant().diagnose("--no-fork", "--no-mount")["culprits"] == [CULPRIT]


def test_threads_started_at_collection_make_us_step_down(project):
    project.write(
        state="""
        from concurrent.futures import ThreadPoolExecutor
        seen, pool = [], ThreadPoolExecutor(1)
        pool.submit(int).result()
        """
    )
    answer = project.plant(
        victim="assert not state.pool.submit(len, state.seen).result()"
    ).diagnose()
    assert answer["culprits"] == [CULPRIT]
    assert any("threads are running" in note for note in answer["notes"])


def test_a_failure_that_only_forks_show_is_not_believed(project):
    project.write(state="import os\nseen, pid = [], os.getpid()")
    project.plant(victim="assert os.getpid() == state.pid\nassert not state.seen")
    answer = project.diagnose()
    assert (answer["cause"], answer["culprits"]) == ("polluted", [CULPRIT])


def test_a_failure_that_only_fresh_processes_show_is_found(project):
    project.write(state="import os\nseen, pid = [], os.getpid()")
    answer = project.plant(victim="assert os.getpid() != state.pid or not state.seen").diagnose()
    assert (answer["cause"], answer["culprits"]) == ("polluted", [CULPRIT])


def test_a_seed_set_at_import_survives_the_fork(project):
    project.write(state="import random\nrandom.seed(1)")
    project.plant("random.random()", "assert random.getrandbits(30) == 144272509", "import random")
    answer = project.diagnose("--quick")
    assert answer["culprits"] == [CULPRIT]
    assert answer["notes"] == []


def test_trials_that_use_a_socket_take_turns(project, witness):
    visit = f"{witness.say('1')}\ntime.sleep(0.05)\n{witness.say('-1')}\nassert not state.seen"
    ignore_interrupts = "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
    project.plant(victim=visit, imports=ignore_interrupts)
    assert project.diagnose("--jobs", "4")["culprits"] == [CULPRIT]
    assert witness.lines() == ["1", "-1"] * max(10, len(witness.lines()) // 2)


def test_a_daemon_of_one_trial_is_gone_before_the_next(project):
    daemon = "import fcntl, time; fcntl.flock(0, fcntl.LOCK_EX); print(flush=True); time.sleep(999)"
    start = f"""
        child = subprocess.Popen([sys.executable, "-c", {daemon!r}], stdin=open("/dev/zero"),
                                 stdout=subprocess.PIPE, start_new_session=True)
        child.stdout.readline()
    """
    check = "os.system('true')\nfcntl.flock(open('/dev/zero'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    project.plant(start, check, "import fcntl, subprocess, sys")
    answer = project.diagnose("--quick")
    assert answer["culprits"] == [CULPRIT]
    assert all(
        e["endings"].keys() == {"passed"} for e in answer["evidence"] if e["experiment"] == "alone"
    )


def test_tests_may_flood_their_output_read_input_and_start_processes(project):
    culprit = """
        print("x" * 5_000_000)
        assert sys.stdin.read() == ""
        child = multiprocessing.get_context("spawn").Process(target=int)
        child.start()
        child.join()
        assert child.exitcode == 0
        state.seen.append(1)
    """
    project.plant(culprit, imports="import multiprocessing, sys")
    assert project.diagnose("--quick", "--", "-s")["culprits"] == [CULPRIT]


def test_a_culprit_that_leaves_builtins_patched(project):
    names = ("os.write", "os.getpid", "os.fork", "os.stat", "json.dumps", "marshal.dumps")
    project.plant(
        f"for name in {names[:3] + names[4:]}: mock.patch(name).start()",
        "assert os.getpid() > 1",
        "from unittest import mock",
    )
    assert project.diagnose("--quick")["culprits"] == [CULPRIT]


def test_an_interrupt_gives_the_lead_and_the_next_call_resumes(project, witness):
    """While a flag is raised, the victim stalls once the search is down to its culprit."""
    flag = Path(f"/dev/shm/whyred-test-{os.getpid()}")
    stall = f"""
        if state.seen and os.path.exists("{flag}"):
            if state.seen == [1] and len(state.ran) == 1:
                {witness.say(1)}
                time.sleep(999)
        assert not state.seen
    """
    project.write(state="seen, ran = [], []")
    project.write(conftest="import state\ndef pytest_runtest_teardown(): state.ran.append(1)")
    project.plant(victim=stall, imports="import time")
    flag.touch()
    try:
        process = project.start(*project.command("diagnose", VICTIM, "--json", "--jobs", "1"))
        project.wait_for(witness.lines)
        process.send_signal(signal.SIGINT)
        first = json.loads(process.communicate()[0])
    finally:
        flag.unlink()
    assert (first["cause"], first["stopped"], first["culprits"]) == (
        "inconclusive",
        "interrupt",
        [],
    )
    assert CULPRIT in first["lead"]["tests"]

    second = project.diagnose("--jobs", "1")
    assert second["culprits"] == [CULPRIT]
    assert second["saved_trials"] >= 3  # Alone, traced, and the whole order
    project.write(test_c="def test_new(): pass")
    assert project.diagnose("--quick")["saved_trials"] == 0


def test_the_budget_ends_a_diagnosis(project):
    answer = project.plant(victim="time.sleep(999)", imports="import time").diagnose(
        "--budget", "2s"
    )
    assert (answer["cause"], answer["stopped"]) == ("inconclusive", "budget")
