"""Sample the memory of a trial's process and its descendants, from outside."""

import os
import time
from bisect import bisect_left
from contextlib import suppress
from typing import Any

import psutil
from msgspec.structs import replace

from whyred.trials.model.costs import Cost, Iteration

INTERVAL, NOTABLE = 0.01, 1 << 20
SLOWDOWN = 20  # The time between samples, over the processor time that one takes
LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


class MemoryMeter:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.times: list[float] = []
        self.totals: list[int] = []
        self.children: list[int] = []
        self.due, self.settled = 0.0, 0
        self.files = 0  # See `Scale` in the probe.
        with suppress(psutil.Error):
            self.files = _shared(psutil.Process(psutil.Process(pid).ppid()))

    def sample(self) -> int:
        """Return the total memory, or 0 if it is too soon for another sample."""
        if (began := time.monotonic()) < self.due:
            return 0
        own, used = 0, time.thread_time()  # Wall time would count the waits of a loaded machine.
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            own = process.memory_info().rss + max(self.files - _shared(process), 0)
        children = sum(map(private_memory, descendants(self.pid)))
        self.times.append(began)
        self.totals.append(own + children)
        self.children.append(children)
        self.due = began + max(INTERVAL, SLOWDOWN * (time.thread_time() - used))
        return own + children

    def after_test(self) -> None:
        """Sample at once if the test's children added memory, to see whether they have gone."""
        if self.children[-1] > self.settled + NOTABLE:
            self.due = 0
            self.sample()
        self.settled = self.children[-1]

    def report(
        self, began: float, costs: list[Cost], iterations: list[Iteration]
    ) -> dict[str, Any]:
        """Return an outcome's memory fields. `began` is when the last test began."""
        recent = self.totals[max(bisect_left(self.times, began) - 1, 0) :]
        return {
            "costs": tuple(map(self._with_children, costs)),
            "iterations": tuple(map(self._iteration_with_children, iterations)),
            "seconds": time.monotonic() - began,
            "start": recent[0],
            "peak": max(recent),
        }

    def _with_children(self, cost: Cost) -> Cost:
        first, end = (bisect_left(self.times, moment) for moment in (cost.began, cost.ended))
        before = self.children[first - 1] if first else 0
        # A child that the next test starts, or that this one has just ended, is not kept.
        after = min(self.children[max(end - 1, 0) : end + 1], default=0) if end > first else before
        peak = max([cost.peak + min(before, after), *self.totals[first:end]])
        return replace(cost, start=cost.start + before, peak=peak, kept=cost.kept + after - before)

    def _iteration_with_children(self, iteration: Iteration) -> Iteration:
        began, peak, memory = iteration.began, iteration.peak, iteration.memory
        cost = Cost("", 0, memory, peak, 0, began, began + iteration.seconds)
        cost = self._with_children(cost)
        return replace(iteration, peak=cost.peak, memory=cost.start + cost.kept)


def _shared(process: psutil.Process) -> int:
    return int(getattr(process.memory_info(), "shared", 0))


def private_memory(pid: int) -> int:
    """Return the memory that a child adds, without the pages that it shares with its parent."""
    with suppress(psutil.Error):
        return int(psutil.Process(pid).memory_full_info().uss)
    return 0


def descendants(pid: int) -> list[int]:
    """Return the ids of a process's descendants, parents before their children."""
    found = []
    if LISTS_CHILDREN:  # psutil reads every process on the machine.
        with suppress(OSError):
            for task in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError), open(f"/proc/{pid}/task/{task}/children") as listing:
                    found += [int(child) for child in listing.read().split()]
        return [each for child in found for each in (child, *descendants(child))]
    with suppress(psutil.Error):
        found = [child.pid for child in psutil.Process(pid).children(recursive=True)]
    return found
