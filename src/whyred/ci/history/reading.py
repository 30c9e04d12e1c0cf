"""Query the history. A query's cost depends on its result, not on the size of the store."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, exists, func, or_, select, tuple_

from whyred.ci.grouping import chunks, grouped
from whyred.ci.history.model import Record, StoredDiagnosis
from whyred.ci.history.schema import (
    diagnoses,
    explained,
    failures,
    files,
    results,
    runs,
    test_id,
    tests,
)
from whyred.core.secrets.aliases import spellings
from whyred.reports.contents import Contents, Entry, Run, Signature, Status, Summary, packed

Names = Mapping[int, str]  # Test names, by id
RUN_COLUMNS = [runs.c[name] for name in Run.__struct_fields__]
SIGNATURE_COLUMNS = [failures.c[name] for name in Signature.__struct_fields__ if name != "more"]
FAILURES_OF_TESTS = failures.join(tests, tests.c.id == failures.c.test_id)


class Reader:
    """Queries one connection. Methods accept only runs that this same reader has returned."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._ids: dict[Run, int] = {}
        self._files: dict[Run, dict[int, Summary]] = {}
        self._on: dict[str, list[Run]] = {}  # By commit

    def runs_on(self, commits: Iterable[str]) -> list[Run]:
        """Return their runs, newest first."""
        commits = list(dict.fromkeys(commits))
        for some in chunks([each for each in commits if each not in self._on]):
            found = grouped(self._runs(runs.c.commit.in_(some)), lambda run: run.commit)
            self._on |= {commit: found[commit] for commit in some}
        every = (run for commit in commits for run in self._on[commit])
        return sorted(every, key=lambda run: (run.at, self._ids[run]), reverse=True)

    def count_runs(self, commits: Collection[str]) -> int:
        return self.connection.scalar(select(func.count()).where(runs.c.commit.in_(commits))) or 0

    def latest_runs(
        self,
        most: int,
        *,
        branch: str | None = None,
        pull_request: int | None = None,
        since: float = 0,
    ) -> list[Run]:
        """Return the matching runs, newest first."""
        fits = [runs.c.branch == branch] if branch else []
        fits += [runs.c.pull_request == pull_request] if pull_request else []
        fits += [runs.c.at >= since] if since else []
        return self._runs(*fits, most=most)

    def first_runs(
        self, branches: Iterable[str], most: int, until: float | None = None
    ) -> list[Run]:
        """Return each commit's first run, newest first, so a late retry moves no commit."""
        other = runs.alias()
        is_earlier = tuple_(other.c.at, other.c.id) < tuple_(runs.c.at, runs.c.id)
        # Appending "" keeps the planner on the commit index and off the branch index.
        same = other.c.commit == runs.c.commit, other.c.branch + "" == runs.c.branch
        fits: list[ColumnElement[bool]] = [~exists().where(*same, is_earlier)]
        fits += [] if until is None else [runs.c.at <= until]
        found = (
            r for name in branches for r in self._runs(runs.c.branch == name, *fits, most=most)
        )
        return sorted(found, key=lambda run: -run.at)[:most]

    def commit_starting(self, start: str) -> str | None:
        """Return the commit with this prefix, or None unless exactly one has it."""
        query = select(runs.c.commit).where(runs.c.commit > start).order_by(runs.c.commit)
        nearest = self.connection.scalars(query.distinct().limit(2))
        found: list[str] = [each for each in nearest if each.startswith(start)]
        return found[0] if start and len(found) == 1 else None

    def failing_tests(self, among: Collection[Run], *, then_passed: bool = False) -> dict[int, str]:
        """Return the tests that have a failed try in any of these runs."""
        query = select(tests.c.id, tests.c.name).select_from(FAILURES_OF_TESTS).distinct()
        if then_passed:
            own = results.c.file_id == failures.c.file_id, results.c.test_id == failures.c.test_id
            query = query.where(
                select(results.c.status).where(*own).scalar_subquery() != int(Status.FAILED)
            )
        return {row.id: row.name for row in self._of_failures(query, self._files_of(among))}

    def failures_of(self, test: str) -> Iterator[tuple[Run, Entry]]:
        """Yield each of the test's failures."""
        return self.failures(failures.c.test_id == test_id(test))

    def failures(self, *conditions: ColumnElement[bool]) -> Iterator[tuple[Run, Entry]]:
        """Yield the failures that meet the conditions, last stored first."""
        query = select(tests.c.name, *SIGNATURE_COLUMNS, failures.c.more, *RUN_COLUMNS)
        query = query.select_from(FAILURES_OF_TESTS.join(files).join(runs)).where(*conditions)
        size = len(Signature.__struct_fields__)
        for name, *parts in self._rows(query.order_by(failures.c.id.desc())):
            signature = Signature(*parts[:size])
            yield Run(*parts[size:]), Entry(name, Status.FAILED, signatures=(signature,))

    def tests_named(self, text: str, most: int) -> dict[int, str]:
        """Return the test with this id in any spelling, or else tests whose name contains it."""
        query = select(tests.c.id, tests.c.name).order_by(tests.c.name).limit(most)
        exact = (tests.c.id == test_id(name) for name in spellings(text))
        for fits in (*exact, tests.c.name.icontains(text, autoescape=True)):
            if found := {row.id: row.name for row in self._rows(query.where(fits))}:
                return found
        return {}

    def test_names(self, among: Collection[Run], *, but_not: Collection[Run] = ()) -> list[str]:
        """Return the tests that these runs have, even as skipped, and that `but_not` lack."""
        ours, theirs = (
            select(results.c.test_id).where(results.c.file_id.in_(self._files_of(some)))
            for some in (among, but_not)
        )
        # PostgreSQL plans a join badly for files that are newer than its statistics.
        ids = list(self.connection.scalars(ours.except_(theirs)))
        queries = (select(tests.c.name).where(tests.c.id.in_(some)) for some in chunks(ids))
        return [name for query in queries for name in self.connection.scalars(query)]

    def records(self, among: Collection[Run], names: Names) -> list[Record]:
        """Return the runs' records with the entries of the named tests."""
        return self._records(among, self._entries(self._files_of(among), names))

    def failing_records(self, among: Collection[Run]) -> list[Record]:
        """Return the runs' records with the entries that have a failed try."""
        signatures_of: dict[tuple[int, int], list[Signature]] = {}
        for some in chunks(file_ids := self._files_of(among)):
            signatures_of |= self._signatures(failures.c.file_id.in_(some))
        own = results.c.file_id == failures.c.file_id, results.c.test_id == failures.c.test_id
        query = select(results, tests.c.name).select_from(FAILURES_OF_TESTS).where(*own)
        rows = self._of_failures(query, file_ids)
        return self._records(
            among, ((row[0], _entry(row, row[-1], False, signatures_of)) for row in rows)
        )

    def whole_records(self, among: Collection[Run]) -> list[Record]:
        file_ids = self._files_of(among)
        return self._records(among, ((n, entry) for n in file_ids for entry in self._all_of(n)))

    def diagnoses(self, names: Names, commit: str = "") -> list[StoredDiagnosis]:
        """Return the tests' diagnoses, newest first, with those of others that explain them too.

        A diagnosis from a fork is untrusted text, so it counts only on its own commit.
        """
        of_commit = exists().where(runs.c.commit == diagnoses.c.commit)
        is_fork = runs.c.branch.contains(":")
        is_own = ~of_commit.where(is_fork), of_commit.where(~is_fork), diagnoses.c.commit == commit
        found = (
            k
            for some in chunks(names)
            for k in self.stored_diagnoses(tests.c.id.in_(some), or_(*is_own))
        )
        return sorted([*found, *self._explaining(names, or_(*is_own))], key=lambda each: -each.at)

    def diagnosis_counts(self, commits: Iterable[str]) -> dict[str, int]:
        query = select(diagnoses.c.commit, func.count()).group_by(diagnoses.c.commit)
        queries = (query.where(diagnoses.c.commit.in_(some)) for some in chunks(commits))
        return dict(row for each in queries for row in self._rows(each))

    def with_diagnosis(self, names: Names) -> dict[int, str]:
        """Return those of many tests for which `diagnoses` may find something."""
        ids = self.connection.scalars(
            select(diagnoses.c.test_id).union(select(explained.c.test_id))
        )
        return {key: names[key] for key in ids if key in names}

    def diagnosed_tests(self, naming: str = "") -> dict[int, str]:
        """Return the tests that have a diagnosis, or one that holds that string as a value."""
        query = select(tests.c.id, tests.c.name).join(diagnoses, diagnoses.c.test_id == tests.c.id)
        if naming:
            value = msgspec.json.encode(naming).decode()
            query = query.where(diagnoses.c.document.contains(value, autoescape=True))
        return {row.id: row.name for row in self._rows(query)}

    def _explaining(self, names: Names, is_own: ColumnElement[bool]) -> Iterator[StoredDiagnosis]:
        """Yield each under the name of the test that it explains, which its replay does not run."""
        explains = defaultdict(list)
        for some in chunks(names):
            for row in self._rows(select(explained).where(explained.c.test_id.in_(some))):
                explains[row.digest].append(names[row.test_id])
        for digest, others in explains.items():
            for stored in self.stored_diagnoses(diagnoses.c.digest == digest, is_own):
                note = f"This is the diagnosis of {stored.test}, whose cause explains this one too."
                notes = [note, *stored.document.get("notes", ())]
                document = stored.document | {"also": [], "look_alikes": [], "notes": notes}
                yield from (
                    StoredDiagnosis(test, stored.commit, stored.at, document) for test in others
                )

    def stored_diagnoses(self, *conditions: ColumnElement[bool]) -> Iterator[StoredDiagnosis]:
        joined = diagnoses.join(tests, tests.c.id == diagnoses.c.test_id)
        query = select(tests.c.name, diagnoses).select_from(joined).order_by(diagnoses.c.at)
        for row in self._rows(query.where(*conditions)):
            texts = row.document, row.replay
            yield StoredDiagnosis(row.name, row.commit, row.at, *map(msgspec.json.decode, texts))

    def whole_files(self) -> Iterator[tuple[Run, Contents, str]]:
        """Yield every stored file with its run and digest, oldest first."""
        query = select(files.c.id, files.c.digest, files.c.summary, *RUN_COLUMNS).join(runs)
        for file_id, digest, text, *run in list(self._rows(query.order_by(files.c.id))):
            summary = msgspec.json.decode(text, type=Summary)
            yield Run(*run), Contents(summary, packed(self._all_of(file_id))), digest

    def _records(
        self, among: Collection[Run], entries: Iterable[tuple[int, Entry]]
    ) -> list[Record]:
        run_of, found = self._files_of(among), defaultdict[Run, dict[str, Entry]](dict)
        for file_id, entry in entries:
            known = found[run_of[file_id]]
            known[entry.test] = _merged(known.get(entry.test), entry)
        return [Record(run, (*self._files[run].values(),), found[run]) for run in among]

    def _runs(self, *conditions: ColumnElement[bool], most: int | None = None) -> list[Run]:
        query = select(runs.c.id, *RUN_COLUMNS).where(*conditions)
        rows = self._rows(query.order_by(runs.c.at.desc(), runs.c.id.desc()).limit(most))
        found = {Run(*row[1:]): row[0] for row in rows}
        self._ids |= found
        return list(found)

    def _files_of(self, among: Collection[Run]) -> dict[int, Run]:
        missing = {self._ids[run]: run for run in among if run not in self._files}
        self._files |= {run: {} for run in missing.values()}
        decode = msgspec.json.Decoder(Summary).decode
        query = select(files.c.id, files.c.run_id, files.c.summary).order_by(files.c.id)
        for some in chunks(missing):
            for file_id, run_id, summary in self._rows(query.where(files.c.run_id.in_(some))):
                self._files[missing[run_id]][file_id] = decode(summary)
        return {file_id: run for run in among for file_id in self._files[run]}

    def _entries(self, file_ids: Iterable[int], names: Names) -> Iterator[tuple[int, Entry]]:
        for some_files in chunks(file_ids if names else ()):
            signatures_of = self._signatures(failures.c.file_id.in_(some_files), among=names)
            for some in chunks(names):
                fits = results.c.file_id.in_(some_files), results.c.test_id.in_(some)
                for row in self._rows(select(results).where(*fits)):
                    yield row[0], _entry(row, names[row[1]], False, signatures_of)

    def _all_of(self, file_id: int) -> Iterator[Entry]:
        signatures_of = self._signatures(failures.c.file_id == file_id, is_whole=True)
        joined = results.join(tests, tests.c.id == results.c.test_id)
        query = select(results, tests.c.name, tests.c.is_exact).select_from(joined)
        query = query.where(results.c.file_id == file_id).order_by(results.c.test_id)
        for row in self._rows(query):
            yield _entry(row, row[-2], row[-1], signatures_of)

    def _signatures(
        self,
        fits: ColumnElement[bool],
        among: Collection[int] | None = None,
        *,
        is_whole: bool = False,
    ) -> dict[tuple[int, int], list[Signature]]:
        query = select(failures.c.file_id, failures.c.test_id, *SIGNATURE_COLUMNS).where(fits)
        query = query.add_columns(failures.c.more) if is_whole else query
        found = defaultdict(list)
        for file_id, key, *parts in self._rows(query.order_by(failures.c.id)):
            if among is None or key in among:
                found[file_id, key].append(Signature(*parts))
        return found

    def _of_failures(self, query: Any, file_ids: Iterable[int]) -> Iterator[Any]:
        for some in chunks(file_ids):
            yield from self._rows(query.where(failures.c.file_id.in_(some)))

    def _rows(self, query: Any) -> Iterable[Any]:
        return self.connection.execute(query)


def _entry(
    row: Any, name: str, is_exact: bool, signatures_of: Mapping[Any, list[Signature]]
) -> Entry:
    file_id, key, status, tries, seconds, memory = row[:6]
    signatures = tuple(signatures_of.get((file_id, key), ()))
    return Entry(name, Status(status), seconds, tries, is_exact, signatures, memory)


def _merged(one: Entry | None, other: Entry) -> Entry:
    """Merge a test's entries from two files of one run, which may be two legs of a matrix."""
    if not one:
        return other
    signatures = tuple(dict.fromkeys((*one.signatures, *other.signatures)))
    status, seconds = max(one.status, other.status), max(one.seconds, other.seconds)
    tries, memory = max(one.tries, other.tries), max(one.memory, other.memory)
    return Entry(one.test, status, seconds, tries, False, signatures, memory)
