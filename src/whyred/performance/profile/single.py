"""Find why one test is slow or takes much memory, and whether splitting its loop would help."""

import ast
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from whyred.core.ids import file_of
from whyred.performance.loops import finding
from whyred.performance.loops.scopes import Scope
from whyred.performance.profile import projection
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.conditions import Conditions, Line
from whyred.trials.model.costs import Growth, Loop, Slices, TestCosts, Whole
from whyred.trials.model.trial import Outcome, Trial

MEASURING, EACH_EXPERIMENT = 0.55, 0.25  # Shares of the remaining time
FEWEST_ITERATIONS, VISIBLE_GROWTH = 48, 48 << 20  # What an experiment aims to cover
MOST_RUNS, FEWEST_RUNS = 24, 4


def read_module(executor: TrialExecutor, file: str) -> tuple[bytes, Scope] | None:
    try:
        source = Path(executor.configuration.root, file).read_bytes()
        return source, Scope(ast.parse(source))
    except (OSError, SyntaxError, ValueError, RecursionError):  # A doctest, or newer syntax
        return None


class TestProfiler:
    """Profiles one test. Each experiment updates `result`, so an interrupt loses little."""

    __test__ = False  # Keeps pytest from collecting it.

    def __init__(self, executor: TrialExecutor, test: str) -> None:
        self.executor, self.test, self.file = executor, test, file_of(test)
        self.result: TestCosts | None = None
        self.reason = ""  # Why the test did not run
        self.source, module = read_module(executor, self.file) or (b"", None)
        self.nests = finding.nests(module.of_test(test)) if module else []

    def run(self) -> None:
        self.executor.progress("measuring")
        pending = self.executor.submit(self._trial(MEASURING))
        try:
            pending.outcome()
        finally:
            outcome = pending.outcome_so_far()
            self.reason = outcome.reason
            if outcome.seconds:
                self._update(self._measured(outcome))
        if outcome.refused and self.nests:  # The patch that marks its loops was refused.
            self.nests, self.result = [], None
            return self.run()
        if not self.result:
            return
        loop, measured = self.result.loop, self.result.measured
        if loop and loop.seen >= FEWEST_RUNS:
            size = self._sample_size(loop)
            if projection.grows(loop):
                self._update(
                    replace(self.result, growth=self._growth(Slices(loop.line.number, size)))
                )
            self._update(replace(self.result, split=self._split(loop, size)))
        if not (loop and projection.grows(loop)) and (
            measured.peak - self.result.start >= projection.NOTABLE_GROWTH
            or self.result.ending == "out-of-memory"
        ):
            slices = Slices(loop.line.number, self._sample_size(loop)) if loop else None
            self._update(replace(self.result, growth=self._growth(slices, whole=True)))

    def _update(self, costs: TestCosts) -> None:
        self.result = projection.with_advice(costs)

    def _trial(self, share: float, **fields: object) -> Trial:
        patch = ((self.file, finding.marked(self.source, self.nests)),) if self.nests else ()
        trial = Trial(
            (self.test,),
            Conditions(files=(self.file,)),
            "fresh",
            proof=True,
            record="costs",
            stop_after=share * self.executor.budget.left,
            patch=patch,
        )
        return replace(trial, **fields)

    def _measured(self, outcome: Outcome) -> TestCosts:
        cost = next((cost for cost in outcome.costs if not cost.scope), None)
        failure = outcome.failure
        ending = outcome.ending if outcome.status != "not-run" else "stopped"
        ending = failure.symptom if failure and failure.symptom != "failure" else ending
        peak = max(outcome.peak, cost.peak if cost else 0, *(i.peak for i in outcome.iterations))
        measured = Whole(outcome.seconds, peak)
        start = cost.start if cost else outcome.start
        loop = self._main_loop(outcome, is_over=outcome.passed)
        projected = projection.extrapolate(measured, loop) if loop else None
        return TestCosts(
            self.test,
            ending,
            measured,
            start,
            projected,
            loop,
            limit=self.executor.setup.memory_limit,
        )

    def _main_loop(self, outcome: Outcome, *, is_over: bool) -> Loop | None:
        """Return the loop that takes the most time."""
        seconds = defaultdict[int, float](float)
        for iteration in outcome.iterations:
            seconds[iteration.loop] += iteration.seconds
        if not seconds:
            return None
        number = max(seconds, key=seconds.__getitem__)
        iterations = tuple(each for each in outcome.iterations if each.loop == number)
        seen = sum(each.count for each in iterations)
        nest = next(nest for nest in self.nests if nest.line == number)
        stated = iterations[-1].size or nest.cases
        total = seen if is_over else stated if stated and stated > seen else None
        line = Line(self.file, number, nest.header)
        return Loop(line, iterations, outcome.start, total, projection.slope(iterations))

    def _sample_size(self, loop: Loop) -> int:
        """Return enough iterations for growth to show, as far as time and memory allow."""
        each = sum(iteration.seconds for iteration in loop.iterations) / loop.seen
        wanted = max(
            FEWEST_ITERATIONS, VISIBLE_GROWTH / loop.slope if projection.grows(loop) else 0
        )
        in_time = EACH_EXPERIMENT / 2 * self.executor.budget.left / max(each, 1e-6)
        return max(int(min(wanted, in_time, loop.seen)), FEWEST_RUNS)

    def _growth(self, slices: Slices | None, *, whole: bool = False) -> Growth:
        self.executor.progress("finding what holds the memory")
        record = "growth" if whole else "loop growth"
        return self.executor.run(
            self._trial(2 * EACH_EXPERIMENT, record=record, slices=slices)
        ).growth

    def _split(self, loop: Loop, iterations: int) -> Whole | None:
        """Simulate a split: rerun the test in one process, each time with the next iterations."""
        assert self.result
        self.executor.progress("running its cases as separate tests")
        around = self.result.measured.seconds - sum(each.seconds for each in loop.iterations)
        affordable = int(EACH_EXPERIMENT * self.executor.budget.left / max(around, 1e-3))
        count = max(min(MOST_RUNS, iterations, affordable), FEWEST_RUNS)
        slices = Slices(loop.line.number, iterations // count)
        outcome = self.executor.run(self._trial(0.8, order=(self.test,) * count, slices=slices))
        runs = [cost for cost in outcome.costs if not cost.scope]
        if len(runs) < FEWEST_RUNS or not outcome.passed or outcome.also_failed:
            return None
        inside = sum(iteration.seconds for iteration in outcome.iterations)
        return projection.when_split(loop, runs, slices.size, inside)
