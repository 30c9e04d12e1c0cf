"""Run a suite once, and measure each test and fixture."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.ids import file_of, function_of
from whyred.performance.loops import finding
from whyred.performance.profile.projection import MANY_CASES
from whyred.performance.profile.single import read_module
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.conditions import Line
from whyred.trials.model.costs import Cost, HiddenCases, SuiteProfile
from whyred.trials.model.trial import Outcome, Trial

RESERVE = 0.5  # Seconds held back, so that the run can end by itself and report


class SuiteProfiler:
    def __init__(self, executor: TrialExecutor) -> None:
        self.executor = executor
        self.costs: list[Cost] = []
        self.hidden: list[HiddenCases] = []
        self.cut_short: dict[str, str] = {}
        self.failed = 0
        self.left = executor.suite.tests

    def run(self) -> None:
        """Measure every test. After a crash or a hang, a new process resumes at the next test."""
        executor = self.executor
        if not self.left:
            raise UsageError("pytest collected no tests", "put pytest's arguments after --")
        while self.left and executor.budget.left > RESERVE:
            executor.progress(f"measuring {len(self.left):,} tests")
            seconds = executor.budget.left - RESERVE
            pending = executor.submit(
                Trial(self.left, proof=True, record="costs", stop_after=seconds)
            )
            try:
                self.hidden = self.hidden or list(self._hidden_cases())  # While the trial runs
                pending.outcome()
            except KeyboardInterrupt:
                self._record(pending.outcome_so_far())
                raise
            if not self._record(pending.outcome()):
                break

    @property
    def result(self) -> SuiteProfile:
        tests = tuple(cost for cost in self.costs if not cost.scope)
        seconds = {cost.name: cost.seconds for cost in tests}
        hidden = sorted(self.hidden, key=lambda each: -seconds.get(each.test, float("inf")))
        fixtures = _sum_by_fixture([cost for cost in self.costs if cost.scope])
        return SuiteProfile(
            tests, fixtures, tuple(hidden), self.cut_short, self.failed, len(self.left)
        )

    def _record(self, outcome: Outcome) -> bool:
        """Record the outcome's costs, and return whether a test cut the run short."""
        self.costs += outcome.costs
        self.failed += len(outcome.also_failed) + (outcome.status == "failed")
        done = sum(not cost.scope for cost in outcome.costs)
        self.left = self.left[done:]
        if not (self.left and (failure := outcome.blocked_by or outcome.failure)):
            return False
        test, self.left = self.left[0], self.left[1:]
        self.cut_short[test] = failure.message if failure.symptom == "hang" else failure.ending
        self.costs.append(Cost(test, outcome.seconds, outcome.start, outcome.peak, 0))
        return True

    def _hidden_cases(self) -> Iterator[HiddenCases]:
        read = cache(lambda file: read_module(self.executor, file))
        for test in {function_of(test): test for test in reversed(self.left)}.values():
            if not (found := read(file_of(test))):
                continue
            nests = finding.nests(found[1].of_test(test))
            nest = max(nests, key=lambda each: each.cases or 0, default=None)
            if nest and (cases := nest.cases or 0) >= MANY_CASES:
                yield HiddenCases(test, Line(file_of(test), nest.line, nest.header), cases)


def _sum_by_fixture(costs: list[Cost]) -> tuple[Cost, ...]:
    """Sum each fixture's set-ups and teardowns, keeping the peak of the one that rose most."""
    groups = defaultdict(list)
    for cost in costs:
        groups[cost.name, cost.scope].append(cost)
    return tuple(
        replace(
            max(group, key=lambda cost: cost.rise),
            seconds=sum(cost.seconds for cost in group),
            kept=sum(cost.kept for cost in group),
            uses=sum(cost.uses for cost in group),
        )
        for group in groups.values()
    )
