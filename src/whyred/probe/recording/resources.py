"""Measure the memory, descriptors and threads that each test and each line leaves behind."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import close, listdir, read, readlink
from os import open as open_file
from types import FrameType
from typing import Any

from .. import import_hidden
from ..instrument import Instrument
from ..own_code import OwnCode

MOST_EVENTS = 50_000  # Per test
_resource: Any = import_hidden("resource") if os.name == "posix" else None


def memory() -> int:
    """Return the bytes in use: address space if that is limited, or else private pages."""
    if not _resource:
        return 0
    with suppress(OSError):
        file = open_file("/proc/self/statm", os.O_RDONLY)
        size, resident, shared = map(int, read(file, 200).split()[:3])
        close(file)
        limits = map(_resource.getrlimit, (_resource.RLIMIT_AS, _resource.RLIMIT_DATA))
        is_limited = any(soft != _resource.RLIM_INFINITY for soft, _ in limits)
        return (size if is_limited else resident - shared) * int(_resource.getpagesize())
    peak = int(_resource.getrusage(_resource.RUSAGE_SELF).ru_maxrss)
    return peak * (1 if sys.platform == "darwin" else 1024)


def descriptors() -> dict[Any, str]:
    """Return the open descriptors, each with its target where the system tells it."""
    with suppress(FileNotFoundError):
        return {(number, target): target for number, target in _targets("/proc/self/fd")}
    return dict.fromkeys(listdir("/dev/fd"), "") if os.name == "posix" else {}


def _targets(folder: str) -> Iterator[tuple[str, str]]:
    for number in listdir(folder):
        with suppress(OSError):  # The listing's own descriptor
            yield number, readlink(f"{folder}/{number}").removesuffix(" (deleted)")


def threads() -> dict[Any, str]:
    return {thread: thread.name for thread in threading.enumerate()}


COUNTABLE = {"open files": descriptors, "threads": threads}


class Gauges(Instrument):
    def __init__(self, send: Callable[[str, Any], None]) -> None:
        self.send = send
        self.start: dict[str, int] = {}
        self.added: list[dict[str, int]] = []

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        before = self._read()
        self.start = self.start or before
        yield
        after = self._read()
        self.added.append({name: after[name] - before[name] for name in after if name in before})

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        gauges = {
            name: {"start": start, "added": [added.get(name, 0) for added in self.added]}
            for name, start in self.start.items()
        }
        self.send("gauges", gauges)
        yield

    def _read(self) -> dict[str, int]:
        with suppress(OSError):  # No descriptor is left to read them with.
            return {"memory": memory(), **{name: len(of()) for name, of in COUNTABLE.items()}}
        return {}


class Additions:
    """The memory that each line has added. What is freed counts against the latest additions."""

    def __init__(self) -> None:
        self.bytes = memory()
        self.by_line: Counter[Any] = Counter()
        self.stack: list[tuple[Any, int]] = []

    def look(self, line: Any) -> None:
        """Charge the change in memory to the line that has just run."""
        change, self.bytes = (now := memory()) - self.bytes, now
        while change < 0 and self.stack:
            line, size = self.stack.pop()
            self.by_line[line] -= size
            change += size
        if change > 0:
            self.stack.append((line, change))
            self.by_line[line] += change


class Allocations(Instrument):
    """Reads the gauges after every line of the user's code."""

    def __init__(self, own: OwnCode, send: Callable[[str, Any], None]) -> None:
        self.own, self.send = own, send
        self.line: Any = None  # The line that has just run
        self.events = 0
        self.origins: dict[str, dict[Any, Any]] = {}  # By resource, then by descriptor or thread
        self.additions = Additions()

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        self.events, self.line = 0, None
        self._look()
        earlier = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(earlier)
        self._look()

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        amounts = Counter({("memory", line): n for line, n in (+self.additions.by_line).items()})
        examples = {}
        for resource, living in self.origins.items():
            for line, example in living.values():
                amounts[resource, line] += 1
                examples[resource, line] = example
        allocations = [
            {
                "resource": key[0],
                "line": dict(key[1]),
                "amount": n,
                "example": examples.get(key, ""),
            }
            for key, n in amounts.most_common()
            if key[1]
        ]
        self.send("allocations", allocations)
        yield

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        return self._on_event if self.own.path(frame) else None

    def _on_event(self, frame: FrameType, event: str, _: Any) -> Any:
        self._look()
        next_frame = self.own.next_frame(frame, event)
        self.line = next_frame and tuple(self.own.line(next_frame).items())
        self.events += 1
        if self.events > MOST_EVENTS:
            self.line = None
            sys.settrace(None)
        return self._on_event

    def _look(self) -> None:
        with suppress(OSError):
            for resource, of in COUNTABLE.items():
                known = self.origins.get(resource, {})
                self.origins[resource] = {
                    key: known.get(key) or (self.line, example) for key, example in of().items()
                }
        self.additions.look(self.line)
