"""How tests have fared on trunk's latest commits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.commit_results import CommitResults, has_finished, results_by_job
from whyred.ci.history.reading import Reader
from whyred.ci.history.schema import test_id
from whyred.core import git
from whyred.forge.bot.context import BotContext
from whyred.reports.contents import Run

MOST_COMMITS = 200


class Result(NamedTuple):
    """One test on one commit, in one family of jobs."""

    place: int  # Of the commit; 0 is trunk's tip.
    shown: list[CommitResults]  # Empty if those jobs ran tests, but not this one
    is_green: bool  # All of those jobs ran to their end, and no test failed.

    @property
    def is_red(self) -> bool:
        return any(not each.has_passed for each in self.shown)


class TrunkResults:
    def __init__(self, context: BotContext) -> None:
        self.context, tip = context, context.mirror.tip(context.forge.trunk) or ""
        self.commits = context.mirror.log("%H", "--first-parent", f"-{MOST_COMMITS}", tip)
        self.places = {commit: n for n, commit in enumerate(self.commits)}

    @contextmanager
    def _reading(self) -> Iterator[tuple[Reader, list[Run]]]:
        """Yield the runs that count, oldest commit first."""
        unstable = self.context.settings.triage.unstable_jobs
        with self.context.store.reading() as connection:
            runs = (reader := Reader(connection)).runs_on(self.commits)
            runs = [run for run in runs if not jobs.matches(run.job, unstable)]
            yield reader, sorted(runs, key=lambda run: -self.places[run.commit])

    def failing(self) -> list[str]:
        """Return the tests with a failure on the last commit that some job has run on."""
        with self._reading() as (reader, runs):
            newest = {run.job: run.commit for run in runs}
            latest = [run for run in runs if run.commit == newest[run.job]]
            return sorted(reader.failing_tests(latest).values())

    def of(self, tests: Iterable[str]) -> dict[str, dict[str, list[Result]]]:
        """Return the results by test and by family of jobs, newest first."""
        if not (names := {test_id(test): test for test in tests}):
            return {}
        with self._reading() as (reader, runs):
            records = reader.records(runs, names)
        groups = grouped(records, lambda r: (self.places[r.run.commit], jobs.family(r.run.job)))
        found = {test: defaultdict[str, list[Result]](list) for test in names.values()}
        for (place, family), some in sorted(groups.items()):
            is_whole = not jobs.missing_shards([record.run.job for record in some])
            is_green = is_whole and all(has_finished(r) and not r.has_failures for r in some)
            for test, by_family in found.items():
                shown = list(results_by_job(some, test).values())
                if shown or any(record.cases for record in some):
                    by_family[family].append(Result(place, shown, is_green))
        return {test: dict(by_family) for test, by_family in found.items()}

    def contains(self, commit: str, older: str) -> bool:
        return git.is_ancestor(self.context.mirror.path, older, commit)


def failures(by_family: dict[str, list[Result]]) -> list[CommitResults]:
    """Return a test's results that have a failed try, newest first."""
    results = sorted((r for some in by_family.values() for r in some), key=lambda r: r.place)
    return [each for result in results for each in result.shown if each.signatures]
