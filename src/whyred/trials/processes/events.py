"""Read one probe's events, answer its questions, and watch its time and memory."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any, TypeVar

from whyred.core.errors import ConnectionRefused
from whyred.trials.model.trial import Outcome
from whyred.trials.processes.probe import Event, GracePeriods
from whyred.trials.resources.lock import LockBusy
from whyred.trials.resources.protocol import Access

if TYPE_CHECKING:
    from whyred.trials.processes.meter import MemoryMeter

T = TypeVar("T")
TICK = 0.02


class UnfitForFork(Exception):
    """A fork could not be set up."""


class OverlayFull(Exception):
    """A trial has written as much as its overlay may hold."""


class EventReader:
    """Iterating yields the process's events, and also ours, such as for a time limit."""

    def __init__(self, access: Access, on_tick: Callable[[], None]) -> None:
        assert access.process
        self.process, self.access, self.on_tick = access.process, access, on_tick
        self.test: str | None = None
        self.deadline = self.stop_at = float("inf")
        self.meter: MemoryMeter | None = None
        self.memory_limit: int | None = None
        self.exited = self.finished = self.paused = False
        self.grace = GracePeriods()

    def __iter__(self) -> Iterator[Event]:
        while not self.access.stop.is_set():
            event = self.process.next_event(TICK)
            self.on_tick()
            self.deadline += TICK * (self.access.is_copying and not event)
            if self.meter and self.meter.sample() > (self.memory_limit or float("inf")):
                yield "over the limit", None
            if time.monotonic() > self.stop_at:
                yield "not-run", "the time was up"
            if not event:
                yield from self._when_idle()
            elif not self._answer(*event):
                self.exited |= event[0] == "exit"
                yield event
        if self.stop_at < float("inf"):
            yield "not-run", "it was stopped"
        raise CancelledError

    def measure_memory(self) -> None:
        if not self.meter and self.process.pid:
            from whyred.trials.processes.meter import MemoryMeter  # psutil is slow to import.

            self.meter = MemoryMeter(self.process.pid)
            self.meter.sample()

    def wind_down(self) -> None:
        """Let the process clean up what it has used outside itself, before it is killed."""
        used_a_server = not self.access.close_if_no_server_used()
        if used_a_server and not self.exited:
            self.process.finish(self.grace)
        elif self.process.reached_outside and not self.exited:
            self.process.wind_down(interrupt=not self.finished)

    def _when_idle(self) -> Iterator[Event]:
        if time.monotonic() > self.deadline:
            yield "overdue", None

    def _answer(self, kind: str, value: Any) -> bool:
        """Deal with an event that is not about the outcome. Return False for any other."""
        if kind == "shared":
            what, testing = value
            self.access.lease.claim(what, (self.test or "") if testing else None)
            self.process.reached_outside = True
            self.process.send("go")
        elif kind == "used a server":
            self.process.send("go", bool(self.access.servers))
        elif kind == "gets a copy":
            self.process.send("go", self.access.gets_a_copy(*value))
        elif kind == "copies":
            began = time.monotonic()
            self.process.send("go", self.access.ask_copies(*value))
            self.deadline += time.monotonic() - began
        elif kind == "not copied":
            if self.access.is_altered:
                raise ConnectionRefused(value)
            self.access.lease.lock.uncopied.add(self.test or "")
            raise LockBusy
        elif kind == "lock busy":
            raise LockBusy
        elif kind == "refused":
            raise ConnectionRefused(value)
        elif kind == "overlay full":
            raise OverlayFull
        elif kind == "bug":
            raise RuntimeError(f"the probe failed:\n{value}")
        elif kind == "unfit":
            raise UnfitForFork(value)
        else:
            return False
        return True


def unless_refused(follow: Callable[[], T]) -> T | Outcome:
    """A trial whose connection we refuse decides nothing."""
    try:
        return follow()
    except ConnectionRefused as server:
        reason = f"we refused its connection to {server}"
        return Outcome("not-run", reason=reason, refused=str(server))
