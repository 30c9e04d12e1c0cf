"""Read and write a SQLite database: a file, or the memory of one of the tests' connections."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import PurePath
from typing import Any

from .pieces import (
    MOST_BYTES,
    ROWS,
    SCHEMA,
    SEQUENCE,
    Contents,
    Database,
    Piece,
    Row,
    quoted,
    rows_of,
)

MOST_ROWS = 100_000  # Of one table
OBJECTS = "SELECT type, name, tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"

Run = Callable[[str], list[tuple[Any, ...]]]


class Sqlite(Database):
    label = "sqlite"

    def __init__(self, file: str, shown: str, ours: set[int]) -> None:
        """`ours` holds the thread's id while we use SQLite, to tell that from the tests' use."""
        self.file, self.ending, self.ours = file, f" in {shown}" if shown else "", ours
        self.connections: list[Any] = []  # The tests' own, which something keeps open
        self.start: Contents | None = {}
        self.version = self._version

    def _version(self) -> object:
        found: list[object] = []
        for path in (self.file, f"{self.file}-wal") if self.file else ():
            with suppress(OSError):
                found.append(((status := os.stat(path)).st_mtime_ns, status.st_size))
        for each in self.connections:
            with suppress(Exception):
                found += [each.total_changes, each.in_transaction]
        # A rollback, a change to the schema or a quick second write may show in none of these.
        return object() if _is_small(self.file) else found

    def read(self, *, at_start: bool = False) -> Contents | None:
        if at_start:
            return self.start
        if self.file and not os.path.exists(self.file):
            return {}
        try:
            with self._running() as run:
                return self._read(run)
        except Exception:  # It is closed, locked, encrypted, or another thread's.
            return None

    def put_back(self, before: Piece | None, after: Piece | None) -> None:
        with self._running() as run:
            ((checks,),) = run("PRAGMA foreign_keys")
            run("PRAGMA foreign_keys = OFF")
            run("SAVEPOINT whyred")
            try:
                for statement in _undoing(before, after):
                    run(statement)
            finally:
                run("RELEASE whyred")
                run(f"PRAGMA foreign_keys = {checks:d}")

    def describe(self, before: Piece | None, after: Piece | None) -> dict[str, Any]:
        piece, found = after or before, super().describe(before, after)
        assert piece
        if piece.kind == SEQUENCE:
            return found | {"before": str(before.value if before else 0)}
        return found | ({"table": piece.handle[0]} if piece.kind == ROWS else {})

    def spell(self, table: Piece, row: tuple[str, ...]) -> Row:
        return list(zip(table.handle[1], row, strict=False))

    def _read(self, run: Run) -> Contents:
        contents: Contents = {}
        room = MOST_BYTES
        for kind, name, table, sql in run(OBJECTS):
            label, owner = f"sqlite {name}{self.ending}", f"sqlite {table}{self.ending} (table)"
            if name == "sqlite_sequence":
                for each, value in run("SELECT name, seq FROM sqlite_sequence"):
                    start = f"sqlite {each}{self.ending}"
                    contents[f"{start} (sequence)"] = Piece(
                        SEQUENCE, value, (each,), f"{start} (table)", each
                    )
            if name.startswith("sqlite_"):
                continue
            drop = f"DROP {kind} IF EXISTS {_name(name)}"
            parent = "" if name == table else owner
            contents[f"{label} ({kind})"] = Piece(SCHEMA, sql, (name,), parent, drop)
            if kind == "table" and room > 0 and not sql.upper().startswith("CREATE VIRTUAL"):
                columns = [column[1] for column in run(f"PRAGMA table_info({_name(name)})")]
                values = ", ".join(f"quote({_name(column)})" for column in columns)
                rows = run(f"SELECT {values} FROM {_name(name)} LIMIT {MOST_ROWS + 1}")
                if len(rows) <= MOST_ROWS:
                    room -= sum(len(value) for row in rows for value in row)
                    handle = _name(name), columns
                    contents[label] = Piece(ROWS, Counter(rows), (name,), owner, handle)
        return contents

    @contextmanager
    def _running(self) -> Iterator[Run]:
        """What an open transaction has written shows only through its own connection."""
        theirs = [each for each in self.connections if not self.file or _is_writing(each)]
        with unnoticed(self.ours):
            if theirs:
                yield runner(theirs[0])
                return
            address = f"{PurePath(self.file).as_uri()}?mode=rw"
            with closing(sys.modules["_sqlite3"].Connection(address, timeout=0.2, uri=True)) as own:
                yield runner(own)


@contextmanager
def unnoticed(ours: set[int]) -> Iterator[None]:
    ours.add(thread := get_ident())
    try:
        yield
    finally:
        ours.discard(thread)


def runner(connection: Any) -> Run:
    """Return a function that runs SQL, whatever factories the connection has."""

    def run(sql: str) -> list[tuple[Any, ...]]:
        with closing(sys.modules["_sqlite3"].Cursor(connection)) as cursor:
            cursor.row_factory, theirs, connection.text_factory = None, connection.text_factory, str
            try:
                return list(cursor.execute(sql))
            finally:
                connection.text_factory = theirs

    return run


def _undoing(before: Piece | None, after: Piece | None) -> Iterator[str]:
    piece = after or before
    assert piece
    if piece.kind == SEQUENCE:
        name = quoted(piece.handle)
        yield f"DELETE FROM sqlite_sequence WHERE name = {name}"
        yield from (
            [f"INSERT INTO sqlite_sequence VALUES ({name}, {before.value})"] if before else []
        )
    elif piece.kind == SCHEMA:
        yield from [after.handle] if after else []
        yield from [before.value] if before else []
    else:
        (table, columns), old = piece.handle, rows_of(before)
        extra = rows_of(after) - old
        for row in extra:  # This takes its equals too, which are then inserted again.
            tests = (f"quote({_name(c)}) = {quoted(v)}" for c, v in zip(columns, row, strict=True))
            yield f"DELETE FROM {table} WHERE {' AND '.join(tests)}"
        missing = old - rows_of(after) + Counter({row: old[row] for row in extra})
        names = ", ".join(map(_name, before.handle[1] if before else ()))
        for row in missing.elements():
            yield f"INSERT INTO {table} ({names}) VALUES ({', '.join(row)})"


def _name(name: str) -> str:
    return quoted(name, '"')


def _is_writing(connection: Any) -> bool:
    with suppress(Exception):
        return bool(connection.in_transaction)
    return False


def _is_small(file: str) -> bool:
    return not (file and os.path.exists(file)) or os.path.getsize(file) < MOST_BYTES // 16
