"""What sets a condition of a trial, or records something of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class Instrument:
    """Made before pytest starts or, in a fork after collection, before the first test."""

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        yield

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        yield
