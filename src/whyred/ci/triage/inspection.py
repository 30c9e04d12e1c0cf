"""Gather what a change's own results do not show: absent jobs, lost tests and its diagnoses."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.commit_results import has_finished
from whyred.ci.history.model import Record
from whyred.ci.history.reading import Reader
from whyred.ci.triage.edits import edits_between, edits_of_merge, paths_by_commit
from whyred.ci.triage.model import ChangeFacts, FileDiff, Lineage, MissingTests, Push, RecentJobs
from whyred.ci.triage.rules.lost import without_successors
from whyred.ci.triage.rules.trunk import runs_by_commit
from whyred.core.setting_tables import TriageRules
from whyred.reports.contents import Run

MOST_PUSHES, MOST_COMMITS, MOST_OTHER_RUNS = 20, 200, 2000


def inspect(
    reader: Reader,
    project: Path,
    records: Sequence[Record],
    lineage: Lineage,
    policy: TriageRules,
    head: str | None = None,
) -> ChangeFacts:
    """Gather the facts. `records` holds the commit's own records first, then trunk's."""
    if not records:
        return ChangeFacts()
    commit = records[0].run.commit
    own = [record for record in records if record.run.commit == commit]

    @cache
    def edits_since(old: str) -> tuple[FileDiff, ...] | None:
        if head and lineage.base:
            return edits_of_merge(project, old, lineage.base, head)
        return edits_between(project, old, commit)

    recent_jobs = (
        RecentJobs() if policy.required_jobs else _recent_jobs(reader, project, own, lineage)
    )
    lost = _lost(reader, own, records, lineage) if policy.least_share else ()
    return ChangeFacts(
        edits_since(lineage.base) if recent_jobs.pushes and lineage.base else None,
        recent_jobs,
        tuple(MissingTests(job, old, tests, edits_since(old)) for job, old, tests in lost),
        _broken(reader, own),
    )


def _broken(reader: Reader, own: Sequence[Record]) -> dict[str, str]:
    """Return the tests whose latest diagnosis on this commit found them broken."""
    commit, names = own[0].run.commit, reader.failing_tests([record.run for record in own])
    stored = (each for each in reader.diagnoses(names, commit)[::-1] if each.commit == commit)
    return {
        test: str((document.get("failure") or {}).get("exception") or "")
        for test, document in {each.test: each.document for each in stored}.items()
        if document.get("cause") == "broken" and isinstance(document.get("failure") or {}, dict)
    }


def _recent_jobs(
    reader: Reader, project: Path, own: Sequence[Record], lineage: Lineage
) -> RecentJobs:
    """Return the recent jobs, or an empty value if all of trunk's have reported here."""
    line = (*lineage.before, *lineage.unplaced)[:MOST_COMMITS]
    on_trunk = runs_by_commit(reader.runs_on(line))
    pushed = [commit for commit in line if commit in on_trunk][:MOST_PUSHES]
    present = {jobs.whole(record.run.job) for record in own}
    runs = [run for commit in pushed for run in on_trunk[commit]]
    if not (absent := [run for run in runs if jobs.whole(run.job) not in present]):
        return RecentJobs()
    paths, pushes = paths_by_commit(project, line[0], len(line)), []
    ends = [*map(line.index, pushed[1:]), line.index(pushed[-1]) + 1]
    for commit, end in zip(pushed, ends, strict=True):
        changed = (path for each in line[line.index(commit) : end] for path in paths.get(each, ()))
        times = {jobs.whole(r.job): r.at for r in sorted(on_trunk[commit], key=lambda r: -r.at)}
        pushes.append(Push(frozenset(changed), min(times.values()), times))
    branches = {run.branch for run in runs}
    others = runs_by_commit(
        run
        for run in reader.latest_runs(MOST_OTHER_RUNS)
        if (run.pull_request or run.branch not in branches) and not _is_of_change(run, own[0].run)
    )
    return RecentJobs(
        tuple(pushes),
        tuple(frozenset(jobs.whole(run.job) for run in some) for some in others.values()),
        frozenset(jobs.whole(r.run.job) for r in reader.records(absent, {}) if r.cases),
    )


def _is_of_change(run: Run, own: Run) -> bool:
    """Detect earlier pushes of the change, which may have been cancelled before all jobs ran."""
    if run.pull_request and own.pull_request:
        return run.pull_request == own.pull_request
    return run.commit == own.commit or run.branch == own.branch


def _lost(
    reader: Reader, own: Sequence[Record], records: Sequence[Record], lineage: Lineage
) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield the missing tests. Whole job families are compared, as tests move between shards."""
    for family in grouped(records, lambda record: jobs.family(record.run.job)).values():
        by_commit = grouped(family, lambda record: record.run.commit)
        ours = by_commit.get(own[0].run.commit)
        old = next((commit for commit in lineage.before if commit in by_commit), None)
        if not (ours and old and _can_compare(ours, by_commit[old])):
            continue
        new_runs, old_runs = ([r.run for r in some] for some in (ours, by_commit[old]))
        slow = {t for r in ours for f in r.files if f.slowness for t in f.slowness.tests}
        gone = set(reader.test_names(old_runs, but_not=new_runs)) - slow
        # A file that fails to load is listed as a test only until it is fixed.
        if gone and (gone := gone.difference(reader.failing_tests(old_runs).values())):
            tests = without_successors(gone, reader.test_names(new_runs))
            yield from [(min(run.job for run in new_runs), old, tuple(tests))] if tests else ()


def _can_compare(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    """Return whether each of our jobs ran to its end and names every test that it ran."""
    names, earlier = ({record.run.job for record in some} for some in (ours, theirs))
    whole = {
        record.run.job
        for record in ours
        if has_finished(record)
        and any(file.names_passes and file.counts.cases for file in record.files)
        and not any(file.slowness and file.slowness.mode == "only" for file in record.files)
    }
    return whole == names and not jobs.missing_shards(names) and not names < earlier
