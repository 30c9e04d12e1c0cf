"""Shift the wall clock and set the zone. The monotonic clock, and so each timeout, is unchanged."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import asctime, ctime, gmtime, localtime, monotonic, strftime
from typing import Any

from .. import import_hidden
from ..instrument import Instrument
from .rebinding import rebind, set_native_attribute

LEAD_IN = 20.0  # How many seconds early the clock starts, to allow for collection
BRINK = 0.001  # How far short of a crossing it waits
LONGEST_HOLD = 3.0  # Seconds. Without a limit, code that waits for the clock would hang.
IGNORED_CALLERS = ("logging", "_pytest", "pytest_")  # Their reads do not count toward a crossing.


def set_zone(zone: str) -> None:
    os.environ["TZ"] = zone
    if hasattr(time, "tzset"):
        time.tzset()


class Clock(Instrument):
    """Replaces the clock functions with bound methods, which a class does not bind again."""

    def __init__(self, setting: dict[str, Any], send: Callable[[str, Any], None]) -> None:
        self.send = send
        self.module = module = import_hidden("datetime")
        self.reads, self.held_until, self.offset = 0, 0.0, 0.0
        self.set(setting)
        self.offset -= LEAD_IN
        self.real_gettime = getattr(time, "clock_gettime", None)
        replacements = {
            time.time: self.time,
            time.time_ns: self.time_ns,
            localtime: self.localtime,
            gmtime: self.gmtime,
            ctime: self.ctime,
            asctime: self.asctime,
            strftime: self.strftime,
        }
        rebind(replacements | ({time.clock_gettime: self.gettime} if self.real_gettime else {}))
        utc, real_utcnow = module.timezone.utc, module.datetime.utcnow

        def now(kind: Any, tz: Any = None) -> Any:
            return kind.fromtimestamp(self._read(), *([tz] if tz else []))

        def utcnow(kind: Any) -> Any:
            real_utcnow()  # For its warning
            return kind.fromtimestamp(self._read(), utc).replace(tzinfo=None)

        set_native_attribute(module.date, "today", classmethod(now))
        set_native_attribute(module.datetime, "now", classmethod(now))
        set_native_attribute(module.datetime, "utcnow", classmethod(utcnow))

    def set(self, setting: dict[str, Any]) -> None:
        self.moment: float = self.module.datetime.fromisoformat(setting["at"]).timestamp()
        self.crossing: int = setting.get("crossing", 0)
        self.offset = self.moment - monotonic()

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        self.reads = 0
        self.offset = max(self.offset, self.moment - monotonic())  # Time must not run backwards.
        self.held_until = monotonic() + LONGEST_HOLD if self.crossing else 0.0
        yield
        self.send("clock_reads", self.reads)

    def _read(self) -> float:
        caller = str(sys._getframe(2).f_globals.get("__name__"))
        self.reads += not caller.startswith(IGNORED_CALLERS)
        if self.held_until:
            if self.reads < self.crossing and monotonic() < self.held_until:
                return self.moment - BRINK + self.reads * 1e-6
            self.held_until, self.offset = 0.0, self.moment - monotonic()
        return monotonic() + self.offset

    def time(self) -> float:
        return self._read()

    def time_ns(self) -> int:
        return int(self._read() * 1e9)

    def gettime(self, clock: int, /) -> float:
        assert self.real_gettime
        return self._read() if clock == time.CLOCK_REALTIME else float(self.real_gettime(clock))

    def localtime(self, seconds: float | None = None, /) -> Any:
        return localtime(self._read() if seconds is None else seconds)

    def gmtime(self, seconds: float | None = None, /) -> Any:
        return gmtime(self._read() if seconds is None else seconds)

    def ctime(self, seconds: float | None = None, /) -> str:
        return ctime(self._read() if seconds is None else seconds)

    def asctime(self, *moment: Any) -> str:
        return asctime(*(moment or [localtime(self._read())]))

    def strftime(self, form: str, *moment: Any) -> str:
        return strftime(form, *(moment or [localtime(self._read())]))
