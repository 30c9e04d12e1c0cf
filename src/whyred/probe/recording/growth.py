"""Find which lines add to a test's memory, and what holds it, by releasing each holder."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from .. import libc
from ..instrument import Instrument
from ..own_code import OwnCode
from ..state.graph import Graph
from ..state.holders import Holder
from ..state.places import Root, top
from .loops import LoopObserver
from .resources import MOST_EVENTS, Additions, memory

MOST_LINES, MOST_HOLDERS, SMALLEST = 3, 300, 1 << 19


class Growth(Instrument, LoopObserver):
    """Measures growth over the victim, or over a loop after its first, warm-up iteration."""

    def __init__(self, own: OwnCode, send: Callable[[str, Any], None], *, of_loop: bool) -> None:
        self.own, self.send, self.of_loop = own, send, of_loop
        self.graph: Graph | None = None
        self.line: Any = None
        self.events = self.peak = 0
        self.at_peak: Counter[Any] = Counter()

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        if not self.of_loop:
            self._begin(None)
        yield
        self.after_all()

    def before(self, number: int, frame: FrameType) -> None:
        if number == 2 and not self.graph:
            self._begin(frame)

    def after_all(self) -> None:
        graph, self.graph = self.graph, None
        if not graph:
            return
        sys.settrace(None)
        self._look()
        lines = [(dict(line), size) for line, size in self.at_peak.most_common() if line]
        holders = sorted(_release_holders(graph.holders), key=lambda holding: -holding["freed"])
        self.send("growth", {"holders": holders, "lines": lines[:MOST_LINES]})

    def _begin(self, frame: FrameType | None) -> None:
        self.graph = graph = Graph(self.own.root)
        graph.add_modules(list(sys.modules.items()))
        graph.walk()
        for name, value in frame.f_locals.items() if frame else ():
            graph.add(value, top(Root("variable", name, "project")))
        graph.walk()
        gc.collect()
        gc.freeze()  # Or each later collection would go through the whole heap.
        _trim()
        self.additions = Additions()
        if frame:
            frame.f_trace = self._on_event
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        return self._on_event if self.own.path(frame) else None

    def _on_event(self, frame: FrameType, event: str, _: Any) -> Any:
        self._look()
        next_frame = self.own.next_frame(frame, event)
        self.events += 1
        is_tracing = self.events < 10 * MOST_EVENTS
        self.line = tuple(self.own.line(next_frame).items()) if next_frame and is_tracing else None
        if not is_tracing:
            sys.settrace(None)
        return self._on_event

    def _look(self) -> None:
        self.additions.look(self.line)
        if self.additions.bytes > self.peak:
            self.peak, self.at_peak = self.additions.bytes, self.additions.by_line.copy()


def _release_holders(holders: list[Holder]) -> Iterator[dict[str, Any]]:
    changed = []
    for holder in holders:
        with suppress(Exception):
            changed += [] if holder.is_unchanged() else [holder]
    used = _in_use()
    for holder in changed[:MOST_HOLDERS]:
        name = None
        with suppress(Exception):
            name = _put_back(holder)
        freed, used = used - (now := _in_use()), now
        if name and freed >= SMALLEST:
            yield {"name": name, "freed": freed}


def _put_back(holder: Holder) -> str | None:
    """Undo the holder's changes, and return its name. Our references end with this call."""
    changes = [change for change in holder.changes() if change.kind != "module"]
    if not changes:
        return None
    description = changes[-1].describe()
    for change in changes:
        change.put_back()
    is_one_variable = len(changes) == 1 and changes[0].kind != "item"
    return str(description["name" if is_one_variable else "owner"])


def _in_use() -> int:
    gc.collect()
    _trim()
    return memory()


def _trim() -> None:
    """Make glibc return freed memory to the system."""
    with suppress(OSError, AttributeError):
        libc.call("malloc_trim", 0)
