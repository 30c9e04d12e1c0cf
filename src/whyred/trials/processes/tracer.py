"""See processes start and end with ptrace (Linux), whoever their parent is.

New threads are not traced: stopping each at birth would change the races that we measure. The
kernel lets go of all tracees when whyred dies, so none is left stopped.
"""

import ctypes
import os
import signal
import struct
import sys
import threading
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, Protocol

CONT, GETEVENTMSG, GETSIGINFO, SEIZE, LISTEN = 7, 0x4201, 0x4202, 0x4206, 0x4208
FORK, VFORK, EXEC, EXIT, STOP = 1, 2, 4, 6, 128
OPTIONS = sum(1 << event for event in (FORK, VFORK, EXEC, EXIT))
ONLY_OURS = 0x40000000 | 0x20000000  # __WALL and __WNOTHREAD: no other thread's children


class ProcessObserver(Protocol):
    """Its methods run on a tracer's thread, while the process is stopped."""

    def started(self, pid: int, *, vforked: bool = False) -> object: ...
    def executed(self, pid: int) -> None: ...
    def signalled(self, pid: int, number: int, sender: int) -> None: ...
    def dying(self, pid: int) -> None: ...
    def died(self, pid: int, code: int) -> None: ...


def trace(task: int, observer: ProcessObserver) -> bool:
    """Follow a thread, and the processes that descend from it, until all have died.

    Return False if the system forbids it, or something traces that thread already.
    """
    if sys.platform != "linux":
        return False
    seized: SimpleQueue[bool] = SimpleQueue()
    threading.Thread(target=_follow, args=(task, observer, seized), daemon=True).start()
    return seized.get()


def _follow(task: int, observer: ProcessObserver, seized: SimpleQueue[bool]) -> None:
    is_seized = False
    try:
        is_seized = _ptrace(SEIZE, task, OPTIONS)
    finally:
        seized.put(is_seized)
    known = {task}
    with suppress(ChildProcessError):
        while is_seized:
            if _reported_a_death(observer, known):
                continue
            pid, status = os.waitpid(-1, ONLY_OURS)
            if pid not in known:  # Its first stop can come before its parent's report of it.
                known.add(pid)
                observer.started(pid)
            if os.WIFSTOPPED(status):
                _resume(pid, status >> 16, os.WSTOPSIG(status), observer)
            else:
                observer.died(pid, os.waitstatus_to_exitcode(status))


def _reported_a_death(observer: ProcessObserver, known: set[int]) -> bool:
    """Report it before we collect it, as its parent may then end the test before we have run."""
    seen = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT | ONLY_OURS)
    deaths = os.CLD_EXITED, os.CLD_KILLED, os.CLD_DUMPED
    if not (seen and seen.si_pid in known and seen.si_code in deaths):
        return False
    observer.died(seen.si_pid, seen.si_status if seen.si_code == os.CLD_EXITED else -seen.si_status)
    os.waitpid(seen.si_pid, ONLY_OURS)
    return True


def _resume(pid: int, event: int, number: int, observer: ProcessObserver) -> None:
    answer = ctypes.create_string_buffer(128)
    if event == VFORK and _ptrace(GETEVENTMSG, pid, ctypes.addressof(answer)):
        observer.started(struct.unpack_from("L", answer)[0], vforked=True)
    elif event == EXEC:
        observer.executed(pid)
    elif event == EXIT:  # Its files are still open, so nothing can have died of this yet.
        observer.dying(pid)
    elif not event and _ptrace(GETSIGINFO, pid, ctypes.addressof(answer)):
        _, _, origin, sender = struct.unpack_from("iii0Pi", answer)
        if origin <= 0:  # From a process, not the kernel
            observer.signalled(pid, number, sender)
    if event == STOP and number != signal.SIGTRAP:  # As by SIGSTOP: it stays so until SIGCONT.
        _ptrace(LISTEN, pid, 0)
    else:
        _ptrace(CONT, pid, 0 if event else number)


def _ptrace(request: int, task: int, data: int) -> bool:
    """Return False on any error, such as for a tracee that has just been killed."""
    return bool(_library().ptrace(*map(ctypes.c_long, (request, task, 0, data))) == 0)


@cache
def _library() -> Any:
    return ctypes.CDLL(None)
