"""Reduce an order that reproduces something to one from which nothing can be taken."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")
Order = tuple[T, ...]  # Of tests, or of anything else that can be left out

# Returns the first of the candidates that reproduces, if any. It may try several at once.
First = Callable[[Iterable[Order[T]]], Order[T] | None]


def split(order: Order[T], parts: int) -> list[Order[T]]:
    cuts = [len(order) * index // parts for index in range(parts + 1)]
    return [order[start:end] for start, end in pairwise(cuts) if start < end]


def shrink(order: Order[T], first: First[T]) -> Order[T]:
    """Delta debugging. It only ever moves to an order that was seen to reproduce.

    Later tests are preferred, since what an earlier one did may have been cleaned up since.
    """
    parts = 2
    while len(order) > 1:
        if smaller := first(_complements(split(order, parts))):
            order, parts = smaller, max(parts - 1, 2)
        elif parts < len(order):
            parts = min(2 * parts, len(order))
        else:  # With a cleaner among them, one test can do alone what no larger part does.
            singles = [(test,) for test in reversed(order)] if len(order) > 2 else []
            return first(singles) or order
    return order


def isolate(cleared: Order[T], suspects: Order[T], first: First[T]) -> Order[T]:
    """Shrink `cleared + suspects`, given that `cleared` does not reproduce by itself."""
    if not cleared or first([suspects]):
        return shrink(suspects, first)
    last = shrink(suspects, _framed(first, cleared, ()))
    return shrink(shrink(cleared, _framed(first, (), last)) + last, first)


def _complements(parts: list[Order[T]]) -> Iterable[Order[T]]:
    for left_out in range(len(parts)):
        yield tuple(test for index, part in enumerate(parts) if index != left_out for test in part)


def _framed(first: First[T], before: Order[T], after: Order[T]) -> First[T]:
    def ask(candidates: Iterable[Order[T]]) -> Order[T] | None:
        found = first(before + candidate + after for candidate in candidates)
        return found and found[len(before) : len(found) - len(after)]

    return ask
