"""The time that a command may spend on trials."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from whyred.core.errors import OutOfBudget


class Budget:
    """Setting `cancel`, from any thread, ends the budget at once."""

    def __init__(
        self,
        seconds: float,
        cancel: threading.Event | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.seconds, self.clock, self.cancel = seconds, clock, cancel or threading.Event()
        self.began = clock()
        self.deadline = self.began + seconds

    @property
    def left(self) -> float:
        return 0 if self.cancel.is_set() else self.deadline - self.clock()

    @property
    def spent(self) -> float:
        return self.clock() - self.began

    def check(self) -> None:
        if self.left <= 0:
            raise OutOfBudget

    @contextmanager
    def limited_to(self, seconds: float) -> Iterator[None]:
        before = self.seconds, self.deadline
        self.seconds = max(min(seconds, self.left), 0)
        self.deadline = self.clock() + self.seconds
        try:
            yield
        finally:
            self.seconds, self.deadline = before
