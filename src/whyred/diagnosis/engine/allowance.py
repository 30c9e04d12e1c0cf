"""Divide one diagnosis's time, and its risk of a false claim, among its searches."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from whyred.core.ids import Order
from whyred.core.search.odds import Risk
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.trial import Start

T = TypeVar("T")
RESERVE = 0.12  # Of the budget, kept for proving what a search finds at its very end
FOLLOW_UP = 0.15  # Of the budget, for each open-ended step after the cause is known
NOTHING_FOUND = 0.01  # It competes with the searches, so that a very unlikely one gets little time.
FORK_SECONDS = 0.02
MOST_TRIALS_IF_BROKEN = 25  # For a test that fails in the same way whatever we try


class Allowance:
    def __init__(self, executor: TrialExecutor, victim: str) -> None:
        self.executor, self.budget, self.victim = executor, executor.budget, victim
        self.risk = Risk()
        self._deadline: float | None = None
        self._earlier_trials = executor.trials - 1  # The case's plain run has already begun.

    @property
    def seconds_alone(self) -> float:
        return self.seconds_of((self.victim,))

    def seconds_of(self, order: Order) -> float:
        """Return the time that those tests should take, going by those that have been timed."""
        longest = self.executor.runner.limits.longest
        times = list(longest.values()) if order[1:] else []  # Trials may be adding to it.
        usual = sum(times) / len(times) if times else 0.0
        return sum(longest.get(test, usual) for test in order)

    def outlasts(self, order: Order, seconds: float) -> bool:
        """Check if just those of its tests that have been timed took nearly so long."""
        longest = self.executor.runner.limits.longest
        return sum(longest.get(test, 0.0) for test in order) > 0.9 * seconds

    def cost(self, start: Start) -> float:
        """Return the seconds that one trial of the victim alone should take."""
        start_up = {"collected": 0, "imported": 0.5, "fresh": 1}
        share = max(start_up[start], start_up[self.executor.runner.start])
        return self.seconds_alone + FORK_SECONDS + share * self.executor.collection_seconds

    @property
    def spendable(self) -> float:
        return self.budget.left - RESERVE * self.budget.seconds

    @property
    def is_short_of_time(self) -> bool:
        """Whether one more brief experiment could leave none for the verdict."""
        return self.spendable < 3 * self.seconds_alone

    @property
    def spare_trials(self) -> int:
        """How many more trials a test that has only ever failed in one way may take."""
        return max(MOST_TRIALS_IF_BROKEN - (self.executor.trials - self._earlier_trials), 0)

    @contextmanager
    def turn(self, likelihood: float, all_waiting: float) -> Iterator[None]:
        """Give one search its part of the time. What it leaves goes to the later ones."""
        share = likelihood / (all_waiting + NOTHING_FOUND)
        self._deadline = self.budget.clock() + share * self.spendable
        try:
            yield
        finally:
            self._deadline = None

    @property
    def seconds_in_turn(self) -> float:
        if self._deadline is None:
            return min(FOLLOW_UP * self.budget.seconds, self.spendable)
        return self._deadline - self.budget.clock()

    def trials_in_turn(self, start: Start) -> int:
        """Return about how many more trials of the victim alone fit in this turn."""
        return max(int(self.executor.width * self.seconds_in_turn / self.cost(start)), 0)

    def in_time(self, things: Iterable[T], at_least: int = 1) -> Iterator[T]:
        """Yield the first few things, and then more until the turn is over."""
        deadline = self.budget.clock() + self.seconds_in_turn
        for index, thing in enumerate(things):
            if index >= at_least and self.budget.clock() > deadline:
                return
            yield thing
