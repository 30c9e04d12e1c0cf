"""Find one value of a factor with which the victim always fails, and one with which it passes."""

from collections.abc import Callable, Generator, Hashable, Iterable
from contextlib import closing
from itertools import islice
from math import ceil, log2
from typing import TypeVar

from whyred.core.search.odds import Risk
from whyred.core.search.turns import in_turns

V = TypeVar("V", bound=Hashable)

# Yields each value with whether the victim failed, or None if it did something else.
# It may run several at once, and closing it cancels those.
Runs = Callable[[Iterable[V]], Generator[tuple[V, bool | None], None, None]]

FEWEST_REPEATS, MOST_CHECKS = 7, 2


class Unsteady(Exception):
    """The outcome changes while the factor stays the same."""


def repeats(risk: Risk) -> int:
    """Return how often each side must repeat itself. Chance does so at most 1 time in 4 a pair."""
    return max(FEWEST_REPEATS, ceil(-log2(risk.level) / 2))


def find_flip(
    values: Iterable[V], runs: Runs[V], risk: Risk, passing: V | None = None
) -> tuple[V, V] | None:
    """Return a failing and a passing value, each shown to repeat itself. Raises Unsteady.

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
        unsteady = _unsteady_side(found[True], found[False], runs, repeats(risk))
        risk.record(unsteady is None)
        if unsteady is None:
            return found[True], found[False]
        if found.pop(unsteady) is passing:
            break
    raise Unsteady


def _unsteady_side(failing: V, passing: V, runs: Runs[V], times: int) -> bool | None:
    """Return True if the failing value does not repeat itself, and False for the passing one."""
    with closing(runs(list(islice(in_turns(failing, passing), 2 * times)))) as results:
        return next((v == failing for v, failed in results if failed != (v == failing)), None)
