"""Follow the iterations of loops that whyred has marked; see `whyred.performance.loops.finding`."""

from __future__ import annotations

import builtins
import gc
import sys
from _thread import get_ident
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from math import prod
from operator import length_hint
from types import FrameType
from typing import Any

from ..instrument import Instrument
from ..state.introspection import module_of, name_of, show
from .costs import MemoryMeter

MOST_RECORDS = 2000  # After each batch of this many, a record covers twice the iterations.
MOST_SHOWN, LONGEST_TEXT = 16, 120
MOST_COUNTED = 100_000  # Counting takes memory, which would show as the test's own.
# These have read all their input already, so running them ahead runs none of the user's code.
EAGER = ("product", "combinations", "combinations_with_replacement", "permutations")


class LoopObserver:
    """Is notified before each iteration of the sliced loop, and after the last."""

    def before(self, number: int, frame: FrameType) -> None:
        pass

    def after_all(self) -> None:
        pass


class Loops(Instrument):
    """Measures iterations. Directly nested loops count as one, with the innermost's iterations."""

    def __init__(
        self,
        meter: MemoryMeter,
        send: Callable[[str, Any], None],
        slices: dict[str, int] | None,
        observer: LoopObserver,
    ) -> None:
        self.meter, self.send, self.slices, self.observer = meter, send, slices, observer
        self.thread = get_ident()
        self.line = self.depth = 0  # The running loop; loops inside it do not count.
        self.sizes: dict[int, dict[int, int | None]] = {}  # By line, then by level
        self.number = self.runs = self.records = 0
        self.batch: tuple[Any, str] | None = None
        self.count = 0
        self.values: list[Any] = []  # By level
        vars(builtins)["__whyred_loop__"] = self.loop

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        self.number = 0
        yield
        self.runs += 1

    around_victim = around_earlier

    def loop(self, line: int, level: int, levels: int, values: Any) -> Any:
        is_wanted = not self.slices or self.slices["loop"] == line
        is_next = level == self.depth and self.line in (0, line) and get_ident() == self.thread
        if not (is_wanted and is_next):
            return values
        values, size = _sized(values)
        self.sizes.setdefault(line, {}).setdefault(level, size)
        return self._follow(line, level, level + 1 == levels, values, sys._getframe(1))

    def _follow(
        self, line: int, level: int, is_last: bool, values: Any, frame: FrameType
    ) -> Iterator[Any]:
        first, end = 0, sys.maxsize
        if self.slices:
            first, end = (self.slices["size"] * (self.runs + n) for n in (0, 1))
        self.line, self.depth = line, self.depth + 1
        try:
            for value in values:
                if self.number >= end:
                    break
                self.number += is_last
                self.values[level:] = [value]
                if not is_last:
                    yield value
                elif self.number > first:
                    self.observer.before(self.number - first, frame)
                    self.batch = self.batch or (self.meter.open(), _in_words(self.values))
                    self.count += 1
                    yield value
                    if self.count >= 1 << self.records // MOST_RECORDS:
                        self._record()
        finally:
            self.depth -= 1
            if not self.depth:
                self._record()
                self.line, self.values = 0, []
                self.observer.after_all()

    def _record(self) -> None:
        if not self.batch:
            return
        (window, values), self.batch = self.batch, None
        cost, sizes = self.meter.close(window, ""), list(self.sizes[self.line].values())
        iteration = {key: cost[key] for key in ("seconds", "peak", "began")} | {
            "loop": self.line,
            "size": None if None in sizes else prod(size or 0 for size in sizes),
            "count": self.count,
            "values": values,
            "memory": self.meter.read()[0],
        }
        self.count, self.records = 0, self.records + 1
        self.send("iterations", [iteration])


def _in_words(values: list[Any]) -> str:
    parts = (part for value in values for part in (value if type(value) is tuple else [value]))
    return ", ".join(show(part, 1) for part in islice(parts, MOST_SHOWN))[:LONGEST_TEXT]


def _sized(values: Any) -> tuple[Iterable[Any], int | None]:
    if module_of(type(values)) == "itertools" and name_of(type(values)) in EAGER:
        ahead = list(islice(values, MOST_COUNTED))
        return chain(ahead, values), len(ahead) if len(ahead) < MOST_COUNTED else None
    return values, _size(values)


def _size(values: Any) -> int | None:
    if type(values) in (enumerate, zip):
        inner = gc.get_referents(values)
        iterators = inner[0] if type(values) is zip else inner
        sizes = [_size(each) for each in iterators if hasattr(each, "__next__")]
        return min(filter(None, sizes), default=None)
    with suppress(Exception):
        return length_hint(values) or None
    return None
