"""What code without the change has shown, for one job."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from whyred.model.history import Entry, Record, Run, Signature, Status
from whyred.model.triage import Lineage, Policy
from whyred.policy import jobs

DAY = 86400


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
    entries, silent = defaultdict(list), defaultdict(list)
    for record in records:
        entry = record.entries.get(test)
        if entry and entry.status != Status.SKIPPED:
            entries[record.run.job].append(entry)
        elif not entry and passes_unnamed(record):
            silent[record.run.job].append(Entry(test, Status.PASSED))
    # Where nothing names the test, any shard that lists no passes may have run it.
    return {
        job: Showing(records[0].run.commit, job, (*entries.get(job, ()), *silent.get(job, ())))
        for job in entries or silent
    }


def passes_unnamed(record: Record) -> bool:
    """Whether a test that it does not mention has most likely passed."""
    reports = [file for file in record.files if file.counts.cases]
    return record.is_whole and not any(file.names_passes for file in reports)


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
        found = showings(self.records.get(commit, ()), test)
        job = jobs.same_job(self.job, found)
        return found[job] if job else None

    def nearest(self, test: str, commits: Iterable[str]) -> Showing | None:
        return next(filter(None, (self.showing(test, commit) for commit in commits)), None)

    def record_of(self, test: str) -> list[Showing]:
        """On every commit in the window, if it has failed on any."""
        commits = self.lineage.commits if self._failing.get(test) else ()
        return list(filter(None, (self.showing(test, commit) for commit in commits)))

    def has_whole_run(self, commit: str) -> bool:
        """Whether a test that the commit's records lack did not exist there."""
        records = self.records.get(commit, ())
        names = {record.run.job for record in records}
        whole = {record.run.job for record in records if record.is_whole}
        return bool(names) and whole == names and not jobs.missing_shards(names)

    def nearest_runs(self) -> list[Record]:
        """The job's own, or else its family's, on the base or the nearest commit before it."""
        records = next(filter(None, map(self.records.get, self.before)), [])
        return [record for record in records if record.run.job == self.job] or records

    def usual_size(self) -> int:
        """How many tests the job has when nothing stops it. Of shards, the smallest counts."""
        for commit in self.before:
            green = [r for r in self.records.get(commit, ()) if r.is_whole and not r.has_failures]
            own = [record.cases for record in green if record.run.job == self.job]
            if own or green:
                return max(own) if own else min(record.cases for record in green)
        return 0
