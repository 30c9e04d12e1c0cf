"""One holder for all the databases that the trial uses."""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from os import stat
from os.path import realpath
from types import FrameType
from typing import Any, NamedTuple

from ...audit import sqlite_file
from ...link import Link
from ..holders import WHOLE, Change, Holder
from ..introspection import Absent
from ..places import Root, top
from ..writers import Writers
from . import statements
from .pieces import ROWS, SCHEMA, SEQUENCE, Contents, Database, Piece
from .postgres import Postgres
from .redis import Redis
from .sqlite import Sqlite, runner, unnoticed
from .statements import Statement

SERVERS = {"postgres": Postgres, "redis": Redis}


class Reading(NamedTuple):
    contents: dict[Database, Contents | None]
    sent: int  # Statements to servers so far
    traced: int  # The same, to SQLite


class Databases(Holder):
    def __init__(self, link: Link, counter: str, name_of_file: Callable[[str], str]) -> None:
        """whyred adds a byte to the `counter` file for each statement that it passes on."""
        self.link, self.counter, self.name_of_file = link, counter, name_of_file
        self.known: dict[object, Any] = {}  # Each Database, by its `log_name`
        self.cache: dict[Database, tuple[object, Contents | None]] = {}
        self.writers: Writers | None = None
        self.senders: list[dict[str, Any] | None] = []  # For each statement to a server
        self.traced: list[Statement] = []
        self.untraced: list[Any] = []  # Connections that are just being opened
        self.ours: set[int] = set()
        self.is_active = True
        link.ask("copies", ("follow", counter))
        sys.addaudithook(self._on_event)
        super().__init__(None, top(Root("process", "databases", "project")))

    def add_connection(self, connection: Any) -> None:
        """Add a SQLite connection that the state holds, and so outlives the test."""
        with suppress(Exception):  # It may be closed, or another thread's.
            database = self._sqlite(self._place_of(connection))
            if connection in database.connections:  # One object can have several holders.
                return
            database.connections.append(connection)
            database.start = database.read()
            self.untraced += [connection] if self.writers else []

    def watch(self, writers: Writers) -> None:
        """Note the lines that send each statement from now on."""
        if not self.writers:
            self.writers = writers
            writers.listeners.append(self._note_sender)
            writers.watch("new connections", self._trace_new_connections)
            sqlite = (each for each in self.known.values() if isinstance(each, Sqlite))
            self.untraced += [connection for each in sqlite for connection in each.connections]
            self._trace_new_connections()

    def read(self) -> Reading:
        for kind, server, name in self.link.ask("copies", ("list",)) or ():
            if (server, name) not in self.known:
                query = partial(self._query, server, name)
                self.known[server, name] = SERVERS[kind](name, query, self._count)
                self.known[server, name].log_name = server, name
        for each in self.known.values():
            if self.cache.get(each, (None,))[0] != (version := each.version()):
                self.cache[each] = version, each.read()
        contents = {each: found for each, (_, found) in self.cache.items()}
        return Reading(contents, self._count(), len(self.traced))

    def is_unchanged(self) -> bool:
        return bool(self.read().contents == self.saved.contents)

    def changes(self) -> Iterator[Change]:
        now, saved = self.read().contents, self.saved
        sent = self.link.ask("copies", ("log",)) if now else None
        senders = self.senders + [None] * len(sent or ())
        log = [
            Statement(*each)._replace(write=w) for each, w in zip(sent or (), senders, strict=False)
        ]
        log = log[saved.sent :] + self.traced[saved.traced :]
        for database, after in now.items():
            is_known = database in saved.contents
            before = saved.contents[database] if is_known else database.read(at_start=True)
            if before is not None and after is not None:
                own = [each for each in log if each.database == database.log_name]
                yield from self._changes_in(database, before, after, own)

    def _changes_in(
        self, database: Database, before: Contents, after: Contents, log: list[Statement]
    ) -> Iterator[Change]:
        # The rows of a new table come before it, so that they are named if they are enough.
        new_rows = {name: p for name, p in after.items() if p.kind == ROWS and name not in before}
        for name in {**before, **new_rows, **after}:
            old, new = before.get(name), after.get(name)
            if not _differ(old, new, before, after):
                continue
            piece = new or old
            assert piece
            details = {"name": name, "owner": database.label, "database": database.file}
            details |= database.describe(old, new)
            if statement := statements.author(log, old, new):
                details["statement"] = statements.shown(statement)
                if self.writers and statement.write:
                    self.writers.writes[name] = statement.write
            put_back = partial(_put_back, database, name, before, after)
            yield Change(self, piece.kind, WHOLE, Absent, Absent, put_back, details)

    def _query(self, server: str, name: str, request: Any, at_start: bool) -> Any:
        return self.link.ask("copies", ("query", server, name, request, at_start))

    def _count(self) -> int:
        try:
            return stat(self.counter).st_size
        except OSError:
            return 0

    def _note_sender(self, frame: FrameType | None) -> None:
        assert self.writers
        if new := self._count() - len(self.senders):
            self.senders += [self.writers.describe(frame)] * new

    def _sqlite(self, place: str | int) -> Any:
        if place not in self.known:
            file = place if isinstance(place, str) else ""
            self.known[place] = Sqlite(file, file and self.name_of_file(file), self.ours)
            self.known[place].log_name = place
        return self.known[place]

    def _on_event(self, event: str, arguments: Any) -> None:
        if not (event.startswith("sqlite3.c") and self.is_active) or get_ident() in self.ours:
            return
        with suppress(Exception):
            if event == "sqlite3.connect/handle":
                self.untraced += [arguments[0]] if self.writers else []
            elif (file := sqlite_file(arguments[0])) and realpath(file) not in self.known:
                database = self._sqlite(realpath(file))
                database.start = database.read()

    def _trace_new_connections(self) -> None:
        """A connection takes a callback only once it is open, which is after its audit event."""
        while self.untraced:
            connection = self.untraced.pop()
            with suppress(Exception):
                connection.set_trace_callback(
                    partial(self._on_statement, self._place_of(connection))
                )

    def _place_of(self, connection: Any) -> str | int:
        with unnoticed(self.ours):
            file: str = runner(connection)("PRAGMA database_list")[0][2]
        return realpath(file) if file else id(connection)

    def _on_statement(self, database: object, text: str) -> None:
        if self.writers and self.is_active and get_ident() not in self.ours:
            self.traced.append(
                Statement(database, text, None, self.writers.describe(sys._getframe()))
            )


def _differ(old: Piece | None, new: Piece | None, before: Contents, after: Contents) -> bool:
    """A piece that comes or goes with its table does not count, except for a new one's data."""
    if old and new:
        return bool(old.value != new.value)
    if old:
        return not old.parent or (old.parent in after and old.kind != ROWS)
    assert new
    if new.kind in (ROWS, SEQUENCE):  # A table that was there may have been too large to read.
        return bool(new.value) and (new.kind == SEQUENCE or new.parent not in before)
    return new.kind != SCHEMA or not new.parent or new.parent in before


def _put_back(database: Database, name: str, before: Contents, after: Contents) -> None:
    if name not in before or before[name].kind != SCHEMA:
        return database.put_back(before.get(name), after.get(name))
    # SQLite can only change a table by making it anew, which also takes all that belongs to it.
    is_made_anew = name not in after or isinstance(database, Sqlite)
    owned = {name, *(each for each, piece in before.items() if piece.parent == name)}
    for each, piece in before.items():
        if each == name or (is_made_anew and piece.parent in owned):
            with suppress(Exception):
                database.put_back(piece, after.get(each) if each == name else None)
