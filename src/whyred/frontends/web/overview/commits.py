"""Read a branch's commits and the states of their jobs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from whyred.ci.history.model import Record
from whyred.ci.history.opening import opened
from whyred.ci.history.reading import Reader
from whyred.ci.quarantine.file import quarantine_of, today
from whyred.ci.quarantine.rules import in_force
from whyred.ci.trends.workflow import HistoryScope
from whyred.core import git
from whyred.forge import ledger
from whyred.frontends.web.overview import NotFound, rules
from whyred.frontends.web.overview.model import Cell, Commit, Grid

LOG_FORMAT = "--format=%H%n%ct%n%an%n%s"


@contextmanager
def open_reader(scope: HistoryScope) -> Iterator[Reader]:
    with opened(scope.settings.db, scope.project) as store, store.reading() as connection:
        yield Reader(connection)


def trunk_names(scope: HistoryScope) -> list[str]:
    return git.trunk_names(scope.project, scope.settings.trunk)


def branch_commits(
    reader: Reader, scope: HistoryScope, most: int, start: str = "", branch: str = ""
) -> list[Commit]:
    """List the commits of `branch` or else trunk, newest first, from `start`.

    Trunk is in git's order if the checkout is up to date. Otherwise the order is by first run.
    """
    branches = [branch] if branch else trunk_names(scope)
    tip = None if branch else git.trunk_tip(scope.project, scope.settings.trunk)
    latest = [run.commit for run in reader.first_runs(branches, 1)]
    if tip and all(git.resolved(scope.project, git.without_edits(each)) for each in latest):
        if not (top := git.resolved(scope.project, start or tip)):
            raise NotFound(f"git does not know {start}", "start from the newest commit")
        return _log(scope, "--first-parent", f"-{most}", top)
    until = min((run.at for run in reader.runs_on([start])), default=0) if start else None
    names = [run.commit for run in reader.first_runs(branches, most, until)]
    return describe_commits(scope, names[names.index(start) :] if start in names else names)


def describe_commits(scope: HistoryScope, names: Sequence[str]) -> list[Commit]:
    full = [name for name in names if re.fullmatch(r"[\da-f]{40,64}", name)]
    known = _log(scope, "--no-walk", "--ignore-missing", *full) if full else []
    by_name = {each.commit: each for each in known}
    return [by_name.get(name, Commit(name)) for name in names]


def load_grid(
    reader: Reader, scope: HistoryScope, commits: Sequence[str], records: Sequence[Record]
) -> Grid:
    """Build the grid, including the jobs that the bot last saw running."""
    quarantine = in_force(quarantine_of(scope.project, scope.settings), today())
    found = rules.grid(commits, records, scope.settings.triage, quarantine)
    for snapshot in ledger.SNAPSHOTS.among(reader.connection, commits):
        row = found[snapshot.commit]
        for job in (
            rules.without_finished_jobs(snapshot, records).pending if snapshot.pending else ()
        ):
            if job not in row or row[job].state != "failed":  # It is red until its retry passes.
                row[job] = Cell("pending")
    return found


def known_good(reader: Reader, scope: HistoryScope) -> str | None:
    name = scope.settings.bot.known_good
    if tip := name and git.trunk_tip(scope.project, name):
        return tip
    return next((each.commit for each in ledger.PROMOTIONS.latest(reader.connection, 1)), None)


def _log(scope: HistoryScope, *arguments: str) -> list[Commit]:
    text = git.output(
        scope.project, "log", "-z", "--no-show-signature", LOG_FORMAT, *arguments, "--"
    )
    entries = (text or "").encode(errors="replace").decode().split("\0")[:-1]
    fields = (entry.split("\n", 3) for entry in entries)
    return [Commit(name, subject, author, int(at or 0)) for name, at, author, subject in fields]
