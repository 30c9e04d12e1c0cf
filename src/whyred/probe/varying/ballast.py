"""Use up memory, descriptors or threads, as leaking tests would."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..instrument import Instrument

CHUNK = 1 << 18


class Ballast(Instrument):
    def __init__(self, resource: str, amount: int) -> None:
        self.resource, self.amount = resource, amount
        self.held: list[object] = []

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        with suppress(MemoryError, OSError, RuntimeError):
            for _ in range(self.amount // CHUNK if self.resource == "memory" else self.amount):
                self.held.append(self._one_more())
        yield

    def _one_more(self) -> object:
        if self.resource == "memory":
            return b"x" * CHUNK
        if self.resource == "open files":
            return os.open(os.devnull, os.O_RDONLY)
        threading.Thread(target=threading.Event().wait, args=(1e6,), daemon=True).start()
        return None
