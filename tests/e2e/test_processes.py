"""Following the victim's processes, with real children."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from msgspec.structs import asdict
from projects import MATRIX, VICTIM

import whyred
from whyred.diagnosis.causes import second_run
from whyred.diagnosis.engine.case import ByChance, Case
from whyred.diagnosis.engine.processes import follow_processes
from whyred.diagnosis.model import Verdict
from whyred.diagnosis.render import processes as rendering
from whyred.exits import memory, waits
from whyred.reports.model import LoggedRun
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial
from whyred.trials.processes import tree

NOBODY = 65534
TESTS = """
import asyncio, ctypes, multiprocessing, os, queue, signal, subprocess, sys, threading, time
import pytest

def rank_main(rank, pipe, token):
    if rank == 0:
        pipe.recv()
        os.abort()
    pipe.send("ready")
    pipe.recv()

def stuck(rank, pipe):
    items = queue.Queue()
    pipe.send("ready")
    if rank == 0:
        items.get()
    ctypes.CDLL(None).sem_wait(ctypes.create_string_buffer(64))

def python(code, **keywords):
    child = subprocess.Popen([sys.executable, "-uc", code], stdout=subprocess.PIPE, **keywords)
    child.stdout.readline()
    return child

SERVER = "import threading; print(); threading.Event().wait()"

@pytest.fixture
def server():
    child = python(SERVER)
    yield child
    child.kill(), child.wait()

@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_ranks(method):
    context = multiprocessing.get_context(method)
    ranks, pipes = [], context.Pipe()
    for rank in (0, 1):
        ranks.append(context.Process(target=rank_main, args=(rank, pipes[rank], "hunter22")))
        ranks[-1].start()
        pipes[rank].close()
    for process in reversed(ranks):
        process.join()
    assert [process.exitcode for process in ranks] == [0, 0]

def test_shell():
    script = '"$0" -c "import os; os.abort()" --password hunter22; exit $?'
    subprocess.run(["sh", "-c", script, sys.executable], check=True)

def test_pretender():
    with pytest.raises(FileNotFoundError):
        subprocess.run(["/no/such/program"])
    subprocess.run(["sh", "-c", "exit 134"], check=True)

def test_from_a_thread():
    thread = threading.Thread(target=os.system, args=["sh -c 'kill -SEGV $$'; true"])
    thread.start(), thread.join()

def test_gives_up(server):
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=stuck, args=(rank, theirs)) for rank in (0, 1)]
    try:
        for process in ranks:
            process.start(), ours.recv()
        ranks[0].join(1.1), ranks[1].join(0)
        codes = [process.exitcode for process in ranks]
    finally:
        for process in ranks:
            process.kill(), process.join()
    assert codes == [0, 0]

def test_run_times_out():
    subprocess.run(["sleep", "600"], timeout=0.3)

def test_task_times_out():
    async def main():
        child = await asyncio.create_subprocess_exec("sleep", "600")
        await asyncio.wait_for(child.wait(), 0.3)
    asyncio.run(main())

def test_pool():
    ours, theirs = multiprocessing.Pipe()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        result = pool.apply_async(stuck, (0, theirs))
        ours.recv()
        result.get(0.3)

def test_servers(server):
    stubborn = python("import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); " + SERVER)
    try:
        with pytest.raises(subprocess.TimeoutExpired):
            subprocess.run(["sleep", "600"], timeout=0.05)
    finally:
        stubborn.terminate()
        try:
            stubborn.wait(1.1)
        except subprocess.TimeoutExpired:
            stubborn.kill(), stubborn.wait()
    assert "answer" == "question"

def test_stops_and_continues():
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    child.send_signal(signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
    child.stdin.close()
    time.sleep(0.1)
    assert child.poll() is None
    child.send_signal(signal.SIGCONT)
    assert child.wait() == 0

def test_crashes():
    ctypes.string_at(0)

def test_deadlocks():
    lock = threading.Lock()
    def take():
        lock.acquire()
    take()
    thread = threading.Thread(target=take)
    thread.start(), thread.join()

@pytest.fixture
def worker():
    return python(SERVER)

@pytest.mark.timeout(0.5)
def test_timeout_plugin(server, worker):
    worker.wait()

def test_killed():
    if counter := os.environ.get("COUNTER"):
        with open(counter, "w") as file:
            file.write("oom_kill 1")
    os.kill(os.getpid(), signal.SIGKILL)

def test_plain():
    assert False
"""


@pytest.fixture
def open_executor(project, monkeypatch):
    project.write({"pytest.ini": "[pytest]\nmarkers = timeout"}, test_z=TESTS)
    for name, value in project.environment.items():
        monkeypatch.setenv(name, value)
    # multiprocessing makes sockets there, and their paths may have only 108 bytes.
    short = tempfile.TemporaryDirectory(dir="/tmp")
    monkeypatch.setenv("TMPDIR", short.name)
    monkeypatch.chdir(project.path)
    executors = []

    def open_executor(python=sys.executable, **settings):
        executors.append(
            TrialExecutor(Setup(project.path, Path(python), **settings), lambda _: None).__enter__()
        )
        executors[-1].collect()
        return executors[-1]

    yield open_executor
    for executor in executors:
        executor.__exit__()
    short.cleanup()
    assert not project.processes()


def run(executor, name, mode="exact"):
    return executor.run(Trial((f"test_z.py::test_{name}",), family=mode))


def documents(outcome, *keys):
    found = map(rendering.process_entry, outcome.processes)
    return [tuple(getattr(entry, key) for key in keys) for entry in found]


def report(processes, endings=()):
    rows = rendering.rows(processes, endings)
    return " ".join(" ".join([label, *map(str.strip, lines)]) for label, lines in rows if lines)


def line_of(text):
    lines = TESTS.lstrip().splitlines()
    return f"test_z.py:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def check_ranks(outcome):
    assert documents(outcome, "command", "exit_code", "signal", "died_first", "error", "at") == [
        ("rank_main(rank=0, token=***)", -6, "SIGABRT", True, None, line_of("os.abort()")),
        ("rank_main(rank=1, token=***)", 1, None, False, "EOFError", "test_z.py:9"),
    ]


def check_gives_up(outcome):
    assert documents(outcome, "hung", "state", "killed_by") == [
        (True, waits.QUEUE, "the test"),
        (True, waits.LOCK, "the test"),
        (False, waits.EVENT, "the test"),
    ]
    assert "items.get()" in outcome.processes[0].stack
    assert "pytest" not in outcome.processes[0].stack.replace(os.getcwd(), "")
    assert Verdict("broken", outcome.failure, processes=outcome.processes).symptom == "hang"


@pytest.mark.parametrize("python", [sys.executable, *map(str, MATRIX)])
def test_children_of_each_start_method(open_executor, python):
    executor = open_executor(python)
    for method in ("spawn", "fork", "forkserver"):
        check_ranks(outcome := run(executor, f"ranks[{method}]"))
    assert "rank_main(rank=0, token=***) died first" in report(outcome.processes)
    check_gives_up(run(executor, "gives_up"))
    spawning = executor.run(Trial(("test_z.py::test_ranks[spawn]",), footprint=True))
    assert "process" in spawning.footprint.started


@pytest.mark.parametrize("settings", [{"mount": False}, {"mount": False, "fork": False}])
def test_other_ways_to_run_trials(open_executor, settings, monkeypatch):
    if "fork" in settings:
        monkeypatch.setenv("WHYRED_NO_SECCOMP", "1")
    executor = open_executor(**settings)
    check_ranks(run(executor, "ranks[spawn]"))
    check_gives_up(run(executor, "gives_up"))


def test_without_ptrace(open_executor, monkeypatch):
    monkeypatch.setattr(tree, "trace", lambda *_: False)
    executor = open_executor()
    assert {*documents(run(executor, "ranks[spawn]"), "command", "exit_code")} == {
        ("rank_main(rank=0, token=***)", -6),
        ("rank_main(rank=1, token=***)", 1),
    }
    check_gives_up(run(executor, "gives_up"))
    (shell,) = run(executor, "pretender").processes[-1:]
    assert (shell.command, shell.exit_code) == ("sh -c 'exit 134'", 134)


def test_a_shell_is_said_to_relay_only_a_signal_that_we_saw(open_executor):
    executor = open_executor()
    python, shell = run(executor, "shell").processes
    assert (python.exit_code, shell.exit_code) == (-6, 134)
    assert "report of the real SIGABRT" in shell.explanation
    assert "hunter22" not in repr((python, shell))
    (pretender,) = run(executor, "pretender").processes
    assert "no signal killed it, but a shell gives" in pretender.explanation
    assert documents(run(executor, "from_a_thread"), "exit_code") == [(-11,), (0,)]


def test_only_what_was_waited_for_is_hung(open_executor):
    executor = open_executor()
    keys = "command", "hung", "state"
    for name in ("run_times_out", "task_times_out"):
        assert documents(run(executor, name), *keys) == [("sleep 600", True, waits.SLEEP)]
    assert sorted(documents(run(executor, "pool"), "hung", "at"))[1:] == [
        (True, line_of("items.get"))
    ]
    outcome = run(executor, "servers")
    assert documents(outcome, "hung", "killed_by") == [(False, "the test")] * 3
    assert run(executor, "stops_and_continues").passed


def test_native_frames(open_executor):
    check_gives_up(outcome := run(open_executor(), "gives_up", "native"))
    assert "ffi_call" in outcome.processes[1].stack


def test_pytests_own_crash_and_deadlock(open_executor):
    executor = open_executor()
    crash = run(executor, "crashes")
    assert documents(crash, "command", "signal", "at") == [
        ("pytest", "SIGSEGV", line_of("string_at"))
    ]
    assert crash.failure == run(executor, "crashes", None).failure
    assert "invalid memory access" in crash.failure.message
    (hung,) = run(executor, "deadlocks").processes
    assert [place.waits for place in hung.places] == [waits.THREAD, waits.LOCK]
    assert f"another thread waits for a lock at {line_of('lock.acquire')}" in report((hung,))
    assert run(executor, "plain").processes == ()


@pytest.mark.parametrize("method", ["signal", "thread"])
def test_stacks_are_taken_before_pytest_timeout_strikes(open_executor, method):
    executor = open_executor(
        arguments=(
            "-p",
            "pytest_timeout",
            "-o",
            "timeout_func_only=1",
            f"--timeout-method={method}",
        )
    )
    found = documents(run(executor, "timeout_plugin"), "command", "hung", "state")
    assert sorted(each[1:] for each in found) == [
        (False, waits.EVENT),
        (True, waits.CHILD),
        (True, waits.EVENT),
    ]
    assert ("pytest", True, waits.CHILD) in found


@pytest.mark.parametrize("rises", [False, True])
def test_a_kill_for_lack_of_memory(open_executor, project, monkeypatch, rises):
    (counter := project.top / "proc" / "vmstat").parent.mkdir()
    counter.write_text("oom_kill 0")
    monkeypatch.setattr(memory, "ROOT", project.top)
    monkeypatch.setenv("COUNTER", str(counter) * rises)
    failure = run(open_executor(mount=False), "killed", None).failure
    assert (failure.symptom, failure.ending) == ("out-of-memory" if rises else "crash", "SIGKILL")


def open_case(executor, name, baseline):
    victim = f"test_z.py::test_{name}"
    alone = executor.submit(Trial((victim,)))
    case = Case(executor, LoggedRun(victim, (), exact=False), alone, order_name="it", quick=False)
    case.baseline = [alone.outcome(), *(run(executor, name) for _ in range(baseline))]
    failure = next(outcome.failure for outcome in case.baseline if outcome.failure)
    case.lead = Verdict("broken", failure)
    assert case.footprint
    return case


def test_trials_are_added_only_where_they_tell_something(open_executor):
    executor = open_executor()
    for name, baseline, added in [("plain", 0, 0), ("shell", 1, 0), ("shell", 0, 1)]:
        case = open_case(executor, name, baseline)
        before = executor.trials
        follow_processes(case)
        assert executor.trials - before == added
        assert (bool(case.lead.processes), case.lead.endings) == (name == "shell", ())
    case = open_case(executor, "shell", 0)
    executor.budget.deadline = 0
    follow_processes(case)
    assert (case.lead.cause, case.lead.processes) == ("broken", ())


def test_endings_are_grouped_with_their_rates(open_executor, project):
    with socket.socket(type=socket.SOCK_DGRAM) as dealer:
        dealer.bind(("127.0.0.1", 0))

        def deal():  # Files are put back after each trial, so the turns come from outside.
            for script in itertools.cycle([b"exit 10", *[b"kill -ABRT $$"] * 3]):
                question, asker = dealer.recvfrom(1)
                if question == b"!":
                    return
                dealer.sendto(script, asker)

        project.write(
            test_z=f"""
            import socket, subprocess
            def test_flips():
                with socket.socket(type=socket.SOCK_DGRAM) as asker:
                    asker.sendto(b"?", {dealer.getsockname()})
                    assert subprocess.run(["sh", "-c", asker.recv(99)]).returncode == -6
            """
        )
        (thread := threading.Thread(target=deal)).start()
        try:
            follow_processes(case := open_case(open_executor(), "flips", 4))
        finally:
            dealer.sendto(b"!", dealer.getsockname()), thread.join()
    found = [asdict(rendering.ending_entry(ending)) for ending in case.lead.endings]
    assert [(e["outcome"], e["exit_code"], e["signal"]) for e in found] == [
        ("passed", -6, "SIGABRT"),
        ("failed", 10, None),
    ]
    assert [(e["runs"], e["rate"]) for e in found] == [(15, 0.75), (5, 0.25)]
    assert [process.exit_code for process in case.lead.processes] == [10]
    assert "5 of 20 runs (25%)   failed   exit 10" in report((), case.lead.endings)


HANGS_WHEN_POLLUTED = """
    code = "import threading; print(); threading.Event().wait()"
    command = [sys.executable, "-uc", code] if state.seen else ["true"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            child.wait(0.3 if state.seen else None)
        finally:
            child.kill()
"""


def check_diagnosis(answer):
    assert (answer["cause"], answer["symptom"]) == ("polluted", "hang")
    (child,) = answer["processes"]
    assert (child["hung"], child["signal"], child["state"]) == (True, "SIGKILL", waits.EVENT)
    assert "threading.py" in child["stack"]


def test_a_diagnosis_follows_the_failing_order_as_a_user_who_is_not_root(project):
    project.plant(victim=HANGS_WHEN_POLLUTED, imports="import subprocess, sys")
    if os.geteuid():
        return check_diagnosis(project.diagnose("--quick"))
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "capture_output": True}
    folders = (Path(module.__file__).parent.parent for module in (whyred, pytest))
    environment = project.environment | {"PYTHONPATH": os.pathsep.join(map(str, folders))}

    def is_usable(python):  # Root's own may lie in its home.
        with contextlib.suppress(OSError):
            code = "import whyred.frontends.cli, psutil, pytest"
            return not subprocess.run([python, "-c", code], env=environment, **user).returncode

    if not (python := next(filter(is_usable, (sys.executable, "/usr/bin/python3")), None)):
        pytest.skip("no Python here lets another user import whyred")
    with tempfile.TemporaryDirectory() as top:
        folder = shutil.copytree(project.path, Path(top, "project"))
        for path in (Path(top), *Path(top).rglob("*")):
            os.chown(path, NOBODY, NOBODY)
        command = [
            python,
            "-m",
            "whyred",
            "diagnose",
            VICTIM,
            "--quick",
            "--json",
            "--python",
            python,
        ]
        done = subprocess.run(
            command, cwd=folder, env=environment | {"HOME": top, "TMPDIR": top}, **user
        )
    assert done.returncode == 0, done.stderr
    check_diagnosis(json.loads(done.stdout))
    assert not project.processes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_stays_stopped_or_running_when_whyred_is_ended(project, witness, number):
    victim = f"""
    child = subprocess.Popen(["sleep", "600"])
    stopped = subprocess.Popen(["sleep", "600"], start_new_session=True)
    stopped.send_signal(signal.SIGSTOP)
    if "TracerPid:\\t0" not in open(f"/proc/{{child.pid}}/status").read():
        {witness.say("child.pid")}
        child.wait()
    assert False
    """
    project.plant(victim=victim, imports="import signal, subprocess")
    drive = (
        "from pathlib import Path; from whyred.trials.executor import *\n"
        # A shell's background job inherits an ignored SIGINT.
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"with TrialExecutor(Setup(Path.cwd(), Path({sys.executable!r})), print) as executor:\n"
        f"    executor.collect(); executor.run(Trial(({VICTIM!r},), family='exact'))"
    )
    driver = project.start(sys.executable, "-c", drive)
    project.wait_for(witness.lines)
    driver.send_signal(number)
    driver.communicate()
    project.wait_for(lambda: not project.processes())


def test_a_prestarted_process_is_kept_though_the_others_are_taken_while_it_starts(
    open_executor, monkeypatch
):
    factory = open_executor().runner.factory
    launch = factory.launch
    monkeypatch.setattr(factory, "launch", lambda seed: factory.drop_prestarted() or launch(seed))
    factory.prestart()
    assert len(factory.prestarted) == 1


def test_what_is_drawn_at_import_is_not_blamed_on_an_earlier_run(open_executor, project):
    luck = "import os\nLUCK = os.getpid()\ndef test_it(): assert LUCK != os.getpid()"
    project.write(test_luck=luck)  # Only a fork after collection is lucky.
    executor, victim = open_executor(), "test_luck.py::test_it"
    alone = executor.submit(Trial((victim,)))
    case = Case(executor, LoggedRun(victim, (), exact=False), alone, order_name="", quick=True)
    with pytest.raises(ByChance):
        second_run.run_twice(case)


@pytest.mark.parametrize(("moment", "runs"), [("waiting", 1), ("running", 2)])
def test_a_failure_is_repeated_only_if_a_call_was_interrupted_in_its_turn(
    open_executor, project, monkeypatch, moment, runs
):
    project.write(test_red="def test_it(): assert False")
    executor, moments = open_executor(), []
    runner = executor.runner

    def noting(name, function):
        def call(*arguments):
            moments.append(name)
            runner.guard.interruptions += name == moment
            return function(*arguments)

        return call

    monkeypatch.setattr(runner.lock, "lease", noting("waiting", runner.lock.lease))
    monkeypatch.setattr(runner, "_run", noting("running", runner._run))
    assert executor.run(Trial(("test_red.py::test_it",))).failure
    assert moments.count("running") == runs


def test_a_slow_tests_processes_are_shown_once_before_it_is_repeated(project):
    victim = "time.sleep(1.1)\nassert not subprocess.call([sys.executable, '-c', 'exit(6)'])"
    project.plant(victim=victim, imports="import subprocess, sys, time")
    command = project.command("diagnose", VICTIM)
    process = project.start("sh", "-c", 'exec "$@" 2>&1', "sh", *command)
    early = "".join(itertools.takewhile(lambda line: "it reads" not in line, process.stdout))
    process.send_signal(signal.SIGINT)
    before, after = early.split("The search for the cause goes on")
    assert "Died" in after and "on the real files" not in before
    assert "no proved cause" in process.stdout.read()
    process.communicate()
