"""What code without the change has shown, for one job."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from whyred.model.history import Ending, Entry, Record, Run, Signature, Status, Summary
from whyred.model.triage import Lineage, Policy
from whyred.policy import jobs

DAY = 86400
_WORD = re.compile(r"\w+")


def in_window(runs: Iterable[Run], lineage: Lineage, policy: Policy, now: float) -> list[Run]:
    """Those that count as evidence: on the last so many commits of their job, or recent ones."""
    by_commit = defaultdict(list)
    for run in runs:
        by_commit[run.commit].append(run)
    near = set(around(lineage, policy))
    counted, kept = defaultdict[str, set[str]](set), []
    # The base's past must not be crowded out by what came after it.
    for side in ((*lineage.before, *lineage.unplaced), lineage.after[::-1]):
        counted.clear()
        for run in (run for commit in side for run in by_commit.get(commit, ())):
            commits = counted[jobs.family(run.job)]
            commits.add(run.commit)
            is_recent = run.at > now - policy.window_days * DAY
            if is_recent or len(commits) <= policy.window_commits or run.commit in near:
                kept.append(run)
    return kept


def around(lineage: Lineage, policy: Policy) -> tuple[str, ...]:
    return (*lineage.before[: policy.around + 1], *lineage.after[: policy.around])


class Showing(Struct, frozen=True):
    """One test in one job on one commit, over all attempts."""

    commit: str
    job: str
    entries: tuple[Entry, ...]

    @property
    def signatures(self) -> list[Signature]:
        return [signature for entry in self.entries for signature in entry.signatures]

    @property
    def has_passed(self) -> bool:
        return any(entry.status != Status.FAILED for entry in self.entries)


def showings(records: Sequence[Record], test: str) -> dict[str, Showing]:
    """By job, from one commit's records. A skip shows nothing."""
    named, silent = defaultdict[str, list[Record]](list), defaultdict[str, list[Record]](list)
    for record in records:
        entry = record.entries.get(test)
        if entry and entry.status != Status.SKIPPED:
            named[record.run.job].append(record)
        elif not entry and passes_unnamed(record):
            silent[record.run.job].append(record)

    def showing(job: str) -> Showing:
        passes = [each for each in silent[job] if all(got_as_far(each, r) for r in named[job])]
        entries = [
            *(r.entries[test] for r in named[job]),
            *[Entry(test, Status.PASSED)] * len(passes),
        ]
        return Showing(records[0].run.commit, job, tuple(entries))

    # Where nothing names the test, any shard that lists no passes may have run it.
    return {job: showing(job) for job in list(named or silent)}


def passes_unnamed(record: Record) -> bool:
    """Whether a test that it does not mention has most likely passed."""
    return (
        not any(file.names_passes and file.counts.cases for file in record.files)
        and record.is_whole
    )


def got_as_far(record: Record, other: Record) -> bool:
    """Else a failure in an earlier step of the job may have kept a test from running."""
    return not record.has_failures or record.cases >= other.cases


def shares_its_name(entries: Iterable[Entry]) -> bool:
    """A name that passes several times in one run is that of several cases."""
    return any(entry.status == Status.PASSED and entry.tries > 1 for entry in entries)


def without_namesakes(record: Sequence[Showing]) -> list[Showing]:
    """Where several cases share a name, the pass of one is no retry of another."""

    def strictly(entry: Entry) -> Entry:
        return replace(entry, status=Status.FAILED) if entry.status == Status.REPEATED else entry

    if not shares_its_name(entry for each in record for entry in each.entries):
        return list(record)
    return [replace(each, entries=tuple(map(strictly, each.entries))) for each in record]


def telling_file(record: Record) -> Summary | None:
    """The log with an ending that the run's failing tests do not account for."""
    return next(
        (f for f in record.files if f.ending and not _is_explained(f.ending, f, record)), None
    )


def has_finished(record: Record) -> bool:
    return record.is_whole and not telling_file(record)


def _is_explained(ending: Ending, file: Summary, record: Record) -> bool:
    if ending.kind == "test" and not (file.counts.failed or file.counts.error):
        words = set(_WORD.findall(ending.line))
        names = (e.test.rpartition("::")[2] for e in record.entries.values() if e.signatures)
        return any(
            words.issuperset(_WORD.findall(name.partition("[")[0]) or [""]) for name in names
        )
    if ending.kind in ("test", "exit"):
        return record.has_failures
    return not ending.is_sure and record.is_whole  # Passing tests print errors too.


class Trunk:
    def __init__(
        self, job: str, records: Iterable[Record], lineage: Lineage, policy: Policy
    ) -> None:
        """`records` are those of the job's family, within the window."""
        self.job, self.lineage, self.policy = job, lineage, policy
        self.records: dict[str, list[Record]] = defaultdict(list)
        self._failing: dict[str, set[str]] = defaultdict(set)  # By test, the commits
        for record in records:
            self.records[record.run.commit].append(record)
            for entry in record.entries.values():
                if entry.signatures:
                    self._failing[entry.test].add(record.run.commit)
        self.before = lineage.before[: policy.around + 1]
        self.after = lineage.after[: policy.around]

    def showing(self, test: str, commit: str) -> Showing | None:
        records = self.records.get(commit, [])
        if any(record.run.job == self.job and test in record.entries for record in records):
            return showings(records, test).get(self.job)  # Even if it is skipped there
        job = jobs.same_job(self.job, found := showings(records, test))
        return found[job] if job else None

    def is_skipped(self, test: str, commit: str) -> bool:
        own = [r.entries.get(test) for r in self.records.get(commit, ()) if r.run.job == self.job]
        return any(own) and not self.showing(test, commit)

    def nearest(self, test: str, commits: Iterable[str]) -> Showing | None:
        return next(filter(None, (self.showing(test, commit) for commit in commits)), None)

    def record_of(self, test: str) -> list[Showing]:
        """On every commit in the window, if it has failed on any."""
        commits = self.lineage.commits if self._failing.get(test) else ()
        return without_namesakes([*filter(None, (self.showing(test, each) for each in commits))])

    def has_whole_run(self, commit: str) -> bool:
        """Whether a test that the commit's records lack did not exist there."""
        records = self.records.get(commit, ())
        names = {record.run.job for record in records}
        whole = {
            record.run.job
            for record in records
            if has_finished(record) and not self.may_have_stopped(record)
        }
        return bool(names) and whole == names and not jobs.missing_shards(names)

    def nearest_runs(self) -> list[Record]:
        """The job's own, or else its family's, on the base or the nearest commit before it."""
        records = next(filter(None, map(self.records.get, self.before)), [])
        return [record for record in records if record.run.job == self.job] or records

    @cached_property
    def usual_size(self) -> int:
        """How many tests the job has when nothing stops it. Of shards, the smallest counts."""
        most = 0
        for commit in (*self.lineage.before, *self.lineage.unplaced):
            whole = [record for record in self.records.get(commit, ()) if record.is_whole]
            own = [record for record in whole if record.run.job == self.job]
            largest = {r.run.job: r for r in sorted(own or whole, key=lambda r: r.cases)}
            if smallest := min(largest.values(), key=lambda record: record.cases, default=None):
                most = max(most, smallest.cases)
                if not _ends_on_failure(smallest):
                    break
        return most

    def may_have_stopped(self, record: Record) -> bool:
        """At its first failure, which only a log would say."""
        return _ends_on_failure(record) and record.cases < self.usual_size


def _ends_on_failure(record: Record) -> bool:
    return any(file.ends_on_failure and file.format != "log" for file in record.files)
