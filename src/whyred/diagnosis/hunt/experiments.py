"""Plan the trials with which a hunt tries to make tests fail."""

import os
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from whyred.core.ids import Order, file_of, files_of
from whyred.core.search.turns import round_robin
from whyred.diagnosis.engine.cause import Dimension, ValueRequest
from whyred.diagnosis.hunt.model import Angle, Coverage
from whyred.diagnosis.hunt.observations import Observations
from whyred.diagnosis.hunt.pairs import PairRanking, tuscan_row, tuscan_rows, varied_first
from whyred.diagnosis.registry import CAUSES
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.records import Footprint, Traits
from whyred.trials.model.trial import Start, Trial

LONGEST_TRIAL = 1 / 4  # Of the budget; a longer order runs in parts.
SLOW_SUITE, QUICK_SHARE = 3.0, 0.3  # Seconds, and the share of them for a first, quick order
BATCH = 0.5  # Seconds of other tests after one culprit
# For pairs: writers of one piece of state, culprits in all, and readers of one culprit
MOST_WRITERS, MOST_PAIRED, MOST_READERS = 4, 500, 24
SEEDS = 300  # They show a failure of one in a hundred, 19 times in 20.
SEEDS_OF_A_HUNT = 1000
USUAL = Conditions()


@dataclass
class Experiment:
    """Each step is one unit of coverage, and takes one trial or several."""

    name: str
    unit: str
    angle: Angle
    weight: float  # Its share of the time, beside the others
    planned: int
    steps: Iterator[list[Trial]]
    done: int = 0
    seconds: float = 0

    @property
    def coverage(self) -> Coverage:
        return Coverage(self.name, self.done, self.planned, self.unit)


class Planner:
    def __init__(
        self,
        executor: TrialExecutor,
        observations: Observations,
        traits: Mapping[str, Traits],
        seed: int,
        focus: Order | None,
    ) -> None:
        """With `focus`, only those tests are tried as victims and as culprits."""
        self.executor, self.observations, self.traits, self.seed = (
            executor,
            observations,
            traits,
            seed,
        )
        self.everything = tuple(dict.fromkeys(executor.suite.tests))
        self.is_focused, self.tests = focus is not None, focus or self.everything
        self.focus, self.pairs = set(self.tests), PairRanking(traits)
        known = sorted(observations.seconds.values()) or [0.0]
        self.usual = known[len(known) // 2]

    def experiments(self) -> list[Experiment]:
        found = [*self._of_orders(), *self._of_pairs(), *self._of_conditions()]
        return [experiment for experiment in found if experiment.planned]

    def seconds(self, order: Iterable[str]) -> float:
        return sum(self.observations.seconds.get(test, self.usual) for test in order)

    def _of_orders(self) -> Iterator[Experiment]:
        failing = varied_first(
            test for test in self.observations.failed_when_traced if test in self.focus
        )
        steps: Iterator[list[Trial]] = (self._with_own_file((test,)) for test in failing)
        yield Experiment("failing tests alone", "tests", "order", 4, len(failing), steps)

        for name, order, weight in (
            ("the default order", self.everything, 6),
            ("the reverse order", self.everything[::-1] if self.everything[1:] else (), 8),
        ):
            done = order in self.observations.finished_orders
            orders = self._quick_first(order) if order and not done else []
            steps = self._runs(orders)
            yield Experiment(name, "orders", "order", weight, len(orders) + done, steps, int(done))

        doubled = tuple(test for test in self.tests for _ in range(2))
        twice = list(self._runs(self._quick_first(doubled)))
        if hasattr(os, "fork"):
            twice.append(self._parts(self.tests, Conditions(after_itself=True)))
        yield Experiment("each test twice", "orders", "repeat", 4, len(twice), iter(twice))

        alone = [test for test in self.pairs.dependents(self.everything) if test in self.focus]
        # One that changes state runs again, since other tests may have hidden that failure above.
        steps = self._runs((test,) * (1 + bool(self.pairs.changes.get(test))) for test in alone)
        yield Experiment("each test alone", "tests", "order", 4, len(alone), steps)

        by_file = defaultdict(list)
        for test in self.tests if self.executor.suite.files[1:] else ():
            by_file[file_of(test)].append(test)
        steps = (self._with_own_file(tuple(tests)) for tests in by_file.values())
        yield Experiment("each file alone", "files", "order", 0.5, len(by_file), steps)

    def _of_pairs(self) -> Iterator[Experiment]:
        pairs, focus = self.pairs, self.focus
        culprits = sorted(pairs.culprits(), key=lambda test: self.seconds([test]) > BATCH)
        steps = self._runs(map(self._batch, culprits))
        name = "after each test that changes state"
        yield Experiment(name, "tests", "order", 3, len(culprits), steps)
        readers = (
            [(c, r) for r in pairs.readers(c) if focus & {c, r}][:MOST_READERS]
            for c in pairs.culprits(MOST_WRITERS)[:MOST_PAIRED]
        )
        likely = sorted(round_robin(readers), key=lambda pair: self.seconds(pair) > BATCH)
        yield Experiment("likely pairs", "pairs", "order", 2, len(likely), self._runs(likely))
        if self.is_focused:
            yield from self._around_the_changed()
            return
        shuffled = tuple(random.Random(self.seed).sample(self.tests, len(self.tests)))
        rows = tuscan_rows(shuffled)
        steps = self._runs(tuscan_row(shuffled, number) for number in _spread(rows))
        yield Experiment("orders that cover all pairs", "orders", "order", 1.5, rows, steps)

    def _around_the_changed(self) -> Iterator[Experiment]:
        others = tuple(test for test in self.everything if test not in self.focus)
        ways = others, others[::-1]
        orders = chain(
            [(*others, *self.tests), (*ways[1], *self.tests[::-1])],
            ((test, *way) for way in ways for test in varied_first(self.tests)),
        )
        name, planned = "changed tests first and last", 2 + 2 * len(self.tests)
        yield Experiment(name, "orders", "order", 4, planned, self._runs(orders))
        everyone = varied_first(self.everything)
        pairs = (p for o in everyone for t in self.tests if o != t for p in ((o, t), (t, o)))
        planned = 2 * len(self.tests) * (len(everyone) - 1)
        yield Experiment(
            "all pairs with a changed test", "pairs", "order", 1.5, planned, self._runs(pairs)
        )

    def _of_conditions(self) -> Iterator[Experiment]:
        first = self.seed * SEEDS_OF_A_HUNT + 1
        footprints = [each.footprint for each in self.traits.values()]
        request = ValueRequest(self.executor, footprints, range(first, first + SEEDS))
        for cause in CAUSES:
            for dimension in cause.dimensions:
                yield from self._sweep(cause.name, dimension, dimension.values(request))

    def _sweep(
        self, cause: str, dimension: Dimension, values: list[Conditions]
    ) -> Iterator[Experiment]:
        is_hunted = dimension.is_hunted or dimension.is_used
        traced = (self.traits.get(test) for test in self.tests)
        users = [
            test
            for test, traits in zip(self.tests, traced, strict=True)
            if is_hunted(traits.footprint if traits else Footprint())
        ]

        def unexplained() -> Order:
            return tuple(test for test in users if not self.observations.is_explained(test, cause))

        name, weight, planned = dimension.label, dimension.weight, len(values) if users else 0
        if dimension.may_set_late and self.executor.forks_after_collection:
            runs = (self._parts(unexplained(), value) for value in values)
            glances = ([replace(trial, glance=True) for trial in trials] for trials in runs)
            yield Experiment(name, "values", cause, 2 * weight, planned, glances)
            name, weight = f"{name}, set before imports", weight / 4
        steps = (self._parts(unexplained(), value, dimension.start) for value in values)
        yield Experiment(name, "values", cause, weight, planned, steps)
        few = values[: dimension.on_all_tests] if len(users) < len(self.tests) else []
        steps = (self._parts(self.tests, value, dimension.start) for value in few)
        yield Experiment(f"{dimension.label}, on all tests", "values", cause, 0.2, len(few), steps)

    def _quick_first(self, order: Order) -> list[Order]:
        """A few tests mostly take nearly all the time, so go through the others before."""
        total, quick = self.seconds(order), set[str]()
        left = total * QUICK_SHARE
        for test in sorted(order, key=lambda test: self.seconds([test])):
            if (left := left - self.seconds([test])) > 0:
                quick.add(test)
        is_worth_it = total > SLOW_SUITE and 2 * len(quick) > len({*order})
        return [tuple(test for test in order if test in quick), order] if is_worth_it else [order]

    def _batch(self, culprit: str) -> Order:
        """Follow the culprit with likely victims. Those that may undo its change come last."""
        focus = self.everything if culprit in self.focus else self.tests
        among = {*focus} - {culprit}
        ranked = [
            t for t in dict.fromkeys((*self.pairs.readers(culprit), *focus[::-1])) if t in among
        ]
        order, left = [], BATCH
        for test in sorted(ranked, key=lambda test: self.pairs.may_undo(test, culprit)):
            if (seconds := self.seconds([test])) <= left:
                order.append(test)
                left -= seconds
        return (culprit, *order)

    def _runs(self, orders: Iterable[Order]) -> Iterator[list[Trial]]:
        return map(self._parts, orders)

    def _with_own_file(self, order: Order) -> list[Trial]:
        return self._parts(order, Conditions(files=files_of(order)))

    def _parts(
        self,
        order: Order,
        conditions: Conditions = USUAL,
        start: Start = "collected",
    ) -> list[Trial]:
        """A test that has crashed or hung would cut many orders short, so it only runs alone."""
        spared = self.observations.fatal if len({*order}) > 1 else ()
        parts: list[list[str]] = [[]]
        left = longest = LONGEST_TRIAL * self.executor.setup.budget
        for test in (
            test for test in self.executor.suite.sorted_by_stage(order) if test not in spared
        ):
            if left < 0 and test != parts[-1][-1]:
                parts.append([])
                left = longest
            parts[-1].append(test)
            left -= self.seconds([test])
        trials = []
        for part in map(tuple, filter(None, parts)):
            # A new collection costs less with only the files that it needs.
            narrows = start == "imported" and len(part) < len(self.everything)
            its = replace(conditions, files=files_of(part)) if narrows else conditions
            trials.append(Trial(part, its, start, reports_all=True))
        return trials


def _spread(count: int) -> list[int]:
    """Neighbouring rows of the square are alike in what comes early, so take distant ones first."""
    return sorted(range(count), key=lambda number: f"{number:032b}"[::-1])
