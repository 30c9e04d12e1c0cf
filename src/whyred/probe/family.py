"""Let whyred follow the victim's processes, and pause for it when the test's wait times out."""

from __future__ import annotations

import os
import sys
from _thread import get_native_id
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from traceback import walk_tb
from types import FrameType
from typing import Any

from . import children, process_log
from .hooks import hookimpl

LONG_WAIT = 1.0  # Seconds. A shorter wait may only check that a child stays up.
TIMEOUT_HANDLERS = ("timeout_sigalrm", "timeout_timer")  # Functions of pytest-timeout


class Wait:
    """The total time that the test has waited for one running child."""

    def __init__(self) -> None:
        self.earlier = self.began = 0.0
        self.is_over = True

    @property
    def seconds(self) -> float:
        return self.earlier + (0 if self.is_over else monotonic() - self.began)


class PytestProcessLog(process_log.ProcessLog):
    """The log of pytest's own process, which also reports events to whyred as they happen."""

    def __init__(self, guest: Any) -> None:
        super().__init__({}, guest.unwatched)
        self.link = guest.link
        self.following = True
        self.failed = False
        self.starters: set[int] = set()  # Threads that have started a child
        self.waits: dict[int, Wait] = {}  # By child
        self.signalled: set[int] = set()

    def ask(self, kind: str, *values: Any) -> Any:
        return self.link.ask("family", (kind, *values)) if self.following else None

    def on_start(self) -> None:
        if (thread := get_native_id()) not in self.starters:
            self.starters.add(thread)
            self.ask("starts", thread)
        super().on_start()

    def on_kill(self, target: int, number: int) -> None:
        self._report_hang(sys.exc_info()[1])
        self.signalled.add(abs(target))
        super().on_kill(target, number)

    @contextmanager
    def waiting(self, child: Any) -> Iterator[None]:
        pid = getattr(child, "pid", 0)
        is_tidying_up = self.failed or sys.exc_info()[0]
        if is_tidying_up or not (wait := self.waits.setdefault(pid, Wait())).is_over:
            yield
            return
        self.note("awaits", pid)
        wait.began, wait.is_over = monotonic(), False
        try:
            yield
        finally:
            wait.earlier, wait.is_over = wait.seconds, True

    def on_call(self) -> None:
        if self.starters:
            self.ask("calls")

    def on_error(self, error: BaseException) -> None:
        self._report_hang(error)
        self.failed = True

    @hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self.on_call()

    @hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        if call.excinfo:
            self.on_error(call.excinfo.value)

    def before_timeout(self, handler: Any) -> Any:
        def on_timeout(*arguments: Any) -> None:
            self.ask("times out", get_native_id())
            handler(*arguments)

        return on_timeout

    def _report_hang(self, error: BaseException | None) -> None:
        if self.failed or isinstance(error, KeyboardInterrupt):
            return
        waits = {pid: wait for pid, wait in [*self.waits.items()] if pid not in self.reaped}
        # A server that is slow to obey a signal is not what the test set out to wait for.
        awaited = {pid: wait for pid, wait in waits.items() if pid not in self.signalled}
        if long := [wait.began for wait in awaited.values() if wait.seconds >= LONG_WAIT]:
            # Under one deadline for several children, no time is left for the later ones.
            self.ask("gives up", [pid for pid in awaited if awaited[pid].began >= min(long)], True)
        elif waits and type(error).__name__ == "TimeoutExpired":
            self.ask("gives up", [max(waits, key=lambda pid: waits[pid].began)], False)
        elif error and self.starters and type(error).__name__ in ("TimeoutError", "Empty"):
            if _frames_in(error, "multiprocessing/", "concurrent/futures/"):
                self.ask("gives up", None, False)
            for frame in _frames_in(error.__cause__, "asyncio/subprocess.py")[:1]:
                self.ask("gives up", [getattr(frame.f_locals.get("self"), "pid", 0)], False)


@contextmanager
def followed(guest: Any, job: dict[str, Any], register: Callable[[object], None]) -> Iterator[None]:
    log = PytestProcessLog(guest)
    log.spec = log.ask("begins", job["family"], job["scratch"])
    if log.spec:  # It is None in the first process of a second-run trial.
        log.begin()
        children.inject(process_log.__name__, log.spec)
        register(log)
        if plugin := sys.modules.get("pytest_timeout"):
            for name in filter(vars(plugin).__contains__, TIMEOUT_HANDLERS):
                setattr(plugin, name, log.before_timeout(getattr(plugin, name)))
    try:
        yield
        if log.starters:
            log.ask("ends")
    finally:
        log.following = False


def _frames_in(error: BaseException | None, *places: str) -> list[FrameType]:
    frames = [frame for frame, _ in walk_tb(error.__traceback__)] if error else []
    paths = {frame: frame.f_code.co_filename.replace(os.sep, "/") for frame in frames}
    return [frame for frame in frames if any(f"/{place}" in paths[frame] for place in places)]
