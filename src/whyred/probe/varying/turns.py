"""Make one of two workers stop at a line of its test while the other's runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os.path import exists, join
from time import monotonic, sleep
from types import FrameType
from typing import Any

from ..own_code import OwnCode
from ..recording.touches import Touches

START_TIMEOUT = 3.0  # Seconds; both workers have collected before either gets its test.


class OverlapWorker:
    """One of the two workers, which signal their progress to each other through empty folders."""

    def __init__(self, overlap: dict[str, Any], tests: list[str], root: str, flags: str) -> None:
        self.overlap, self.tests, self.flags = overlap, tests, flags
        self.own = OwnCode(root)
        self.touches = Touches(self.own, on_touch=self._on_touch)
        self.stops_at: tuple[str, int] | None = None
        self.other, self.apart = "", True

    @contextmanager
    def around(self, test: str) -> Iterator[None]:
        is_victim = test == self.tests[1]
        role, self.other = ("victim", "culprit") if is_victim else ("culprit", "victim")
        self._set_flag(f"{role} ready")
        self.apart = self._wait_for(f"{self.other} ready", START_TIMEOUT)
        self.apart &= not exists(join(self.flags, f"{self.other} in {os.getpid()}"))
        self._set_flag(f"{role} in {os.getpid()}")
        if self.overlap["first"] == self.other and self.apart:
            self._wait_for("go", float("inf"))
        elif self.overlap["first"] == role and "stops_after" in self.overlap:
            self.stops_at = self.own.place(self.overlap["stops_after"])
        with self.touches.around_earlier(self.tests[is_victim]):
            yield
        self._set_flag("go")
        self._set_flag(f"{role} done")

    def _on_touch(self, touch: dict[str, Any], frame: FrameType) -> None:
        """At the chosen use of a file or socket, arrange to stop once its line has finished."""
        place = touch["line"]["path"], touch["line"]["number"]
        if place == self.stops_at and touch["ordinal"] == self.overlap.get("touch", 1):
            self.stops_at = None
            frame.f_trace = self._stop
            sys.settrace(lambda *_: None)

    def _stop(self, frame: FrameType, *_: Any) -> None:
        sys.settrace(None)
        frame.f_trace = None
        if not self.overlap.get("in_vain"):
            self._set_flag("go")
        self._wait_for(f"{self.other} done", self.overlap.get("seconds", 0))

    def _set_flag(self, flag: str) -> None:
        with self.touches.paused(), suppress(FileExistsError):
            os.mkdir(join(self.flags, flag))

    def _wait_for(self, flag: str, seconds: float) -> bool:
        deadline = monotonic() + seconds
        while not (is_set := exists(join(self.flags, flag))) and monotonic() < deadline:
            sleep(0.002)
        return is_set
