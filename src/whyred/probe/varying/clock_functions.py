"""Make Python's clocks show what a function of ours returns.

The stand-ins are bound methods, which a class does not bind again. Each calls that function
directly, so the code that reads the clock is two frames above it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from time import asctime, ctime, gmtime, localtime, monotonic, strftime
from typing import Any

from .. import import_hidden
from .clock_switch import replace_class_method, replace_functions

Read = Callable[[], float]
TIMERS = ("monotonic", "perf_counter")
TIMER_IDS = ("CLOCK_MONOTONIC", "CLOCK_MONOTONIC_RAW", "CLOCK_BOOTTIME")


def replace_wall_clock(read: Read, offset: float = 0) -> None:
    """`read() + offset` is the time since 1970."""
    clock = _Clock(read, offset, ["CLOCK_REALTIME"])
    calendar = {
        localtime: clock.localtime,
        gmtime: clock.gmtime,
        ctime: clock.ctime,
        asctime: clock.asctime,
        strftime: clock.strftime,
    }
    replace_functions(clock.in_place_of("time") | calendar)
    module = import_hidden("datetime")
    utc, real_utcnow = module.timezone.utc, module.datetime.utcnow

    def now(kind: Any, tz: Any = None) -> Any:
        return kind.fromtimestamp(read() + offset, *([tz] if tz else []))

    def utcnow(kind: Any) -> Any:
        real_utcnow()  # For its warning
        return kind.fromtimestamp(read() + offset, utc).replace(tzinfo=None)

    replace_class_method(module.date, "today", now)
    replace_class_method(module.datetime, "now", now)
    replace_class_method(module.datetime, "utcnow", utcnow)


def replace_timers(read: Read) -> None:
    """`read()` is the time since the machine booted."""
    replacements: dict[Any, Any] = {}
    for name in TIMERS:
        offset = round(getattr(time, name)() - monotonic(), 3)  # On Linux, they are one clock.
        replacements |= _Clock(read, offset, TIMER_IDS).in_place_of(name)
    replace_functions(replacements)


def replace_cpu_clocks(read: Read) -> None:
    clock = _Clock(read, 0, ["CLOCK_PROCESS_CPUTIME_ID", "CLOCK_THREAD_CPUTIME_ID"])
    replace_functions(clock.in_place_of("process_time") | clock.in_place_of("thread_time"))


class _Clock:
    def __init__(self, read: Read, offset: float, ids: Iterable[str]) -> None:
        self.read, self.offset = read, offset
        self.ids = {getattr(time, name, None) for name in ids}
        self.real_gettime: Any = getattr(time, "clock_gettime", None)
        self.real_gettime_ns: Any = getattr(time, "clock_gettime_ns", None)

    def in_place_of(self, name: str) -> dict[Any, Any]:
        pairs = {
            getattr(time, name, None): self.seconds,
            getattr(time, f"{name}_ns", None): self.nanoseconds,
            self.real_gettime: self.gettime,
            self.real_gettime_ns: self.gettime_ns,
        }
        return {real: ours for real, ours in pairs.items() if real}

    def seconds(self) -> float:
        return self.read() + self.offset

    def nanoseconds(self) -> int:
        return int((self.read() + self.offset) * 1e9)

    def gettime(self, clock: int, /) -> Any:
        return self.read() + self.offset if clock in self.ids else self.real_gettime(clock)

    def gettime_ns(self, clock: int, /) -> Any:
        if clock in self.ids:
            return int((self.read() + self.offset) * 1e9)
        return self.real_gettime_ns(clock)

    def localtime(self, seconds: float | None = None, /) -> Any:
        return localtime(self.read() + self.offset if seconds is None else seconds)

    def gmtime(self, seconds: float | None = None, /) -> Any:
        return gmtime(self.read() + self.offset if seconds is None else seconds)

    def ctime(self, seconds: float | None = None, /) -> str:
        return ctime(self.read() + self.offset if seconds is None else seconds)

    def asctime(self, *moment: Any) -> str:
        return asctime(*(moment or [localtime(self.read() + self.offset)]))

    def strftime(self, form: str, *moment: Any) -> str:
        return strftime(form, *(moment or [localtime(self.read() + self.offset)]))
