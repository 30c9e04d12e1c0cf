"""Documents that sum up much of the history, which a reader should not have to wait for."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from whyred.frontends.web.overview import Document

CHEAP, IDLE_REFRESH = 0.06, 300  # Seconds
PAUSE_FACTOR = 20  # Times as long as it took to make; so it takes a small share of the machine.


class CachedDocument:
    """A quick one is made for each reader. A slow one is kept, and renewed in the background."""

    def __init__(self, make: Callable[[], Document]) -> None:
        self._make, self._lock, self._is_wanted = make, threading.Lock(), threading.Event()
        self._document: Document = {}
        self._began = self._took = 0.0

    def get(self) -> Document:
        asked = time.time()
        if self._took < CHEAP:
            with self._lock:
                if self._took < CHEAP and self._began < asked:  # Else it was made while we waited.
                    self._refresh()
        else:
            self._is_wanted.set()
        return self._document

    def refresh_forever(self) -> None:
        """For ever, in a thread of its own."""
        while True:
            self._is_wanted.clear()
            with self._lock, suppress(Exception):  # The next reader meets it, and is told.
                self._refresh()
            time.sleep(PAUSE_FACTOR * self._took)
            self._is_wanted.wait(IDLE_REFRESH)

    def _refresh(self) -> None:
        began, cpu_time = time.time(), time.thread_time()
        try:
            self._document = self._make() | {"as_of": began}
        except Exception:
            self._took = 0
            raise
        # Its own processor time, so that a busy machine does not make a small history stale
        self._began, self._took = began, time.thread_time() - cpu_time
