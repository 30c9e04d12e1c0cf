"""Read the output of a process that crashed or hung in the middle of a test."""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from whyred.reports.model import LoggedFailure
from whyred.reports.tracebacks import native_frame

_CRASH = re.compile(r"Fatal Python error: |Windows fatal exception: ")
# From pytest-timeout, faulthandler, Ctrl-C, and CI services that stop a job.
_HANG = re.compile(
    r"\+ Timeout \+|Timeout \(\d+:[\d:.]+\)!|! KeyboardInterrupt !|operation was cancell?ed"
    r"|has timed out|exceeded the maximum execution time|execution took longer than"
)
_STACK = re.compile(r"Current thread |~ Stack of MainThread")
_DUMP = re.compile(rf'{_CRASH.pattern}|{_STACK.pattern}|  File "[^"]++", line \d+ in ')


def crash_text(line: str) -> str:
    """Return the part of a line that reports a crash or a hang, whatever prefix it has."""
    if dump := _DUMP.search(line):
        return line[dump.start() :]
    return hang[0] if (hang := _HANG.search(line)) else ""


def shows_crash(tail: Sequence[str]) -> bool:
    return any(_CRASH.search(line) or _HANG.search(line) for line in tail)


def read_crash(tail: Sequence[str]) -> LoggedFailure:
    hung = any(map(_HANG.search, tail)) and not any(map(_CRASH.search, tail))
    frames = tuple((path, line) for path, line, _ in _stack(tail))
    return LoggedFailure("hang" if hung else "crash", frames=frames)


def crashed_test(tail: Sequence[str]) -> str | None:
    """Return the test in the stack dump as `file::function`, with no class or parameters."""
    tests = (f"{path}::{name}" for path, _, name in _stack(tail) if name.startswith("test"))
    return next(tests, None)


def _stack(tail: Sequence[str]) -> list[tuple[str, int, str]]:
    lines = dropwhile(lambda line: not _STACK.search(line), tail)
    heading = next(lines, "")
    indented = takewhile(lambda line: line.startswith(" ") and "Thread" not in line[:12], lines)
    frames = list(filter(None, map(native_frame, indented)))
    return frames[::-1] if "most recent call first" in heading else frames
