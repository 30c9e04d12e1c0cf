"""Find the line that last wrote a piece of state, by reading it after every line of user code."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import import_hidden
from ..own_code import PROBE, OwnCode, caller

LIBRARY_EVENTS = 1_500_000  # After these, only the user's own code is followed.
ALLOCATION_FRAMES = 30
AWAITS = 0x80 | 0x200  # The flags of coroutines and of asynchronous generators


class Writers:
    def __init__(self, root: str) -> None:
        self.own = OwnCode(root).file
        self.watchers: dict[str, tuple[Callable[[], object], object]] = {}
        self.writes: dict[str, dict[str, Any]] = {}
        self.lines: dict[FrameType, tuple[int, int]] = {}  # Its current line, and the one before
        # Each is called with the frame of the user's line that has just run, or made a call.
        self.listeners: list[Callable[[FrameType | None], None]] = []
        self.events = 0
        self.tracemalloc: Any = None

    def watch(self, name: str, read: Callable[[], object]) -> None:
        self.watchers[name] = read, read()

    def watch_allocations(self) -> None:
        self.tracemalloc = import_hidden("_tracemalloc")
        self.tracemalloc.start(ALLOCATION_FRAMES)

    def note_allocation(self, value: Any) -> bool:
        """Record where the user's code allocated the object, as the write of "garbage"."""
        frames = self.tracemalloc and self.tracemalloc._get_object_traceback(value)
        own = [(path, line, "") for file, line in frames or () if (path := self.own(file))]
        if own:
            self.writes["garbage"] = {"frames": own[::-1], "line_before": 0, "inside": None}
        return bool(own)

    def start(self) -> None:
        self.earlier = sys.gettrace()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(self.earlier)
        threading.settrace(None)
        self.watchers, self.listeners = {}, []
        self.lines.clear()

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if not self.own(frame.f_code.co_filename):
            self.events += 1
            if self.events > LIBRARY_EVENTS or frame.f_code.co_filename.startswith(PROBE):
                return None
            frame.f_trace_lines = False
        elif frame.f_code.co_flags & AWAITS:  # It may be going on after an `await`.
            self.lines[frame] = frame.f_lineno, 0
        else:
            self._tell_listeners(frame.f_back)
        self._check(frame.f_back)
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, _: Any) -> Any:
        self._check(frame)
        if frame.f_trace_lines:
            self._tell_listeners(frame)
        if event == "line":
            self.lines[frame] = frame.f_lineno, self.lines.get(frame, (0, 0))[0]
        elif event == "return":
            self.lines.pop(frame, None)
        return self._on_event

    def _tell_listeners(self, frame: FrameType | None) -> None:
        for listener in self.listeners:
            listener(frame)

    def _check(self, frame: FrameType | None) -> None:
        """Attribute whatever has changed since the last event to this frame."""
        for name, (read, last) in list(self.watchers.items()):
            try:
                now = read()
            except Exception:
                continue
            if now != last and name in self.watchers:
                self.watchers[name] = read, now
                if write := self.describe(frame):
                    self.writes[name] = write

    def describe(self, frame: FrameType | None) -> dict[str, Any] | None:
        frames: list[tuple[str, int, str]] = []
        inside, line_before = None, 0
        while frame:
            code = frame.f_code
            if path := self.own(code.co_filename):
                line, before = self.lines.get(frame, (frame.f_lineno, 0))
                line_before = line_before if frames else before
                frames.append((path, line, code.co_name))
            elif not frames and not inside and not code.co_filename.startswith(PROBE):
                _, installed, file = code.co_filename.rpartition("-packages")
                inside = f"{file[1:]}, in {code.co_name}" if installed else None
            frame = caller(frame)
        if frames:
            return {"frames": frames[::-1], "line_before": line_before, "inside": inside}
        # No user code is on the stack, as when a fixture undoes a patch.
        return None
