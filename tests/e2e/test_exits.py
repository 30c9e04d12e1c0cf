"""Exit codes, stacks and waits in words, and `expect_exit` with real processes."""

import asyncio
import concurrent.futures
import faulthandler
import json
import os
import queue
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from whyred.exits import codes, expect_exit, memory, stacks, waits


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        (-6, "SIGABRT", "killed by SIGABRT"),
        (-signal.SIGRTMIN - 2, "SIGRTMIN+2", "killed by SIGRTMIN+2"),
        (6, None, "ordinary exit with status 6; no signal killed it"),
        (250, None, "ordinary exit with status 250, which is what sys.exit(-6) gives"),
        (134, None, "no signal killed it, but a shell gives 128 + 6 when SIGABRT"),
        (0xC0000005, None, "STATUS_ACCESS_VIOLATION"),
        (-1073740791, None, "STATUS_STACK_BUFFER_OVERRUN"),
    ],
)
def test_codes_in_words(code, name, words):
    assert codes.signal_of(code) == name
    assert words in codes.explain(code)


@pytest.mark.parametrize("code", [1, 2, 10, 128, 255])
def test_a_common_status_is_not_tied_to_a_signal(code):
    assert codes.explain(code) == f"an ordinary exit with status {code}"


@pytest.mark.parametrize(
    ("groups", "counter", "where"),
    [
        ("0::/ci/job", "sys/fs/cgroup/ci/job/memory.events", "in its control group"),
        ("0::/ci/job", "sys/fs/cgroup/ci/memory.events", "in its control group"),
        ("4:memory:/ci\n0::/", "sys/fs/cgroup/memory/ci/memory.oom_control", "control group"),
        ("4:memory:/docker/1", "sys/fs/cgroup/memory/memory.oom_control", "control group"),
        ("0::/", "proc/vmstat", "on this machine"),
    ],
)
def test_kills_for_memory_are_told_by_the_narrowest_counter(
    tmp_path, monkeypatch, groups, counter, where
):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    monkeypatch.setattr(memory, "ROOT", tmp_path)
    write("proc/self/cgroup", groups)
    write("proc/vmstat", "oom_kill 3\n")
    write(counter, "oom_kill_disable 0\noom_kill 3\n")
    kills = memory.MemoryKills()
    write("proc/vmstat", "oom_kill 9\n")  # In another container
    write(counter, "oom_kill_disable 1\noom_kill 3\n")
    assert not kills.happened
    assert "not by the kernel's out-of-memory killer" in kills.explain()
    write(counter, "oom_kill 4\n")
    assert kills.happened
    assert f"{where} for lack of memory" in kills.explain()


def test_no_counter_no_claim(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "ROOT", tmp_path)
    assert "does not say" in memory.MemoryKills().explain()


def test_a_crash_dump_starts_with_the_thread_that_crashed(tmp_path):
    script = tmp_path / "café 中.py"
    script.write_text(
        "import os, threading\n"
        "def crash(): os.abort()\n"
        "thread = threading.Thread(target=crash)\n"
        "thread.start(); thread.join()\n"
    )
    command = [sys.executable, "-X", "faulthandler", script]
    printed = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stderr
    crashed, main = stacks.parse_crash(f"noise\n{printed}")
    assert crashed.frames[0] == stacks.StackFrame("crash", str(script), 2)
    assert crashed.frames[0].code == "def crash(): os.abort()"
    assert main.frames[-1].function == "<module>"


def test_py_spys_names_match_faulthandlers():
    def thread(task, *frames):
        keys = ("name", "filename", "line", "module")
        frames = [dict(zip(keys, frame, strict=True)) for frame in frames]
        return {"pid": 7, "os_thread_id": task, "thread_id": 9, "thread_name": "", "frames": frames}

    native = ("ring::wait<int, std::ratio<1> >", "ring.so", 0, "ring.so")
    main = thread(7, native, ("Queue.get", "/usr/lib/python3.12/queue.py", 171, None))
    first, _ = stacks.parse_py_spy(json.dumps([thread(8), main]))
    assert [frame.function for frame in first.frames] == ["ring::wait<...>", "get"]
    assert waits.waits_for(first.frames) == waits.QUEUE
    assert stacks.parse_py_spy("Error: Permission denied") == []


def test_real_waits_are_named(tmp_path):
    event, items, lock = threading.Event(), queue.Queue(), threading.Lock()
    future, loop = concurrent.futures.Future(), asyncio.new_event_loop()
    left, right = socket.socketpair()
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    lock.acquire()

    def on_lock():
        with lock:
            pass

    def on_socket():
        left.recv(1)

    def on_thread():
        threads[0].join()

    wanted = {
        event.wait: waits.EVENT,
        items.get: waits.QUEUE,
        future.result: waits.FUTURE,
        child.wait: waits.CHILD,
        loop.run_forever: "waits in an event loop",
        on_lock: waits.LOCK,
        on_socket: waits.SOCKET,
        on_thread: waits.THREAD,
    }
    threads = [threading.Thread(target=target) for target in wanted]

    def seen():
        with (tmp_path / "dump").open("w+") as file:
            faulthandler.dump_traceback(file)
        found = stacks.parse_faulthandler((tmp_path / "dump").read_text())
        said = {stack.thread: waits.waits_for(stack.frames) for stack in found}
        return [said.get(f"{thread.ident:#018x}") or said.get(thread.name) for thread in threads]

    for thread in threads:
        thread.start()
    try:
        deadline = time.monotonic() + 20
        while seen() != [*wanted.values()] and time.monotonic() < deadline:
            time.sleep(0.01)
        assert seen() == [*wanted.values()]
    finally:
        event.set(), items.put(1), future.set_result(1), child.stdin.close(), lock.release()
        loop.call_soon_threadsafe(loop.stop), right.close()
        for thread in threads:
            thread.join()
        loop.close(), left.close()


def test_a_collective_is_named_by_its_public_function():
    folder = "/env/site-packages/torch/distributed"
    frames = [
        stacks.StackFrame("_wait", f"{folder}/distributed_c10d.py", 1),
        stacks.StackFrame("all_gather", f"{folder}/distributed_c10d.py", 2),
        stacks.StackFrame("wrapper", f"{folder}/c10d_logger.py", 3),
        stacks.StackFrame("all_gather_object", f"{folder}/distributed_c10d.py", 4),
        stacks.StackFrame("train", "/project/train.py", 5),
    ]
    assert waits.waits_for(frames, waits.LOCK) == "waits in torch.distributed.all_gather_object"
    assert waits.waits_for(frames[-1:], waits.BUSY) == waits.BUSY


def test_exits_brings_no_third_party_module():
    code = "import sys; old = {*sys.modules}; import whyred.exits; print(*{*sys.modules} - old)"
    added = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in added} - sys.stdlib_module_names == {"whyred"}
    assert all(n.startswith("whyred.exits") for n in added if n.startswith("whyred."))


# A fresh process imports these by name, from a module that is quicker to import than this one.
BODIES = """
import os, resource, socket, subprocess, sys, threading

def abort_or_follow(rank, path):
    link = socket.socket(socket.AF_UNIX)
    if rank == 0:
        link.bind(path), link.listen()
        peer = link.accept()
        raise SystemExit(3)
    while link.connect_ex(path):
        pass
    link.recv(1)
    raise ConnectionError("the peer has gone")

def leave_daemon_and_hang(path):
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    child = subprocess.Popen(["sleep", "600"], env={})
    with open(path + ".new", "w") as file:
        print(os.getpid(), child.pid, daemon.pid, file=file)
    os.rename(path + ".new", path)
    threading.Event().wait()

def exit_with_core_limit():
    sys.exit(resource.getrlimit(resource.RLIMIT_CORE)[0] != 0)
"""


@pytest.fixture
def bodies(tmp_path, monkeypatch):
    (tmp_path / "bodies.py").write_text(BODIES)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield __import__("bodies")
    del sys.modules["bodies"]


def failure_of(*arguments, **keywords):
    with pytest.raises(AssertionError) as caught:
        expect_exit(*arguments, **keywords)
    return str(caught.value)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_expected_endings_pass():
    expect_exit(os.abort, signal.SIGABRT)
    expect_exit(os.abort, (10, -6))
    expect_exit(sys.exit, (signal.SIGABRT, 6), args=[6])
    expect_exit(sys.exit, {0: 0, 1: 1, 2: (2, 7)}, ranks=3)


@pytest.mark.parametrize(
    ("status", "words"), [(6, "no signal"), (-6, "sys.exit(-6)"), (134, "128")]
)
def test_no_status_passes_for_a_signal(status, words):
    message = failure_of(sys.exit, signal.SIGABRT, args=[status])
    assert f"exit {status % 256}; wanted -6 (SIGABRT)" in message
    assert words in message


def test_no_signal_passes_for_a_status():
    assert "-6 (SIGABRT); wanted exit 6" in failure_of(os.abort, 6)


def test_all_ranks_are_checked_and_the_first_to_die_is_named(bodies):
    message = failure_of(bodies.abort_or_follow, 3, args=["link"], ranks=2)
    assert message.startswith("abort_or_follow did not end as expected: rank 1 gave exit 1\n")
    assert "rank 0: exit 3; as expected" in message
    assert "ConnectionError: the peer has gone" in message
    assert "Rank 0 died first" in message


def test_a_hang_shows_its_stack_and_leaves_nothing(bodies):
    message = failure_of(bodies.leave_daemon_and_hang, signal.SIGKILL, args=["pids"], timeout=3)
    assert "no end within 3 s" in message
    assert "it waits for an event" in message
    assert "threading.Event().wait()" in message
    assert all(is_gone(int(pid)) for pid in Path("pids").read_text().split())


def test_ranks_die_with_the_test(bodies, project):
    code = "import bodies as b, whyred.exits as e; e.expect_exit(b.leave_daemon_and_hang, 0, args=['pids'])"  # noqa: E501
    test = project.start(sys.executable, "-c", code, cwd=Path.cwd())
    project.wait_for(Path("pids").exists)
    rank, child, _ = map(int, Path("pids").read_text().split())
    test.kill(), test.communicate()
    project.wait_for(lambda: is_gone(rank) and is_gone(child))


def test_no_core_is_dumped(bodies):
    limits = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (limits[1], limits[1]))
    try:
        expect_exit(bodies.exit_with_core_limit, 0)
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, limits)


def test_a_function_that_cannot_be_loaded_does_not_pass_for_status_one(bodies):
    Path("bodies.py").write_text("raise ImportError('gone')")
    message = failure_of(bodies.exit_with_core_limit, 1)
    assert "before it had loaded the function" in message
    assert "ImportError: gone" in message


def test_a_function_in_a_script(project):
    project.write(
        script="""
        from whyred.exits import expect_exit
        def body(): raise SystemExit(4)
        if __name__ == "__main__": expect_exit(body, 4)
        """
    )
    done = project.run(sys.executable, "script.py")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("function", "ending", "keywords"),
    [
        (os.abort, {signal.SIGABRT, 6}, {}),
        (os.abort, [-6, 1], {"ranks": 2}),
        (os.abort, (), {}),
        (os.abort, True, {}),
        (os.abort, 256, {}),
        (os.abort, {0: 0}, {}),
        (sys.exit, {0: 0}, {"ranks": 2}),
        (sys.exit, 0, {"ranks": 0}),
        (sys.exit, 0, {"timeout": 0}),
        (sys.exit, 1, {"args": "a"}),
        (os.abort, 1, {"ranks": 2}),
        (asyncio.sleep, 0, {"args": [0]}),
        (lambda: None, 0, {}),
    ],
)
def test_misuse_is_refused(function, ending, keywords):
    with pytest.raises((TypeError, ValueError)):
        expect_exit(function, ending, **keywords)
