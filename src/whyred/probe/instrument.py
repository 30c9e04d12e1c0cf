"""The base class of everything that sets a trial's conditions or records something about it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class Instrument:
    """Created before pytest starts or, in a fork after collection, before the first test."""

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        yield

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        yield
