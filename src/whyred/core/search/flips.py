"""Find one value of a factor with which the victim always fails, and one with which it passes."""

from collections.abc import Callable, Generator, Hashable, Iterable
from contextlib import closing
from itertools import islice
from typing import TypeVar

from whyred.core.search.turns import in_turns

V = TypeVar("V", bound=Hashable)

# Yields each value with whether the victim failed, or None if it did something else.
# It may run several at once, and closing it cancels those.
Runs = Callable[[Iterable[V]], Generator[tuple[V, bool | None], None, None]]

# Chance passes one check at most 1 time in 2 ** 14, so 16 checks keep below 1 in 1,000.
REPEATS, MOST_CHECKS = 7, 2


class Unsteady(Exception):
    """The outcome changes while the factor stays the same."""


def find_flip(values: Iterable[V], runs: Runs[V], passing: V | None = None) -> tuple[V, V] | None:
    """The failing value and the passing one, each shown anew. Raises Unsteady.

    With `passing`, no other value may take its part.
    """
    source = iter(values)
    pending: list[V] = []  # Started early, and cancelled for a check
    found: dict[bool | None, V] = {} if passing is None else {False: passing}

    def untried() -> Iterable[V]:
        yield from list(pending)
        for value in source:
            pending.append(value)
            yield value

    for _ in range(MOST_CHECKS):
        with closing(runs(untried())) as results:
            for value, failed in results:
                pending.remove(value)
                found.setdefault(failed, value)
                if True in found and False in found:
                    break
            else:
                return None
        if (fickle := _fickle(found[True], found[False], runs)) is None:
            return found[True], found[False]
        if found.pop(fickle) is passing:
            break
    raise Unsteady


def _fickle(failing: V, passing: V, runs: Runs[V]) -> bool | None:
    """Which side, if any, does not repeat itself. The passing side runs last."""
    with closing(runs(list(islice(in_turns(failing, passing), 2 * REPEATS)))) as results:
        return next((v == failing for v, failed in results if failed != (v == failing)), None)
