"""Say what a thread waits for: by its frames, else its line of source, else the kernel."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from whyred.exits.stacks import StackFrame

BUSY, STOPPED = "is busy", "is stopped by a signal"
CHILD = "waits for a child process"
EVENT = "waits for an event"
FUTURE = "waits for a worker's result"
INPUT = "waits to read from a pipe, socket or file"
LOCK = "waits for a lock"
OUTPUT = "waits to write to a pipe, socket or file"
PIPE = "waits for a pipe"
POLL = "waits for a pipe or a socket"
QUEUE = "waits for a queue"
SIGNAL = "waits for a signal"
SLEEP = "sleeps"
SOCKET = "waits for a socket"
THREAD = "waits for a thread"

# By module of the standard library, then by function
CALLS: dict[str, dict[str, str]] = {
    "asyncio/base_events": {"_run_once": "waits in an event loop"},
    "concurrent/futures/_base": dict.fromkeys(("result", "wait", "as_completed"), FUTURE),
    "multiprocessing/connection": dict.fromkeys(("_recv", "_send", "poll", "wait"), PIPE),
    "multiprocessing/pool": {"wait": FUTURE},
    "multiprocessing/popen_fork": dict.fromkeys(("wait", "poll"), CHILD),
    "multiprocessing/queues": dict.fromkeys(("get", "put", "join"), QUEUE),
    "multiprocessing/synchronize": {"__enter__": LOCK, "wait": EVENT},
    "queue": dict.fromkeys(("get", "put", "join"), QUEUE),
    "selectors": {"select": POLL},
    "socket": dict.fromkeys(("accept", "readinto", "create_connection", "getaddrinfo"), SOCKET),
    "socketserver": {"serve_forever": SOCKET},
    "ssl": dict.fromkeys(("read", "do_handshake"), SOCKET),
    "subprocess": dict.fromkeys(("_try_wait", "_wait", "communicate"), CHILD),
    "threading": {
        **dict.fromkeys(("__enter__", "acquire"), LOCK),
        **dict.fromkeys(("join", "_wait_for_tstate_lock", "_shutdown"), THREAD),
        "wait": EVENT,
        "_wait": "waits at a barrier",
    },
}
# A call into C has no frame of its own.
LINES = {
    r"\bsleep\(": SLEEP,
    r"\.acquire\(": LOCK,
    r"\bos\.(wait\w*|system)\(": CHILD,
    r"\.(recv|recv_into|recvfrom|recvmsg|sendall|connect)\(": SOCKET,
    r"\bsignal\.(pause|sigwait)\(": SIGNAL,
}
# The numbers of system calls on x86-64, and on AArch64
SYSTEM_CALLS = {
    INPUT: ((0, 19), (63, 65)),
    OUTPUT: ((1, 20), (64, 66)),
    POLL: ((7, 23, 232, 270, 271, 281, 441), (22, 72, 73, 441)),
    SLEEP: ((35, 230), (101, 115)),
    SOCKET: ((42, 43, 44, 45, 46, 47, 288), (202, 203, 206, 207, 211, 212, 242)),
    CHILD: ((61, 247), (95, 260)),
    LOCK: ((202,), (98,)),
    "waits for a lock on a file": ((73,), (32,)),
    SIGNAL: ((34, 128, 130), (133, 137)),
}
MACHINES = ("x86_64", "aarch64")


def waits_for(frames: Sequence[StackFrame], kernel: str | None = None) -> str | None:
    """Return words such as "waits for a lock". `kernel` is the result of `kernel_wait`."""
    frames = [frame for frame in frames if not frame.native]
    if not frames or kernel == STOPPED:
        return kernel
    if call := _collective(frames):
        return f"waits in torch.distributed.{call}"
    if frames[0].function in _calls(frames[0]):
        # A queue waits through an event, so the outermost call says most.
        known = (_calls(frame).get(frame.function) for frame in takewhile(_calls, frames))
        return [wait for wait in known if wait][-1]
    if kernel == BUSY:
        return BUSY
    code = frames[0].code
    by_line = next((wait for call, wait in LINES.items() if re.search(call, code)), None)
    return by_line or kernel or (LOCK if re.match(r"(?i)with .*(lock|mutex)", code) else None)


def is_opaque(frames: Sequence[StackFrame]) -> bool:
    """Check if native frames could say more than Python's do."""
    return waits_for(frames) is None or _collective(frames) is not None


def kernel_wait(pid: int) -> str | None:
    """Return what the process's main thread is doing, if Linux says."""
    with suppress(OSError, ValueError, IndexError, AttributeError):
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
        if state in (b"R", b"T"):
            return BUSY if state == b"R" else STOPPED
        number = int(Path(f"/proc/{pid}/syscall").read_text().split()[0])
        column = MACHINES.index(os.uname().machine)
        return next((wait for wait, row in SYSTEM_CALLS.items() if number in row[column]), None)
    return None


def _calls(frame: StackFrame) -> dict[str, str]:
    module = re.search(r"(?:/python3\.\d+t?|/Lib)/([\w/]+)\.py$", frame.path.replace("\\", "/"))
    return CALLS.get(module[1], {}) if module else {}


def _collective(frames: Sequence[StackFrame]) -> str | None:
    """Return the public function of torch.distributed that the innermost frames belong to."""
    inside = takewhile(lambda frame: "/torch/distributed/" in frame.path.replace("\\", "/"), frames)
    names = [frame.function for frame in inside if frame.path.endswith("distributed_c10d.py")]
    return next((name for name in reversed(names) if name[0] not in "_<"), None)
