"""Rank the flaky tests, load one test's history, and search by error."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs, schema, searching
from whyred.ci.history.corrections import corrected_commits
from whyred.ci.history.latest_diagnoses import latest_by_test
from whyred.ci.history.model import DAY, Record
from whyred.ci.history.opening import opened
from whyred.ci.history.reading import Reader
from whyred.ci.history.schema import test_id
from whyred.ci.trends import rules
from whyred.ci.trends.model import (
    ErrorGroup,
    Flakiness,
    Occurrence,
    Ranking,
    TestHistory,
    TrunkHistory,
)
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.settings import Settings
from whyred.reports.contents import Run

DAYS, FEWEST_RUNS, MOST_RUNS = 30, 500, 20_000
MOST_MATCHES = 10


@dataclass(frozen=True)
class HistoryScope:
    project: Path
    settings: Settings
    since: float | None = None  # Seconds; None means the last DAYS, but at least FEWEST_RUNS
    jobs: tuple[str, ...] = ()
    trunk: Sequence[str] = ()  # Its commits, newest first, if the caller has them


def rank(scope: HistoryScope, *, by_cost: bool) -> Ranking:
    """Rank by cost, or by the rate's lower bound so that one bad day does not come first."""
    with window(scope) as (reader, runs):
        names = flaky_tests(reader, runs, trunk := trunk_history(scope, runs))
        records = reader.records(runs, names)
        latest = latest_by_test(reader.diagnoses(names))
    measured = filter(None, (rules.measure(test, records, trunk) for test in names.values()))

    def weight(each: Flakiness) -> tuple[float, float, str]:
        return -each.seconds_lost if by_cost else 0, -each.interval[0], each.test

    diagnosed = (replace(each, diagnosis=latest.get(each.test)) for each in measured)
    return Ranking(tuple(sorted(diagnosed, key=weight)), len(runs))


def flaky_tests(reader: Reader, runs: Sequence[Run], trunk: TrunkHistory) -> dict[int, str]:
    """Return the tests that passed on a retry, or may have failed between passes on trunk."""
    names = reader.failing_tests(runs, then_passed=True) | _with_isolated_failures(
        reader, runs, trunk
    )
    attempts = grouped(runs, lambda run: (run.commit, run.job))
    for repeated in (some for some in attempts.values() if some[1:]):
        records = reader.records(repeated, failing := reader.failing_tests(repeated))
        names |= {key: test for key, test in failing.items() if rules.flakes(test, records)}
    return names


def _with_isolated_failures(
    reader: Reader, runs: Sequence[Run], trunk: TrunkHistory
) -> dict[int, str]:
    """Find candidates from failures alone, since reading all their results would be slow."""
    reported = {run.commit for run in runs}
    places = {commit: n for n, commit in enumerate(c for c in trunk.commits if c in reported)}
    failed = defaultdict(set)
    for record in reader.failing_records([run for run in runs if run.commit in places]):
        for test in record.entries:
            failed[test].add(places[record.run.commit])
    alone = {test: sum(not at & {n - 1, n + 1} for n in at) for test, at in failed.items()}
    return {test_id(test): test for test, count in alone.items() if count >= rules.FEWEST_ISOLATED}


def history_of(
    scope: HistoryScope, text: str, commit: str = "", ids: Sequence[str] = ()
) -> TestHistory:
    """`ids` are what the text may stand for, if no test has that name."""
    with window(scope) as (reader, runs):
        matches = (reader.tests_named(each, MOST_MATCHES + 1) for each in (text, *ids))
        named = list(next(filter(None, matches), {}).values())
        test = _only(text, named or searching.tests_with_words(reader, text, MOST_MATCHES + 1))
        names = {test_id(test): test}
        records, stored = reader.records(runs, names), reader.diagnoses(names, commit)
    trunk = trunk_history(scope, runs)
    occurrences = _occurrences(records, set(trunk.commits))
    return TestHistory(
        test,
        tuple(occurrences),
        tuple(rules.error_groups(occurrences)),
        rules.measure(test, records, trunk),
        rules.onset(test, records, trunk),
        tuple(stored),
        runs[-1].at if len(runs) >= MOST_RUNS else None,
    )


def search(scope: HistoryScope, error: str) -> list[ErrorGroup]:
    with window(scope) as (reader, runs):
        wanted, is_recent = set(runs), schema.runs.c.at >= (runs[-1].at if runs else 0)
        found = searching.failures_with_error(reader, error, is_recent)
        return rules.error_groups(Occurrence(run, entry) for run, entry in found if run in wanted)


@contextmanager
def window(scope: HistoryScope) -> Iterator[tuple[Reader, list[Run]]]:
    """Open the store, and yield a reader and the runs in scope, newest first."""
    with opened(scope.settings.db, scope.project) as store, store.reading() as connection:
        reader, start = Reader(connection), time.time() - (scope.since or DAYS * DAY)
        runs = reader.latest_runs(MOST_RUNS, since=start if scope.since else 0)
        runs = [run for run in runs if not scope.jobs or jobs.matches(run.job, scope.jobs)]
        fewest = 0 if scope.since else FEWEST_RUNS
        yield reader, [run for n, run in enumerate(runs) if n < fewest or run.at >= start]


def _only(text: str, names: Sequence[str]) -> str:
    ending = [name for name in names if name.endswith(f"::{text}")]
    if len(names) == 1 or (len(ending) == 1 and len(names) <= MOST_MATCHES):
        return (ending or names)[0]
    if not names:
        raise UsageError(f"the history has no test named {text}", "give a part of its name")
    listed = "".join(f"\n  {name!a}" for name in names[:MOST_MATCHES])
    raise UsageError(f"several tests fit {text}, such as:{listed}", "name one in full")


def _occurrences(records: Sequence[Record], trunk: set[str]) -> list[Occurrence]:
    return [
        Occurrence(r.run, entry, r.run.commit in trunk)
        for r in records[::-1]
        for entry in r.entries.values()
    ]


def trunk_history(scope: HistoryScope, runs: Sequence[Run]) -> TrunkHistory:
    commits, reported = trunk_commits(scope, runs), {run.commit for run in runs}
    depth = max((n + 1 for n, commit in enumerate(commits) if commit in reported), default=0)
    corrected = corrected_commits(scope.project, commits[:depth])
    return TrunkHistory(tuple(commits), corrected)


def trunk_commits(scope: HistoryScope, runs: Sequence[Run]) -> list[str]:
    """List trunk's commits, newest first: by ancestry, or by run time if git lacks them."""
    if scope.trunk:
        return list(scope.trunk[:MOST_RUNS])
    name = scope.settings.trunk
    tip = git.trunk_tip(scope.project, name)
    command = "rev-list", "--first-parent", f"-{MOST_RUNS}"
    line = git.lines(scope.project, *command, tip) if tip else []
    names = git.trunk_names(scope.project, name)
    on_branch = [run for run in runs if run.branch in names]
    by_time = list(dict.fromkeys(r.commit for r in on_branch[::-1] if r.pull_request is None))[::-1]
    return line if len({*line} & {run.commit for run in runs}) > 1 else by_time
