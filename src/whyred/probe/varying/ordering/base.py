"""Note which lines ask for something unordered, and say which order each of them gets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from sys import _getframe
from types import FrameType
from typing import Any

from ...instrument import Instrument
from ...own_code import OwnCode, caller

MOST_ASKS = 500
# What these do for themselves is left alone, unless they do it through the user's code.
MACHINERY = ("importlib._bootstrap", "_frozen_importlib", "pluggy.", "_whyred_probe")
Place = tuple[str, int]  # The path is empty in a thread or greenlet that runs none of their code.


class Ordering(Instrument):
    """Carries out a `whyred.trials.model.conditions.Ordering`."""

    def __init__(
        self, spec: dict[str, Any], own: OwnCode, send: Callable[[str, Any], None]
    ) -> None:
        self.own, self.send = own, send
        self.number: int = spec["number"]
        self.exceptions: dict[object, int] = {tuple(a): n for a, n in spec.get("exceptions", ())}
        self.asks: dict[tuple[str, int, str], None] = {}
        self.counts: dict[Any, int] = {}  # Numbering that starts anew with each test
        self.is_testing = False
        self.install()

    def install(self) -> None:
        raise NotImplementedError

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        self.counts, self.is_testing = {}, True  # So a test gets the same orders when it is alone.
        yield

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        with self.around_earlier(test):
            yield
        self.send("asks", list(self.asks)[-MOST_ASKS:])

    def asker(self) -> Place | None:
        """Return the user's line that led to the caller, or None if pytest or an import did."""
        frame: FrameType | None = _getframe(2)
        while frame:
            if path := self.own.path(frame):
                return path, frame.f_lineno or 0
            module = str(frame.f_globals.get("__name__"))
            if module.startswith(MACHINERY) and not module.startswith(str(__package__)):
                return None
            frame = caller(frame)
        return "", 0

    def number_for(self, place: Place, query: str = "") -> int:
        self.asks[ask := (*place, query)] = None
        return self.exceptions.get(ask, self.number)
