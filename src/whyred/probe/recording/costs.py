"""Measure the time and memory of each test and fixture, without slowing them."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from ..guest import Guest
from ..hooks import hookimpl
from ..instrument import Instrument
from ..link import hide_descriptor
from .resources import memory


class Window:
    """A span of time over which peak memory is tracked."""

    def __init__(self, resident: int, private: int) -> None:
        self.began, self.start, self.private = monotonic(), resident, private
        self.peak = resident
        self.others_seconds, self.others_kept = 0.0, 0


class MemoryMeter:
    """Tracks peaks with the kernel's high-water mark, which it resets at each window's edges."""

    def __init__(self, guest: Guest) -> None:
        self.windows: list[Window] = []
        self.status = self.reset = None
        self.files = 0  # File pages that a plain run has resident, but a fork has yet to touch
        with guest.unwatched(), suppress(OSError):
            self.status = hide_descriptor(os.open("/proc/self/status", os.O_RDONLY))
            self.reset = hide_descriptor(os.open("/proc/self/clear_refs", os.O_WRONLY))
            with open(f"/proc/{os.getppid()}/status", "rb") as parent:
                self.files = _field(parent.read(), b"RssFile")
        self.pread, self.write = getattr(os, "pread", None), os.write

    def read(self) -> tuple[int, int]:
        """Return the resident and the private memory, and update the open windows' peaks."""
        if self.status is None or not self.pread:
            resident = private = peak = memory()
        else:
            status = self.pread(self.status, 8192, 0)
            files = _field(status, b"RssFile")
            unmapped = max(self.files - files, 0)
            resident = _field(status, b"VmRSS") + unmapped
            private = resident - unmapped - files
            mark = 0 if self.reset is None else _field(status, b"VmHWM") + unmapped
            peak = max(resident, mark)
            if self.reset is not None:
                self.write(self.reset, b"5")
        for window in self.windows:
            window.peak = max(window.peak, peak)
        return resident, private

    def open(self) -> Window:
        self.windows.append(window := Window(*self.read()))
        return window

    def close(self, window: Window, name: str) -> dict[str, Any]:
        """Close the window, and return the fields of a `whyred.trials.model.costs.Cost`."""
        ended, (_, private) = monotonic(), self.read()
        self.windows.remove(window)
        return {
            "name": name,
            "seconds": ended - window.began - window.others_seconds,
            "start": window.start,
            "peak": window.peak,
            "kept": private - window.private - window.others_kept,
            "began": window.began,
            "ended": ended,
        }


def _field(status: bytes, name: bytes) -> int:
    """Return 0 for a field that is missing, as some are in sandboxes that imitate Linux."""
    return int((status.partition(name + b":")[2] or b"0").split(None, 1)[0]) << 10


class MemoryLimit(Instrument):
    """Ends the trial after a test whose peak was too high, since whyred's samples can miss it."""

    def __init__(self, guest: Guest, meter: MemoryMeter, limit: int) -> None:
        self.send, self.meter, self.limit = guest.link.send, meter, limit

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        window = self.meter.open()
        yield
        if self.meter.close(window, test)["peak"] > self.limit:
            self.send("over the limit")
            raise KeyboardInterrupt

    around_victim = around_earlier


class Costs(Instrument):
    def __init__(self, guest: Guest, meter: MemoryMeter) -> None:
        self.send, self.meter = guest.link.send, meter
        self.finished: list[dict[str, Any]] = []
        self.ending: dict[Any, Window] = {}  # Fixtures that are being torn down

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        window = self.meter.open()
        yield
        self.send("costs", [*self.finished, self.meter.close(window, test)])
        self.finished = []

    around_victim = around_earlier

    @hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if getattr(fixturedef.func, "__name__", "") == "get_direct_param_fixture_func":
            yield  # Only a parameter's value
            return
        window = self.meter.open()
        yield
        self._finish(fixturedef, window, uses=1)
        # Finalizers run in reverse, so this one marks the start of the teardown.
        fixturedef.addfinalizer(lambda: self.ending.update({fixturedef: self.meter.open()}))

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if window := self.ending.pop(fixturedef, None):
            self._finish(fixturedef, window, uses=0)

    def _finish(self, fixturedef: Any, window: Window, uses: int) -> None:
        cost = self.meter.close(window, fixturedef.argname)
        self.finished.append(cost | {"scope": fixturedef.scope, "uses": uses})
        for outer in self.meter.windows if fixturedef.scope != "function" else ():
            outer.others_seconds += cost["seconds"]
            outer.others_kept += cost["kept"]
