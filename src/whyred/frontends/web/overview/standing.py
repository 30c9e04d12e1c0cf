"""Sum up a branch from its commits' verdicts: what is red now, and since when."""

from collections.abc import Callable, Collection, Iterator
from itertools import pairwise, takewhile

from whyred.frontends.web.overview.model import DECISIVE, Breakage, Grid, JobVerdict

MOST_TESTS = 5
MAY_MISS = 2  # Commits that any job may miss, unless they edit the CI configuration


def retired_jobs(grid: Grid, now: float, edits_ci: Callable[[list[str]], bool]) -> dict[str, str]:
    """Return the jobs that seem to be removed or renamed, each with its last commit.

    Such a job has missed over twice as many commits as it ever did, as a nightly one does not, and
    has had twice its usual time for them, as a slow one has not.
    """
    ends = {c: {j: v.at for j, v in row.items() if v.at is not None} for c, row in grid.items()}
    began = {commit: min(times.values()) for commit, times in ends.items() if times}
    line, retired = list(began), {}
    for job in {job for times in ends.values() for job in times}:
        ran = [n for n, commit in enumerate(line) if job in ends[commit]]
        gap = max(older - newer - 1 for newer, older in pairwise([*ran, len(line)]))
        lag = max(ends[line[n]][job] - began[line[n]] for n in ran)
        missed = [c for c in line[: ran[0]] if now - began[c] >= 2 * lag]
        later = list(takewhile(line[ran[0]].__ne__, grid))
        is_running = any(grid[c][job].state == "pending" for c in later if job in grid[c])
        is_due = is_running or job in grid[line[0]]  # Triage expects it on the newest commit.
        excess = 0 if is_due else len(missed) - 2 * gap
        if excess > MAY_MISS or (excess > 0 and edits_ci(later)):
            retired[job] = line[ran[0]]
    return retired


def breakages(grid: Grid, jobs: Collection[str]) -> list[Breakage]:
    """Return what is red in those jobs now, the longest failing first."""
    found = (each for job in sorted(jobs) for each in _breakages_of(grid, job))
    return sorted(found, key=lambda each: -each.commits)


def _breakages_of(grid: Grid, job: str) -> Iterator[Breakage]:
    """Follow each failing test back to the commit on which it began to fail in this way."""
    line, commits = _decided(grid, job), list(grid)
    if not line or line[0][1].state != "failed":
        return
    errors = dict(zip(line[0][1].tests, line[0][1].errors, strict=True))
    failing, since, shown = set(errors), line[0][0], 1
    new = set(line[0][1].new)
    for good, older in [*line[1:], (None, JobVerdict("passed"))]:
        before = failing.intersection((*older.tests * (older.state == "failed"), *older.unproven))
        if older.is_partial and not (before or failing & new):
            continue
        if ended := failing - (before - new):
            tests = sorted(filter(None, ended))
            end = commits.index(good) if good else commits.index(since) + 1
            suspects = tuple(commits[commits.index(since) : end][::-1])
            named, error = tuple(tests[:MOST_TESTS]), errors[tests[0] if tests else ""]
            yield Breakage(job, since, good, suspects, shown, named, len(tests), error)
        if not (failing := failing - ended) or not good:
            return
        since, shown, new = good, shown + 1, set(older.new)


def unsettled(grid: Grid, jobs: Collection[str]) -> dict[str, str]:
    """Return the jobs whose last run does not show that the code works, each with the reason."""
    newest, found = next(filter(None, grid.values()), {}), {}
    for job in sorted(jobs):
        ended = (row[job] for row in grid.values() if job in row and row[job].state != "pending")
        # A job that did not report on an older commit may not have been due there.
        last = next((v for v in ended if v.at is not None or v is newest.get(job)), None)
        latest = [set(verdict.unproven) for _, verdict in _decided(grid, job)[:2]]
        if last and last.state not in DECISIVE:
            found[job] = last.errors[0]
        elif not last:
            found |= {job: "It is still running."} if job in newest else {}
        elif latest[1:] and (tests := latest[0] & latest[1]):
            found[job] = f"{min(tests)} is flaky, and has not passed on the last two commits."
    return found


def _decided(grid: Grid, job: str) -> list[tuple[str, JobVerdict]]:
    return [(c, row[job]) for c, row in grid.items() if job in row and row[job].state in DECISIVE]
