"""The sequence in which the two sides of a comparison run."""

from collections.abc import Iterator
from itertools import count
from typing import TypeVar

T = TypeVar("T")


def in_turns(red: T, green: T) -> Iterator[T]:
    """Pairs of both without end, so that whatever drifts over time falls on both sides alike.

    Which one leads follows the Thue-Morse sequence. It has no period, whereas strict alternation
    would blame the red side for a failure that comes on every second run.
    """
    for pair in count():
        yield from (green, red) if pair.bit_count() % 2 else (red, green)
