"""The keeper is each test process's parent. It ends all descendants, even if whyred is killed."""

from __future__ import annotations

import os
import signal
import sys
from _thread import start_new_thread
from contextlib import suppress
from typing import Any, NoReturn

from . import import_hidden, libc
from .link import Link
from .listener import SeccompListener

PR_SET_CHILD_SUBREAPER = 36


def keep(
    child: int, link: Link, spec: dict[str, Any], listener: SeccompListener | None
) -> NoReturn:
    """Report how the child ends, and clear up once whyred closes the lifeline or dies."""
    try:
        if sys.platform == "linux":
            with suppress(OSError):  # Orphans then come to us, however they detach themselves.
                libc.call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if listener:
            start_new_thread(listener.serve, ())
        _watch(child, link, spec["lifeline"])
    finally:
        _end_descendants(child)
        with suppress(OSError):  # Recovery leaves alone what changed after this moment.
            os.utime(spec["journal"])
        os._exit(0)


def _watch(child: int, link: Link, lifeline: int) -> None:
    select = import_hidden("select")
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    poller = select.poll()
    for descriptor in (lifeline, woken):
        poller.register(descriptor, select.POLLIN)
    while True:
        with suppress(ChildProcessError, ConnectionError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    link.send("exit", os.waitstatus_to_exitcode(ended[1]))
        if lifeline in dict(poller.poll()):
            return
        os.read(woken, 4096)


def _end_descendants(child: int) -> None:
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            for pid in _children():
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()  # Its own children become ours.


def _children() -> list[int]:
    me = os.getpid()
    with suppress(OSError), open(f"/proc/{me}/task/{me}/children") as listing:
        return [int(pid) for pid in listing.read().split()]
    found = []
    with suppress(OSError):  # A kernel without that listing, or no /proc at all
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == me:
                    found.append(int(pid))
    return found
