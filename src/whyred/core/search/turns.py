"""Sequences in which several things take turns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, zip_longest
from typing import TypeVar

T = TypeVar("T")


def in_turns(red: T, green: T) -> Iterator[T]:
    """Yield pairs of both without end, so that whatever drifts falls on both sides alike.

    Which one leads follows the Thue-Morse sequence. It has no period, whereas strict alternation
    would blame the red side for a failure that comes on every second run.
    """
    for pair in count():
        yield from (green, red) if pair.bit_count() % 2 else (red, green)


def round_robin(lists: Iterable[Sequence[T]]) -> Iterator[T]:
    """Yield the first item of each list, then the second of each, and so on."""
    return (item for item in chain.from_iterable(zip_longest(*lists)) if item is not None)
