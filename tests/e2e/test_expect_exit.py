"""The failure reports and cleanup of `expect_exit`, with real processes."""

import os
import resource
import signal
import sys
from pathlib import Path

import psutil
import pytest

from whyred.exits import expect_exit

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
