"""Tell a process that can never go on from one that is merely slow (Linux)."""

import platform
import signal
from contextlib import suppress
from pathlib import Path

FUTEX = {"x86_64": "202", "aarch64": "98"}
PRIVATE, COMMAND = 0x80, 0x7F
WAITS = (0, 9)  # FUTEX_WAIT and FUTEX_WAIT_BITSET


def waits_forever(pid: int) -> str | None:
    """Describe the waits if every thread waits, with no timeout, for a lock of this process.

    Threads are read one after another, so only two equal answers in a row are a deadlock.
    """
    with suppress(OSError, ValueError, IndexError):
        waits = []
        for task in Path(f"/proc/{pid}/task").iterdir():
            number, _, operation, _, timeout, *_ = (task / "syscall").read_text().split()
            is_wait = int(operation, 16) & PRIVATE and int(operation, 16) & COMMAND in WAITS
            if number != FUTEX.get(platform.machine()) or not is_wait or int(timeout, 16):
                return None
            status = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
            has_alarm = int(status["SigCgt"], 16) >> (signal.SIGALRM - 1) & 1
            if has_alarm or (task / "children").read_text():  # A signal could yet wake it.
                return None
            waits.append(f"{task.name}:{status['voluntary_ctxt_switches']}")
        return " ".join(waits)
    return None
