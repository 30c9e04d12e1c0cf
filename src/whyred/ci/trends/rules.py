"""Measure how flaky a test is, what that costs, and where it began."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

from msgspec.structs import replace

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.commit_results import (
    CommitResults,
    has_finished,
    isolated_failures,
    results_by_job,
    without_false_retries,
)
from whyred.ci.history.model import Record
from whyred.ci.trends.model import ErrorGroup, Flakiness, Occurrence, Onset, TrunkHistory
from whyred.core.search import odds
from whyred.reports.contents import Run, Signature, Status
from whyred.reports.similarity import is_generic, without_numbers

BROKEN = 3  # Failing commits in a row after which even a flaky test counts as broken
FEWEST_ISOLATED = 3  # Failures between passes that mark a test as flaky


def by_commit(records: Iterable[Record]) -> dict[str, list[Record]]:
    return grouped(records, lambda record: record.run.commit)


def flakes(test: str, records: Iterable[Record]) -> list[CommitResults]:
    """Return the results in which one job both passed and failed the test on one commit."""
    return [each for each in _commit_results(test, records) if each.has_passed and each.signatures]


def recurring_isolated_failures(
    test: str, records: Iterable[Record], trunk: TrunkHistory
) -> list[CommitResults]:
    """Return the failures between passes on trunk whose error recurs enough to be a flake."""
    by_family = defaultdict[str, dict[str, CommitResults]](dict)
    for each in sorted(_commit_results(test, records), key=lambda each: not each.has_passed):
        by_family[jobs.family(each.job)][each.commit] = each
    by_error = defaultdict[object, list[CommitResults]](list)
    for shown in by_family.values():
        line = [shown[commit] for commit in trunk.commits if commit in shown]
        for each in isolated_failures(line, trunk.corrected):
            for signature in each.signatures[:1]:
                by_error[kind_of(signature)] += [] if is_generic(signature) else [each]
    recurring = (
        some for some in by_error.values() if len({e.commit for e in some}) >= FEWEST_ISOLATED
    )
    return [each for some in recurring for each in some]


def measure(test: str, records: Sequence[Record], trunk: TrunkHistory) -> Flakiness | None:
    """Measure a test's flakiness, or return None if it has not flaked.

    Only runs on trunk and on commits where it flaked count, since a change may have broken it.
    """
    if not (proved := [*flakes(test, records), *recurring_isolated_failures(test, records, trunk)]):
        return None
    kinds = {kind_of(signature) for each in proved for signature in each.signatures}
    families, commits = {jobs.family(each.job) for each in proved}, {e.commit for e in proved}
    counted = commits.union(trunk.commits)
    related = [r for r in records if jobs.family(r.run.job) in families and r.run.commit in counted]
    named = (record for record in related if test in record.entries)
    hits = [record for record in named if kinds & {*map(kind_of, record.entries[test].signatures)}]
    passes = sum(
        e.status == Status.PASSED for each in _commit_results(test, related) for e in each.entries
    )
    tally = odds.Tally(len(hits), len(hits) + passes)
    return Flakiness(
        test,
        len(commits),
        tally.hits,
        tally.runs,
        odds.interval(tally),
        sum(_seconds_lost(test, record) for record in hits),
        max(record.run.at for record in hits),
    )


def _commit_results(test: str, records: Iterable[Record]) -> list[CommitResults]:
    commits = by_commit(records).values()
    return without_false_retries(
        [each for some in commits for each in results_by_job(some, test).values()]
    )


def error_groups(occurrences: Iterable[Occurrence]) -> list[ErrorGroup]:
    """Group failures by test and kind of error, the most common first."""
    groups = defaultdict[tuple[str, object], dict[Run, Signature]](dict)
    for each in sorted(occurrences, key=lambda each: each.run.at):
        for signature in each.entry.signatures:
            groups[each.entry.test, kind_of(signature)][each.run] = signature
    found = (
        ErrorGroup(
            test, by_run[last := next(reversed(by_run))], len(by_run), next(iter(by_run)), last
        )
        for (test, _), by_run in groups.items()
    )
    return sorted(found, key=lambda each: (-each.count, -each.last.at))


def onset(test: str, records: Sequence[Record], trunk: TrunkHistory) -> Onset | None:
    """Find where the test began to fail on trunk, judging by the jobs in which it has failed."""
    commits = by_commit(records)
    shown = [[*results_by_job(commits[c], test).values()] for c in trunk.commits if c in commits]
    families = {jobs.family(each.job) for some in shown for each in some if each.signatures}
    found = _onset(shown, families, recurring_isolated_failures(test, records, trunk))
    # It may have failed since it was added.
    if found and not found.good and found.state != "flaky":
        earlier = trunk.commits[trunk.commits.index(found.bad) + 1 :]
        runs = (
            r for c in earlier for r in commits.get(c, ()) if jobs.family(r.run.job) in families
        )
        return replace(found, good=next((r.run.commit for r in runs if has_finished(r)), None))
    return found


def last_pass(test: str, records: Sequence[Record], trunk: TrunkHistory) -> str | None:
    """Return the newest commit that passed cleanly before the test's current failures began."""
    commits = by_commit(records)

    def clean(line: Iterable[str]) -> str | None:
        for commit in line:
            results = results_by_job(commits.get(commit, ()), test).values()
            if {entry.status for each in results for entry in each.entries} == {Status.PASSED}:
                return commit
        return None

    found = onset(test, records, trunk)
    if not found or found.state == "mended":
        return clean(trunk.commits)
    if found.good:
        return clean(trunk.commits[trunk.commits.index(found.good) :])
    # All of a flaky test's earlier passes may have been luck. The oldest is the best guess.
    earlier = trunk.commits[trunk.commits.index(found.bad) + 1 :]
    return clean(reversed(earlier)) if found.state == "flaky" else None


def _onset(
    shown: list[list[CommitResults]], families: set[str], isolated: list[CommitResults]
) -> Onset | None:
    kept = ([each for each in some if jobs.family(each.job) in families] for some in shown)
    line = []
    for some in filter(None, kept):
        failing = [each for each in some if each.signatures] or some
        line.append(CommitResults(some[0].commit, "", tuple(e for f in failing for e in f.entries)))
    flakes = (*(each for each in line if each.has_passed), *isolated)
    flaky = {kind_of(signature) for each in flakes for signature in each.signatures}
    streak = list(takewhile(lambda each: not each.has_passed, line))
    if len(streak) >= BROKEN or (streak and flaky.isdisjoint(map(kind_of, streak[0].signatures))):
        return _stretch(line, 0)
    hits = [n for n, each in enumerate(line) if not flaky.isdisjoint(map(kind_of, each.signatures))]
    if hits:  # Passes before the first failure may have been luck.
        lucky = hits[-1] + odds.runs_to_find(min(len(hits) / (hits[-1] + 1), 0.5))
        good = line[lucky].commit if lucky < len(line) else None
        return Onset("flaky", good, line[hits[-1]].commit)
    latest = next((n for n, each in enumerate(line) if not each.has_passed), None)
    return None if latest is None else _stretch(line, latest)


def _stretch(line: Sequence[CommitResults], latest: int) -> Onset:
    end = latest + len(list(takewhile(lambda each: not each.has_passed, line[latest:])))
    good, bad = line[end].commit if end < len(line) else None, line[end - 1].commit
    fixed = line[latest - 1].commit if latest else None
    return Onset("mended" if latest else "broken", good, bad, fixed)


def kind_of(signature: Signature) -> tuple[str, str]:
    return signature.exception, without_numbers(signature.message)


def _seconds_lost(test: str, record: Record) -> float:
    """Return the test's share of repeating a failed run, or the time of its own retries."""
    entry = record.entries[test]
    if entry.status != Status.FAILED:
        return entry.seconds * (1 - 1 / max(entry.tries, 2))
    seconds = record.total(lambda file: file.seconds)
    return seconds / max(record.total(lambda file: file.counts.failed + file.counts.error), 1)
