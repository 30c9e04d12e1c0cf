"""Number the steps of the user's code, from its import to the victim's end."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from types import FrameType
from typing import Any

from .. import import_hidden
from ..instrument import Instrument
from ..own_code import OwnCode
from ..state.introspection import is_a, is_atom, module_of, name_of

MOST_STEPS, MOST_ITEMS, DEEPEST = 30_000, 50, 4
RESUMABLE = 0x20 | 0x80 | 0x200  # Generators and coroutines, which raise StopIteration
MACHINERY = ("_pytest", "pluggy", "logging", "unittest")


class Steps(Instrument):
    """Either reports each step with a digest of the variables, or calls `then` before one."""

    def __init__(
        self,
        own: OwnCode,
        send: Callable[[str, Any], None],
        until: int = MOST_STEPS,
        then: Callable[[], None] | None = None,
    ) -> None:
        self.own, self.send, self.until, self.then = own, send, until, then
        self.steps: list[list[Any]] = []
        self.digests: dict[Any, int] = {}  # Of each running frame, and each imported module
        self.is_raising = self.is_testing = False
        self.checksum = import_hidden("zlib").crc32
        sys.settrace(self._on_call)

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        self.is_testing = True
        yield
        sys.settrace(None)
        if not self.then:
            self.send("steps", self.steps)

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        return self._on_event if self.own.path(frame) else None

    def _on_event(self, frame: FrameType, event: str, result: Any) -> Any:
        was_raising, self.is_raising = self.is_raising, event == "exception"
        if not self.is_raising:
            if self.steps and not self.then:
                self.steps[-1][2] = self._digest(frame, event, result)
            if next_frame := self.own.next_frame(frame, event):
                self._begin_step(next_frame)
            elif was_raising and self.is_testing and not frame.f_code.co_flags & RESUMABLE:
                sys.settrace(None)  # The victim has failed, and its teardown has no part in that.
        return self._on_event

    def _begin_step(self, frame: FrameType) -> None:
        if len(self.steps) == self.until:
            sys.settrace(None)
            if self.then:
                self.then()
        self.steps.append([self.own.path(frame), frame.f_lineno or 0, 0])

    def _digest(self, frame: FrameType, event: str, result: Any) -> int:
        """Digest all that the user's code holds, so that equal digests mean equal state."""
        is_module = frame.f_code.co_name == "<module>"
        text = ""
        with suppress(RuntimeError):  # Another thread changed a container.
            named = [v for k, v in frame.f_locals.items() if not k.startswith(("__", "."))]
            text = "".join(map(_spell, [*named, result]))
        key = frame.f_code.co_filename if is_module else frame
        self.digests[key] = self.checksum(text.encode(errors="replace"))
        total = sum(self.digests.values())
        if event == "return" and not is_module:
            del self.digests[key]
        return total


def _spell(value: Any, depth: int = 0) -> str:
    """Describe a value, without what varies by itself: times, addresses and a set's order."""
    kind = type(value)
    if is_atom(value):
        return "" if kind is float else repr(value[:200] if kind in (str, bytes) else value)
    if depth == DEEPEST or module_of(kind).startswith(MACHINERY):
        return ""
    if is_a(value, dict):
        return _spell(list(islice(dict.items(value), MOST_ITEMS)), depth)
    for base in (list, tuple, set, frozenset):
        if is_a(value, base):
            items = base.__iter__(value)
            if base in (set, frozenset):
                is_small = len(value) <= MOST_ITEMS
                return str(sorted(_spell(item, depth + 1) for item in items) if is_small else [])
            return str([_spell(item, depth + 1) for item in islice(items, MOST_ITEMS)])
    if module_of(kind) != "builtins" and not is_a(value, type):
        with suppress(AttributeError):
            return _spell(object.__getattribute__(value, "__dict__"), depth + 1)
    return str(name_of(kind))
