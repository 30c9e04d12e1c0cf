"""Cache the pages that sum up much of the history, so that readers need not wait for them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from whyred.frontends.web.overview import Document

CHEAP = 0.06  # Seconds of CPU time
IDLE_REFRESH = 300  # Seconds between refreshes while nobody reads
PAUSE_FACTOR = 20  # Pausing this many times as long as a refresh took keeps the load small.


class CachedDocument:
    """A document that is computed for each reader if cheap, and otherwise in the background."""

    def __init__(
        self,
        make: Callable[[], Document],
        pause_factor: float = PAUSE_FACTOR,
        idle: float = IDLE_REFRESH,
    ) -> None:
        self._make, self._lock, self._is_wanted = make, threading.Lock(), threading.Event()
        self._pause_factor, self._idle, self.was_tried = pause_factor, idle, threading.Event()
        self._document: Document = {}
        self._began = self._took = 0.0

    def get(self) -> Document:
        asked = time.time()
        if self._took < CHEAP:
            with self._lock:
                if self._took < CHEAP and self._began < asked:  # Else it is already fresh.
                    self._refresh()
        else:
            self.wake()
        return self._document

    def wake(self) -> None:
        self._is_wanted.set()

    def refresh_forever(self) -> None:
        """Keep the document fresh. Call this in a daemon thread."""
        while True:
            self._is_wanted.clear()
            with self._lock, suppress(Exception):  # The next reader gets the error.
                self._refresh()
            self.was_tried.set()
            time.sleep(self._pause_factor * self._took)
            self._is_wanted.wait(self._idle)

    def _refresh(self) -> None:
        began, cpu_time = time.time(), time.thread_time()
        try:
            self._document = self._make() | {"as_of": began}
        except Exception:
            self._took = 0
            raise
        # Count CPU time, so that a busy machine does not get a small history cached.
        self._began, self._took = began, time.thread_time() - cpu_time
