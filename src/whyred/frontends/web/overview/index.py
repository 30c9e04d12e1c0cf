"""An index of the commits that have results. It is kept in memory, and reads only what is new."""

from collections.abc import Iterable
from math import inf
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, select

from whyred.ci.history import jobs
from whyred.ci.history.bot_log import COMMITS
from whyred.ci.history.marks import REWRITTEN
from whyred.ci.history.schema import files, marks, runs
from whyred.reports.contents import CommitFacts


class Source(NamedTuple):
    """A commit as one branch or pull request has reported it."""

    commit: str
    branch: str
    pull_request: int | None


class Activity(NamedTuple):
    first_at: float
    last_at: float
    build: float  # The lowest id of its builds, or infinity if none is a number
    is_from_ci: bool


class Index(Struct, frozen=True):
    sources: dict[Source, Activity] = {}
    revisions: dict[str, int] = {}  # By commit, the id of its newest file
    jobs: dict[str, frozenset[str]] = {}  # By commit, with shards merged
    facts: dict[str, CommitFacts] = {}
    last_file: tuple[int, str] = (0, "")  # Its id and digest
    rewritten: float | None = None
    generation: int = 0  # It rises when stored runs have changed, and not just been added to.


def updated(index: Index, connection: Connection) -> Index:
    """Return the same index if nothing is new."""
    rewritten = connection.scalar(select(marks.c.at).filter_by(key=REWRITTEN))
    # SQLite gives a deleted row's id to the next one.
    digest = connection.scalar(select(files.c.digest).filter_by(id=index.last_file[0])) or ""
    if (rewritten, digest) != (index.rewritten, index.last_file[1]):
        index = Index(rewritten=rewritten, generation=index.generation + 1)
    query = select(runs, files.c.id.label("file_id"), files.c.digest).join_from(files, runs)
    rows = connection.execute(query.where(files.c.id > index.last_file[0]).order_by(files.c.id))
    return _extended(index, rows, connection)


def _extended(index: Index, rows: Iterable[Any], connection: Connection) -> Index:
    sources, revisions, names, row = dict[Source, Activity](), {}, dict[str, set[str]](), None
    for row in rows:
        source, at = Source(row.commit, row.branch, row.pull_request), row.at
        build = int(row.build) if row.build.isdecimal() else inf
        own = Activity(at, at, build, bool(row.build) and not row.build.startswith("local "))
        old = sources.get(source) or index.sources.get(source) or own
        times = min(old.first_at, at), max(old.last_at, at)
        sources[source] = Activity(*times, min(old.build, build), old.is_from_ci or own.is_from_ci)
        revisions[row.commit] = row.file_id
        names.setdefault(row.commit, {*index.jobs.get(row.commit, ())}).add(jobs.whole(row.job))
    if not row:
        return index
    shared: dict[frozenset[str], frozenset[str]] = {}  # Most commits have the same jobs.
    frozen = ((commit, frozenset(some)) for commit, some in names.items())
    return replace(
        index,
        sources=index.sources | sources,
        revisions=index.revisions | revisions,
        jobs=index.jobs | {commit: shared.setdefault(some, some) for commit, some in frozen},
        facts=index.facts | {each.commit: each for each in COMMITS.among(connection, revisions)},
        last_file=(row.file_id, row.digest),
    )
