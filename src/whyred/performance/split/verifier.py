"""Run a test as it is and as patched, and accept the patch only if nothing is lost."""

from contextlib import closing

from msgspec.structs import replace

from whyred.core.code.patching import make_fix
from whyred.core.ids import Order, function_of
from whyred.performance.profile.projection import NOTABLE_GROWTH
from whyred.performance.split.subject import Subject
from whyred.performance.split.watching import WatchedLoop, failed_in, skipped_in
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.splits import Body, Figures, Offer, Refused, WatchedIteration
from whyred.trials.model.trial import Outcome, Trial
from whyred.trials.runners.python import commands

MANY_MODULES = 50  # torch's first `assert_close` imports SymPy, which takes a second.


def measuring_trial(executor: TrialExecutor, order: Order) -> Trial:
    """Build a trial that times the tests under plain pytest, selected by id.

    Its hash seed differs from the collection's, which exposes ids that depend on the seed.
    """
    arguments = tuple(commands.argument(test, executor.configuration) for test in order)
    conditions = Conditions(hash_seed=str(int(executor.hash_seed) % 1000 + 1))
    return Trial(order, conditions, "fresh", plain=arguments, proof=True, record="costs")


class SplitVerifier:
    """Runs a split test's cases alone and together, and raises Refused if anything is lost."""

    def __init__(self, subject: Subject, iterations: WatchedLoop, before: Outcome) -> None:
        self.subject, self.executor = subject, subject.executor
        self.iterations, self.before = iterations, before
        self.site, self.line = iterations.site, iterations.site.line
        self.others = {function_of(t) for t in self.executor.suite.tests if t not in subject.tests}
        helper = self.site.function.name
        self.neighbours = subject.callers_of(helper) if self.site.is_in_helper else ()

    def offer(self, patched: bytes, body: Body) -> Offer:
        executor, subject = self.executor, self.subject
        cases = self._collect(patched)
        together = executor.submit(measuring_trial(executor, cases))
        skipped = self._run_alone(cases, body)
        executor.progress("running the cases together")
        after = together.outcome()
        if after.status == "not-run" and not after.blocker:
            message = f"Split, its cases cannot be selected by id in a new process: {after.reason}."
            raise Refused("unsupported", self.line, message)
        if failed := failed_in(cases, after):
            message = f"Split, {_name(failed[0])} passes alone, but fails after the other cases."
            raise Refused("fails-split", self.line, message)
        self._check_neighbours()
        old, new = _figures(self.before), _figures(after)
        grows = old.peak - old.start >= NOTABLE_GROWTH
        return Offer(
            subject.line(self.line, self.site.header),
            cases,
            skipped,
            self.neighbours,
            old,
            new,
            grows,
            grows and old.peak - new.peak >= (old.peak - old.start) / 2,
            make_fix(
                executor.configuration.root,
                {subject.path: subject.original},
                {subject.path: patched},
                verified=True,
            ),
            (),
        )

    def _collect(self, patched: bytes) -> Order:
        self.executor.progress("collecting the split test")
        imported = tuple(name for each in self.iterations.watched for name in each.imported)
        preload = imported if len(imported) >= MANY_MODULES else ()
        self.executor.use_patch(((self.subject.path, patched),), preload)
        suite = self.executor.collect_again()
        for _, error in suite.errors:
            why = error.strip().rpartition("\n")[2].removeprefix("E").strip()
            raise Refused("fails-split", self.line, f"Split, it cannot be collected: {why}")
        cases = tuple(test for test in suite.tests if function_of(test) not in self.others)
        old = self.subject.tests
        expected = len(old) * max(len(each.turns) for each in self.iterations.watched)
        others = len(self.executor.suite.tests) - len(old)
        if len(cases) != expected or len(suite.tests) != others + expected:
            message = (
                f"Split, it gives {len(cases):,} tests, where the loop has {expected:,} cases."
            )
            raise Refused("differs", self.line, message)
        return cases

    def _run_alone(self, cases: Order, body: Body) -> int:
        """Run each case alone, compare it with its iteration, and return how many were skipped."""
        turns: list[WatchedIteration] = []
        skipped = 0
        with closing(
            self.executor.race(Trial((c,), proof=True, body=body) for c in cases)
        ) as results:
            for number, (trial, outcome) in enumerate(results, 1):
                self.executor.progress(f"running each case alone: {number:,} of {len(cases):,}")
                if failed_in(trial.order, outcome):
                    raise self._fails_alone(trial.order[0], outcome, body)
                skipped += outcome.status == "skipped"
                turns += [turn for each in outcome.watched for turn in each.turns]
        self.iterations.compare(turns)
        old = self.subject.tests
        expected = len(skipped_in(old, self.before)) * len(cases) // len(old)
        # A subtest that skips itself leaves its test passing.
        if skipped < expected or (skipped > expected and not self.site.subtest):
            message = f"Split, {skipped:,} cases are skipped or expected to fail, not {expected:,}."
            raise Refused("differs", self.line, message)
        return skipped

    def _fails_alone(self, case: str, outcome: Outcome, body: Body) -> Refused:
        failure, line = outcome.failure, self.line
        frames = failure.frames if failure else ()
        for number in (
            n for path, n in frames if path == body.path and body.first <= n <= body.last
        ):
            line = min(self.iterations.body.first + number - body.first, self.iterations.body.last)
        how = (
            f"{failure.exception or failure.ending}: {failure.message}"
            if failure
            else outcome.reason
        )
        how = how.partition("\n")[0][:200].rstrip(": ")
        message = f"{_name(case)} fails as a test of its own. {how}"
        return Refused("fails-split", line, message)

    def _check_neighbours(self) -> None:
        if not self.neighbours:
            return
        self.executor.progress("running the helper's other callers")
        trial = Trial(self.neighbours, proof=True)
        if failed := failed_in(self.neighbours, self.executor.run(trial)):
            unsplit = replace(trial, patch=((self.subject.path, self.subject.original),))
            if new := set(failed) - set(failed_in(self.neighbours, self.executor.run(unsplit))):
                message = f"The patch would break {min(new)}, which also calls the helper."
                raise Refused("fails-split", self.line, message)


def _figures(outcome: Outcome) -> Figures:
    costs = [cost for cost in outcome.costs if not cost.scope]
    seconds = [cost.seconds for cost in costs]
    return Figures(max(seconds), sum(seconds), costs[0].start, max(cost.peak for cost in costs))


def _name(test: str) -> str:
    return test.partition("::")[2]
