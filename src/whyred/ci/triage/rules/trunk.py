"""Answer questions about one job's results on the commits that lack the change."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.commit_results import (
    CommitResults,
    has_finished,
    isolated_failures,
    passes_unnamed,
    results_by_job,
    without_false_retries,
)
from whyred.ci.history.model import DAY, Record
from whyred.ci.triage.model import Lineage
from whyred.core.setting_tables import TriageRules
from whyred.reports.contents import Run


def runs_by_commit(runs: Iterable[Run]) -> dict[str, list[Run]]:
    return grouped(runs, lambda run: run.commit)


def in_window(runs: Iterable[Run], lineage: Lineage, policy: TriageRules, now: float) -> list[Run]:
    """Return the runs that count as evidence: recent ones, or on their job's last commits."""
    by_commit = runs_by_commit(runs)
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


def around(lineage: Lineage, policy: TriageRules) -> tuple[str, ...]:
    return (*lineage.before[: policy.around + 1], *lineage.after[: policy.around])


class Trunk:
    """One job's view of trunk, built from its family's records within the window."""

    def __init__(
        self, job: str, records: Iterable[Record], lineage: Lineage, policy: TriageRules
    ) -> None:
        self.job, self.lineage, self.policy = job, lineage, policy
        self.records: dict[str, list[Record]] = defaultdict(list)
        self._failing: set[str] = set()  # Tests
        for record in records:
            self.records[record.run.commit].append(record)
            self._failing.update(e.test for e in record.entries.values() if e.signatures)
        self.before = lineage.before[: policy.around + 1]
        self.after = lineage.after[: policy.around]
        self._test, self._results = "", dict[str, CommitResults | None]()

    def results_on(self, test: str, commit: str) -> CommitResults | None:
        if test != self._test:  # The rules ask about one test many times, and then never again.
            self._test, self._results = test, {}
        if commit not in self._results:
            self._results[commit] = self._find(test, commit)
        return self._results[commit]

    def _find(self, test: str, commit: str) -> CommitResults | None:
        records = self.records.get(commit, [])
        if any(record.run.job == self.job and test in record.entries for record in records):
            return results_by_job(records, test).get(self.job)  # Even if it is skipped there
        job = jobs.same_job(self.job, found := results_by_job(records, test))
        return found[job] if job else None

    def is_skipped(self, test: str, commit: str) -> bool:
        own = [r.entries.get(test) for r in self.records.get(commit, ()) if r.run.job == self.job]
        return any(own) and not self.results_on(test, commit)

    def nearest(self, test: str, commits: Iterable[str]) -> CommitResults | None:
        return next(filter(None, (self.results_on(test, commit) for commit in commits)), None)

    def record_of(self, test: str) -> list[CommitResults]:
        """Return the test's results on each commit in the window, if it has failed on any."""
        shown = {*self._shown_on[test], *self._silent} if test in self._failing else set()
        commits = sorted(shown & self._ranks.keys(), key=self._ranks.__getitem__)
        return without_false_retries(
            [*filter(None, (self.results_on(test, each) for each in commits))]
        )

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {commit: n for n, commit in enumerate(self.lineage.commits)}

    @cached_property
    def _shown_on(self) -> dict[str, list[str]]:
        """By test, the commits that name it."""
        found = defaultdict(list)
        for commit, records in self.records.items():
            for test in self._failing.intersection(t for r in records for t in r.entries):
                found[test].append(commit)
        return found

    @cached_property
    def _silent(self) -> list[str]:
        """The commits on which a test may have passed without being named."""
        return [c for c, records in self.records.items() if any(map(passes_unnamed, records))]

    @cached_property
    def _line(self) -> list[str]:
        """The commits that have records, newest first."""
        line = (*self.lineage.after[::-1], *self.lineage.before, *self.lineage.unplaced)
        return [commit for commit in line if commit in self.records]

    @cached_property
    def _undone(self) -> frozenset[str]:
        return self.lineage.corrected.union(*self.lineage.reverted)

    def isolated_in(self, record: Iterable[CommitResults]) -> list[CommitResults]:
        known = {each.commit: each for each in record}
        line = [known[commit] for commit in self._line if commit in known] if len(known) > 2 else []
        return isolated_failures(line, self._undone)

    def has_whole_run(self, commit: str) -> bool:
        """Return whether the commit's runs are complete, so a test they lack did not exist."""
        records = self.records.get(commit, ())
        names = {record.run.job for record in records}
        whole = {
            record.run.job
            for record in records
            if has_finished(record) and not self.may_have_stopped(record)
        }
        return bool(names) and whole == names and not jobs.missing_shards(names)

    def nearest_family(self) -> list[Record]:
        """Return the records of the base, or of the nearest earlier commit that has any."""
        return next(filter(None, map(self.records.get, self.before)), [])

    def nearest_runs(self) -> list[Record]:
        """Return the job's own records among `nearest_family`, or else all of them."""
        records = self.nearest_family()
        return [record for record in records if record.run.job == self.job] or records

    @cached_property
    def usual_size(self) -> int:
        """Return how many tests a complete run of the job has, going by its smallest shard."""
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
        """Return whether the run may have stopped at a failure, which only a log would state."""
        return _ends_on_failure(record) and record.cases < self.usual_size


def _ends_on_failure(record: Record) -> bool:
    return any(file.ends_on_failure and file.format != "log" for file in record.files)
