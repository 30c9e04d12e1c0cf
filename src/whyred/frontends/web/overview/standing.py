"""Sum up a branch from its commits' verdicts: what is red now, and since when."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from whyred.frontends.web.overview.model import DECISIVE, Breakage, Grid, JobVerdict

MOST_TESTS = 5


class Streak(NamedTuple):
    since: str
    good: str | None  # None if the grid does not reach back so far
    commits: int
    tests: set[str]


def breakages(grid: Grid, jobs: Collection[str]) -> list[Breakage]:
    """Return what is red in those jobs now, the longest failing first."""
    found, commits = [], list(grid)
    for job in sorted(jobs):
        for since, good, shown, failing in streaks(grid, job):
            latest, tests = _decided(grid, job)[0][1], sorted(filter(None, failing))
            error = latest.errors[latest.tests.index(tests[0] if tests else "")]
            end = commits.index(good) if good else commits.index(since) + 1
            suspects, named = (*commits[commits.index(since) : end][::-1],), (*tests[:MOST_TESTS],)
            found.append(Breakage(job, since, good, suspects, shown, named, len(tests), error))
    return sorted(found, key=lambda each: -each.commits)


def streaks(grid: Grid, job: str) -> Iterator[Streak]:
    """Follow each test that fails now back to the commit on which it began to fail in this way."""
    line = _decided(grid, job)
    if not line or line[0][1].state != "failed":
        return
    following = [Streak(line[0][0], None, 1, set(line[0][1].tests))]
    for commit, older in line[1:]:
        failed = {*older.unproven, *(older.tests if older.state == "failed" else ())}
        now, following = following, []
        for streak in now:
            own = grid[streak.since][job]
            may_be_older = streak.tests.difference(own.new)
            before = may_be_older & failed
            # A commit on which the test did not run does not show that it was good.
            unseen = may_be_older - before
            unseen = unseen if older.is_partial else unseen.intersection(own.old)
            if ended := streak.tests - before - unseen:
                yield streak._replace(good=commit, tests=ended)
            longer = Streak(commit, None, streak.commits + 1, before)
            following += (each for each in (longer, streak._replace(tests=unseen)) if each.tests)
        if not following:
            return
    yield from following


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
