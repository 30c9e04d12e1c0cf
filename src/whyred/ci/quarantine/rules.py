"""Decide which tests the quarantine covers, and how close each entry is to release."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from math import ceil, log

from msgspec.structs import replace

from whyred.ci.history import jobs
from whyred.ci.history.commit_results import results_by_job
from whyred.ci.history.model import Record
from whyred.ci.quarantine.model import EntryStatus, Quarantined
from whyred.ci.trends import rules as flakiness
from whyred.core.ids import function_of, identity
from whyred.core.search.odds import CONFIDENCE
from whyred.core.secrets.aliases import AliasResolver, is_same_test
from whyred.core.secrets.shapes import MASK
from whyred.core.setting_tables import QuarantineRules
from whyred.reports.contents import Status

PLATFORMS = {"linux": "linux", "darwin": "macos", "win32": "windows"}
WORDS = {"linux": {"linux", "ubuntu"}, "macos": {"macos", "mac"}, "windows": {"windows", "win"}}


class Quarantine:
    """The entries that apply to one job, or to any job if `job` is None."""

    def __init__(self, entries: Iterable[Quarantined], job: str | None, platform: str) -> None:
        fitting = (each for each in entries if job is None or applies(each, job, platform))
        self._by_key = {identity(each.id): each for each in fitting}

    def entry_for(self, test: str) -> Quarantined | None:
        keys = keys_of(test) if self._by_key else ()
        if found := next((self._by_key[key] for key in keys if key in self._by_key), None):
            return found
        masked = self._by_key.values() if MASK in test else ()
        return next((entry for entry in masked if is_same_test(entry.id, test)), None)

    def among(self, collected: AliasResolver) -> "Quarantine":
        """Return a copy whose masked ids are replaced by the matching collected ids."""
        entries = self._by_key.values()
        local = (replace(each, id=test) for each in entries for test in collected.ids([each.id]))
        return Quarantine(local, None, "")


def in_force(entries: Iterable[Quarantined], today: date) -> list[Quarantined]:
    return [entry for entry in entries if entry.state(today) == "quarantined"]


def in_force_at(entries: Iterable[Quarantined], at: float) -> list[Quarantined]:
    day = _day(min(at, 2**37))
    return [entry for entry in in_force(entries, day) if (entry.since or day) <= day]


def covers(name: str, test: str) -> bool:
    """Return whether an entry with this id covers a test of the history."""
    return identity(name) in keys_of(test) or (MASK in name and is_same_test(name, test))


def keys_of(test: str) -> list[str]:
    """Return the ids by which an entry can cover a test: its own, function, classes and file."""
    parts = function_of(test).split("::")
    wider = ("::".join(parts[:end]) for end in range(len(parts), 0, -1))
    return [identity(each) for each in (test, *wider)]


def applies(entry: Quarantined, job: str, platform: str) -> bool:
    """Match the entry's platforms, going by the job's name if the run recorded no platform."""
    words = {PLATFORMS.get(platform, platform)} if platform else set(jobs.family(job).split())
    return not entry.platforms or any(
        words & WORDS[each] if each in WORDS else jobs.matches(job, [each])
        for each in entry.platforms
    )


def passes_needed(rules: QuarantineRules) -> int:
    """Return how many passes in a row rule out a failure rate of `release_rate`."""
    return ceil(log(1 - CONFIDENCE) / log(1 - rules.release_rate))


def status_of(
    entry: Quarantined,
    records: Sequence[Record],
    today: date,
    rules: QuarantineRules,
    *,
    is_stale: bool,
) -> EntryStatus:
    """Work out an entry's status from trunk's records. Its test with the fewest passes counts."""
    records = [r for r in records if applies(entry, r.run.job, r.platform)]
    tests = {test for r in records for test in r.entries if covers(entry.id, test)}
    failing = [
        (r, test) for r in records for test in tests & {*r.entries} if r.entries[test].signatures
    ]
    last_failure, since = max((r.run.at for r, _ in failing), default=-1), entry.since or date.min
    later = [r for r in records if r.run.at > last_failure and _day(r.run.at) >= since]
    passed = Counter(
        (test, job)
        for record in later
        for test in tests & {*record.entries}
        if record.entries[test].status == Status.PASSED
        for job in (jobs.family(record.run.job), "*")
    )
    # Passes are needed in each job where it has failed, or in any job if it never has.
    wanted = {(t, jobs.family(r.run.job)) for r, t in failing} or {(test, "*") for test in tests}
    passes = (passed[each] for each in wanted)
    until = entry.probation_until
    has_relapsed = bool(
        until and failing and (until - _day(last_failure)).days <= rules.probation_days
    )
    fewest = min(passes, default=0)
    return EntryStatus(
        entry, entry.state(today), is_stale, fewest, passes_needed(rules), has_relapsed
    )


def is_broken(test: str, records: Iterable[Record], trunk: Sequence[str]) -> bool:
    """Return whether some job never passed the test on the latest trunk commit that ran it.

    `trunk` is newest first. If that was bad luck, the next commit will show it.
    """
    commits, has_passed = flakiness.by_commit(records), dict[str, bool]()
    for commit in (each for each in trunk if each in commits):
        shown = results_by_job(commits[commit], test).values()
        failing_last = sorted(shown, key=lambda each: not each.has_passed)
        has_passed = {jobs.family(each.job): each.has_passed for each in failing_last} | has_passed
    return not all(has_passed.values())


def _day(at: float) -> date:
    return datetime.fromtimestamp(at, UTC).date()
