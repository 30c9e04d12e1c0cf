"""Group quick trials into one Dask task, since a task costs about as much as such a trial."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from whyred.trials.cluster.worker import Answer, RemoteTrial

SECONDS, LARGEST = 0.5, 16  # Of a batch
FORK, GATHERING = 0.02, 0.004  # Seconds


class Batch:
    """The trials of one task, which is cancelled once nobody waits for any of them."""

    def __init__(self) -> None:
        self.trials: list[RemoteTrial] = []
        self.waiting = 0
        self.future: Any = None
        self.is_done, self.fetching = threading.Event(), threading.Lock()
        self.fetched: list[Answer] = []

    def answers(self, timeout: float) -> list[Answer]:
        with self.fetching:
            if self.future is None:
                raise CancelledError
            self.fetched = self.fetched or self.future.result(timeout=timeout)
        return self.fetched


class Batches:
    def __init__(self, submit: Callable[[list[RemoteTrial]], Any]) -> None:
        self.submit, self.lock = submit, threading.Lock()
        self.open: Batch | None = None
        self.size = 1  # That suited the latest trial

    def join(self, remote: RemoteTrial) -> tuple[Batch, int]:
        """Return a batch and the trial's index. The first to join waits for others and sends."""
        self.size = size = _size_for(remote)
        with self.lock:
            has_room = self.open and len(self.open.trials) < size
            batch = self.open if self.open and has_room else Batch()
            place = len(batch.trials)
            batch.trials.append(remote)
            batch.waiting += 1
            self.open = batch if size > 1 else self.open
        if not place:
            time.sleep(GATHERING if size > 1 else 0)
            self._send(batch)
        return batch, place

    def leave(self, batch: Batch) -> None:
        with self.lock:
            batch.waiting -= 1
            if not batch.waiting and batch.future is not None:
                batch.future.release()

    def _send(self, batch: Batch) -> None:
        with self.lock:
            self.open = None if self.open is batch else self.open
        try:
            batch.future = self.submit(batch.trials)
            batch.future.add_done_callback(lambda _: batch.is_done.set())
        except Exception:  # The scheduler has gone.
            batch.is_done.set()


def _size_for(remote: RemoteTrial) -> int:
    trial, known = remote.trial, remote.limits.longest
    if trial.start != "collected" or not all(test in known for test in trial.order):
        return 1
    seconds = FORK + sum(known[test] for test in trial.order)
    return max(1, min(int(SECONDS / seconds), LARGEST))
