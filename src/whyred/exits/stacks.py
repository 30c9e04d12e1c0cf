"""Parse the stacks that faulthandler and py-spy print."""

import json
import linecache
import re
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

# It is ignored by default, so it cannot kill a process that has no handler for it.
DUMP_SIGNAL: int | None = getattr(signal, "SIGURG", None)
CRASH = "Fatal Python error: "
DUMP_TIMEOUT, QUIET = 2.0, 0.02  # Seconds for a dump to begin, and of silence that ends it

_HEADING = re.compile(r"(Current thread|Thread|Stack) ?(0x\w+)? ?(?:\[(.*)] )?\(most recent call f")
_FRAME = re.compile(r'  File "(.*)", line (\d+|\?+) in (.*)')
_ESCAPE = re.compile(r"\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U000[0-9a-f]{5})")


class StackFrame(NamedTuple):
    function: str
    path: str
    line: int
    native: bool = False

    @property
    def code(self) -> str:
        is_file = not (self.native or self.path.startswith("<"))
        return linecache.getline(self.path, self.line).strip() if is_file else ""

    def __str__(self) -> str:
        return f"{self.function} ({self.path}{f':{self.line}' if self.line else ''})"


class Stack(NamedTuple):
    thread: str
    frames: tuple[StackFrame, ...]  # Innermost first


def parse_faulthandler(text: str) -> list[Stack]:
    """Parse one dump. The thread that crashed comes first, or else the main thread."""
    threads: list[tuple[str, list[StackFrame]]] = []
    current = -1  # The main thread is the oldest, and is dumped last.
    for line in text.splitlines():
        if heading := _HEADING.match(line):
            current = len(threads) if heading[1] != "Thread" and CRASH in text else current
            threads.append((heading[3] or heading[2] or "", []))
        elif threads and (frame := _FRAME.fullmatch(line)):
            path, number, function = map(_unescaped, frame.groups())
            threads[-1][1].append(StackFrame(function, path, int(number.strip("?") or 0)))
    stacks = [Stack(name, tuple(frames)) for name, frames in threads]
    return [stacks.pop(current), *reversed(stacks)] if stacks else []


def parse_crash(text: str) -> list[Stack]:
    """Parse the last fatal error's dump, among other output."""
    _, found, dump = text.rpartition(CRASH)
    return parse_faulthandler(found + dump) if found else []


def parse_py_spy(text: str) -> list[Stack]:
    """Parse the output of `py-spy dump --json`. The main thread comes first."""
    try:
        return [
            Stack(
                thread["thread_name"] or f"{thread['thread_id']:#x}",
                tuple(map(_py_spy_frame, thread["frames"])),
            )
            for thread in sorted(json.loads(text), key=lambda t: t["os_thread_id"] != t["pid"])
        ]
    except (ValueError, KeyError, TypeError):
        return []


def await_dump(pid: int, path: Path, offset: int) -> list[Stack]:
    """Wait for the stacks that a process adds to its file after `DUMP_SIGNAL`."""
    deadline, size = time.monotonic() + DUMP_TIMEOUT, offset
    while time.monotonic() < deadline:
        earlier, size = size, path.stat().st_size
        if size == earlier != offset and not _is_dumping(pid):
            break
        time.sleep(QUIET if size > offset else QUIET / 10)
    return parse_faulthandler(path.read_bytes()[offset:].decode(errors="replace"))


def as_text(stacks: Iterable[Stack]) -> str:
    lines = []
    for stack in stacks:
        lines.append(f"Thread {stack.thread}".strip() + " (innermost call first):")
        lines += [f"  {frame}  {frame.code}".rstrip() for frame in stack.frames]
    return "\n".join(lines)


def _is_dumping(pid: int) -> bool:
    """Check if the signal is pending or blocked, as when load holds up a dump (Linux)."""
    with suppress(OSError):
        masks = re.findall(rb"(?:ShdPnd|SigBlk):\s(\w+)", Path(f"/proc/{pid}/status").read_bytes())
        return any(int(mask, 16) << 1 >> (DUMP_SIGNAL or 0) & 1 for mask in masks)
    return False


def _py_spy_frame(frame: dict[str, Any]) -> StackFrame:
    """Drop the class name, as faulthandler does, or the template arguments of C++."""
    name, native = frame["name"], bool(frame["module"])
    name = re.sub(r"(?<=\w)<.*>", "<...>", name) if native else name.rpartition(".")[2]
    return StackFrame(name, frame["filename"], frame["line"], native)


def _unescaped(text: str) -> str:
    """Decode faulthandler's escapes, since it writes only ASCII."""
    return _ESCAPE.sub(lambda match: chr(int(match[1][1:], 16)), text)
