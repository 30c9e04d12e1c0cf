"""An index of the commits that have results. It is kept in memory, and reads only what is new."""

from typing import NamedTuple, Self

from msgspec import Struct
from sqlalchemy import Connection, select

from whyred.ci.history.marks import REWRITTEN
from whyred.ci.history.schema import files, marks, runs


class Source(NamedTuple):
    """A commit as one branch or pull request has reported it."""

    commit: str
    branch: str
    pull_request: int | None


class Activity(NamedTuple):
    first_at: float
    last_at: float
    build: float  # The lowest id of its builds, or infinity if none is a number


class Index(Struct, frozen=True):
    sources: dict[Source, Activity] = {}
    revisions: dict[str, int] = {}  # By commit, the id of its newest file
    jobs: frozenset[tuple[str, str | None]] = frozenset()  # With the branch, if no pull request's
    last_file: tuple[int, str] = (0, "")  # Its id and digest
    rewritten: float | None = None
    generation: int = 0  # It rises when stored runs have changed, and not just been added to.

    def updated(self, connection: Connection) -> Self:
        rewritten = connection.scalar(select(marks.c.at).filter_by(key=REWRITTEN))
        # SQLite gives a deleted row's id to the next one.
        digest = connection.scalar(select(files.c.digest).filter_by(id=self.last_file[0])) or ""
        if (rewritten, digest) == (self.rewritten, self.last_file[1]):
            return self._extended(connection)
        return type(self)(rewritten=rewritten, generation=self.generation + 1)._extended(connection)

    def _extended(self, connection: Connection) -> Self:
        query = select(files.c.id, files.c.digest, runs).join(runs).order_by(files.c.id)
        rows = connection.execute(query.where(files.c.id > self.last_file[0]))
        sources, revisions, jobs, last = dict[Source, Activity](), {}, set(), None
        for file_id, digest, _, commit, job, _, build, branch, number, at in rows:
            source, last = Source(commit, branch, number), (file_id, digest)
            own = Activity(at, at, int(build) if build.isdecimal() else float("inf"))
            first_at, last_at, lowest = sources.get(source) or self.sources.get(source) or own
            sources[source] = Activity(min(first_at, at), max(last_at, at), min(lowest, own.build))
            revisions[commit] = file_id
            jobs.add((job, None if number else branch))
        if not last:
            return self
        grown = self.sources | sources, self.revisions | revisions, self.jobs | jobs
        return type(self)(*grown, last, self.rewritten, self.generation)
