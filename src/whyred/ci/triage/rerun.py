"""Settle an unknown failure by experiment: the test alone, with the change and without it."""

import re
from collections.abc import Callable
from contextlib import chdir, suppress

from msgspec.structs import replace

from whyred.ci.triage.model import Rerun, RerunResults, Reruns, Triage
from whyred.ci.triage.sides import Side, with_run
from whyred.core import git
from whyred.core.errors import RESET_HINT, ConnectionRefused, OutOfBudget, UsageError
from whyred.core.projects import projects_with
from whyred.core.search import odds
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.code import Unavailable
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial
from whyred.trials.runners.python.runner import PythonRunner

FEWEST_RUNS, MOST_RUNS = 5, 20  # On each side
FRESH_RUNS = 2  # On each side, before any fork
# Files that tests read from the checkout. Other changes may be installed, and affect both sides.
IN_CHECKOUT = re.compile(r"\.(pyi?|md|rst|txt|json|csv|html|sql)$|(^|/)(tests?|testing|docs?)/")
INSTALLED = re.compile(
    r"(^|/)(setup|noxfile)\.py$|requirements|constraints|CMakeLists|package(-lock)?\.json$"
    r"|\.(lock|c|cc|cpp|cu|h|hpp|pyx|pxd|rs|f90)$"
)


def rerun_unknown(setup: Setup, done: Triage, progress: Callable[[str], None]) -> Reruns:
    unknown = (each.test for each in done.failures if each.ruling.kind == "unknown")
    # A test of another project keeps its advice, which is to rerun it there.
    own = (t for t in unknown if t and projects_with(t, setup.project) in ([], [setup.project]))
    tests = list(dict.fromkeys(own))
    if not (tests and done.base):
        return Reruns({})
    head = done.commit if done.commit == git.without_edits(done.commit) else None
    if missing := [c for c in (head, done.base) if c and not git.resolved(setup.project, c)]:
        raise UsageError(f"this clone lacks {missing[0]}", "fetch it, or leave out --rerun")
    # From a folder inside the project, pytest would not take the whole suite.
    with chdir(setup.project), TrialExecutor(setup, progress) as executor:
        found = _Comparison(executor, head, done.base).rerun(tests)
    return Reruns(found, tuple(executor.notes))


class _Comparison:
    def __init__(self, executor: TrialExecutor, head: str | None, base: str) -> None:
        self.executor, runner = executor, executor.runner
        assert isinstance(runner, PythonRunner)
        self.sides = Side(runner, head, "in a clean checkout"), Side(runner, base, "at the base")
        compared = ("diff-tree", "-r", base, head) if head else ("diff-index", base)
        counts = git.paths(runner.copies.checkout.top, *compared, "--numstat", "--")
        self.changed = [each.split("\t", 2)[2] for each in counts]
        runner.copies.find_installed_files(self.changed)

    def rerun(self, tests: list[str]) -> dict[str, Rerun]:
        found, budget = {}, self.executor.budget
        for left, test in zip(range(len(tests), 0, -1), tests, strict=True):
            self.executor.progress(f"rerunning {test}")
            try:
                with budget.limited_to(budget.left / left):
                    found[test] = self._compare(test)
            except ConnectionRefused as server:
                why = f"another checkout may not reach {server}; to allow it, {RESET_HINT}"
                found[test] = Rerun(obstacle=why)
            except Unavailable as obstacle:
                found[test] = Rerun(obstacle=str(obstacle))
        failing = [t for t, r in found.items() if r.without.failures]
        if failing and (path := next(filter(self._is_on_both_sides, self.changed), "")):
            return {test: replace(rerun, on_both_sides=path) for test, rerun in found.items()}
        if failing := [test for test in failing if not found[test].without.passes]:
            self.executor.progress("running the base's suite")
            with suppress(OutOfBudget, ConnectionRefused, Unavailable, UsageError):
                outcome = self.executor.run(self.sides[1].whole_suite(failing))
                for test in failing:
                    in_suite = with_run(RerunResults(), test, outcome)
                    found[test] = replace(found[test], in_suite=in_suite)
        return found

    def _compare(self, test: str) -> Rerun:
        if ".py::" not in test:
            raise Unavailable("only pytest's tests can be")
        results = [RerunResults(), RerunResults()]
        with suppress(OutOfBudget):
            if not (ours := self.sides[0].alone(test)):
                raise self.sides[0].obstacle()
            theirs = self.sides[1].alone(test)
            results[1] = RerunResults(is_absent=not theirs)
            while not _is_enough(*results):
                # Forks share their seeds, so they would hide that a test depends on those.
                may_fork, seed = _is_steady(*results), 2 * results[0].runs + 1
                pair = enumerate(filter(None, (ours, theirs)), seed)
                trials = [trial if may_fork else self._seeded(trial, n) for n, trial in pair]
                for n, (_, outcome) in enumerate(self.executor.race(trials)):
                    before, results[n] = results[n], with_run(results[n], test, outcome)
                    if results[n] == before:
                        raise self.sides[n].obstacle(outcome.reason or outcome.ending)
        if results[0].runs < 2:
            raise Unavailable("the budget ran out")
        return Rerun(results[0], results[1])

    def _seeded(self, trial: Trial, seed: int) -> Trial:
        """Start a fresh process, with other seeds where a plain run would draw its own."""
        conditions = trial.conditions
        if self.executor.varies_hash_seed:
            conditions = replace(conditions, hash_seed=str(seed))
        if "--randomly-seed=1" in self.executor.configuration.flags:  # Our default for the plugin
            conditions = replace(conditions, randomly_seed=seed)
        return replace(trial, conditions=conditions, start="fresh")

    def _is_on_both_sides(self, path: str) -> bool:
        """Copies keep today's version of a file in Git LFS."""
        ours, theirs = (side.checkout.read(side.code, path) for side in self.sides)
        return bool(INSTALLED.search(path)) or not IN_CHECKOUT.search(path) or ours == theirs


def _is_steady(ours: RerunResults, theirs: RerunResults) -> bool:
    """Check that the test has always failed with the change, and not flipped without it."""
    return ours.runs >= FRESH_RUNS and not (ours.passes or (theirs.passes and theirs.failures))


def _is_enough(ours: RerunResults, theirs: RerunResults) -> bool:
    if ours.runs < FEWEST_RUNS:
        return False
    tallies = (odds.Tally(len(side.failures), side.runs) for side in (theirs, ours))
    is_settled = not (ours.passes or theirs.passes) or theirs.is_absent
    return is_settled or ours.runs >= MOST_RUNS or odds.differs(*tallies) is not None
