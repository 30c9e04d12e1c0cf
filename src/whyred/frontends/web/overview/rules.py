"""Decide each job's state on each commit, and since when a job has been red."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, takewhile

from msgspec.structs import replace

from whyred.ci.history import jobs
from whyred.ci.history.commit_results import unexplained_log
from whyred.ci.history.model import Record
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.quarantine.rules import Quarantine
from whyred.ci.trends.rules import BROKEN, kind_of
from whyred.core.setting_tables import TriageRules
from whyred.forge.model import Check, CheckSnapshot
from whyred.frontends.web.overview.model import STATES, VERDICTS, Breakage, Cell, Grid, State
from whyred.reports.contents import Entry, Status

Attempts = Mapping[tuple[str, str], Sequence[Record]]  # By commit and job, oldest first
ENDINGS: dict[str, State] = {"cancelled": "cancelled", "infra": "infra"}


def grid(
    commits: Sequence[str],
    records: Iterable[Record],
    policy: TriageRules,
    quarantine: Sequence[Quarantined],
) -> Grid:
    """Return each job's state on each commit. The records need only their failed entries."""
    groups = defaultdict(list)
    for record in records:
        groups[record.run.commit, record.run.job].append(record)
    attempts = {key: _without_cancelled(jobs.in_sequence(some)) for key, some in groups.items()}
    found: Grid = {commit: {} for commit in commits}
    for (commit, job), some in attempts.items():
        cell = _cell(some, quarantine)
        is_excused = cell.state == "failed" and jobs.matches(job, policy.unstable_jobs)
        found[commit][job] = replace(cell, state="excused") if is_excused else cell
    for commit, job in list(_known_flakes(found, attempts)):
        found[commit][job] = replace(found[commit][job], state="flaky")
    return found


def without_finished_jobs(snapshot: CheckSnapshot, records: Iterable[Record]) -> CheckSnapshot:
    """Drop the snapshot's pending jobs that have reported since it was taken."""
    ends = [(r.run.job, r.run.at) for r in records if r.run.commit == snapshot.commit]

    def has_ended(check: Check) -> bool:
        since = check.started or snapshot.at
        return any(job == check.name and at > since for job, at in ends)

    kept = (c for c in snapshot.checks if c.conclusion != "pending" or not has_ended(c))
    return replace(snapshot, checks=tuple(kept))


def unsettled(found: Grid) -> list[str]:
    """Return the jobs whose last finished run gave no verdict on the code."""
    last = {
        job: c.state
        for row in reversed(found.values())
        for job, c in row.items()
        if c.state != "pending"
    }
    return sorted(job for job, state in last.items() if state not in VERDICTS)


def merge_shards(split: Grid) -> Grid:
    """Merge each job's shards into one cell."""
    found: Grid = {}
    for commit, row in split.items():
        shards = defaultdict(list)
        for job, cell in row.items():
            shards[jobs.whole(job)].append(cell)
        for job in jobs.missing_shards(row):
            shards[jobs.whole(job)].append(Cell("unknown", error="Not all shards have reported."))
        found[commit] = {job: worst(cells) for job, cells in shards.items()}
    return found


def worst(cells: Sequence[Cell]) -> Cell:
    first = min(cells, key=lambda cell: STATES.index(cell.state))
    tests = (test for cell in cells if cell.state == first.state for test in cell.tests)
    return replace(first, tests=tuple(dict.fromkeys(tests)))


def breakages(found: Grid) -> list[Breakage]:
    """Return the jobs that are red now, the longest failing first."""
    broken = []
    for job in sorted({job for row in found.values() for job in row}):
        line = _verdicts(found, job)
        if red := list(takewhile(lambda each: each[1].state == "failed", line)):
            good, latest = next((c for c, _ in line[len(red) :]), None), red[0][1]
            broken.append(Breakage(job, red[-1][0], good, len(red), latest.tests, latest.error))
    return sorted(broken, key=lambda each: -each.commits)


def _verdicts(found: Grid, job: str) -> list[tuple[str, Cell]]:
    return [(c, row[job]) for c, row in found.items() if job in row and row[job].state in VERDICTS]


def _without_cancelled(records: list[Record]) -> list[Record]:
    return [each for each in records if _ending(each)[0] != "cancelled"] or records


def _ending(record: Record) -> tuple[State | None, str]:
    """Return the state and the message of a failure outside the tests, if there was one."""
    if (file := unexplained_log(record)) and file.ending and not record.is_green:
        return ENDINGS.get(file.ending.kind, "failed"), file.ending.line
    if record.gaps and not record.is_green:
        return "unknown", f"{record.gaps[0].path} {record.gaps[0].gap}"
    return None, ""


def _failed(record: Record) -> list[Entry]:
    return [entry for entry in record.entries.values() if entry.status == Status.FAILED]


def _cell(attempts: Sequence[Record], quarantine: Sequence[Quarantined]) -> Cell:
    def of(state: State, entries: Sequence[Entry], error: str = "") -> Cell:
        errors = (str(signature) for entry in entries for signature in entry.signatures)
        return Cell(state, tuple(dict.fromkeys(e.test for e in entries)), next(errors, error))

    *earlier, last = attempts
    failed, (state, line) = _failed(last), _ending(last)
    quarantined = Quarantine(quarantine if failed else (), last.run.job, last.platform)
    if own := [entry for entry in failed if not quarantined.entry_for(entry.test)]:
        return of("failed", own)
    if state or failed:
        return Cell(state, error=line) if state else of("excused", failed)
    retried = [entry for record in attempts for entry in record.entries.values()]
    crashes = [line for state, line in map(_ending, earlier) if state == "failed"]
    return of("flaky", retried, "".join(crashes[:1])) if retried or crashes else Cell("passed")


def _known_flakes(found: Grid, attempts: Attempts) -> Iterator[tuple[str, str]]:
    """Yield the failed jobs whose failures all passed on a retry elsewhere, and do not persist."""

    def kinds(entries: Iterable[Entry]) -> set[object]:
        return {(entry.test, kind_of(s)) for entry in entries for s in entry.signatures}

    flaky_kinds = kinds(
        entry
        for (commit, job), some in attempts.items()
        if found[commit][job].state == "flaky"
        for record in some
        for entry in record.entries.values()
    )
    for job in {job for _, job in attempts}:
        for is_red, streak in groupby(_verdicts(found, job), lambda e: e[1].state == "failed"):
            commits = [commit for commit, _ in streak]
            for commit in commits if is_red and len(commits) < BROKEN else ():
                last = attempts[commit, job][-1]
                if (own := kinds(_failed(last))) and own <= flaky_kinds and not _ending(last)[0]:
                    yield commit, job
