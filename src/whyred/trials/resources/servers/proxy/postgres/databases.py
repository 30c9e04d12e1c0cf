"""One trial's databases. Each name that it uses stands for one with the trial's own prefix."""

import asyncio
import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from whyred.trials.model.data import Stored
from whyred.trials.resources.servers.proxy.model import CannotCopy, EscapesCopy, Statement, View
from whyred.trials.resources.servers.proxy.postgres import tables
from whyred.trials.resources.servers.proxy.postgres.cloning import OURS
from whyred.trials.resources.servers.proxy.postgres.server import (
    NO_SUCH_DATABASE,
    PostgresServer,
    Source,
)
from whyred.trials.resources.servers.proxy.postgres.statements import Listing, Sql
from whyred.trials.resources.servers.proxy.postgres.tables import SHORT_WAIT
from whyred.trials.resources.servers.proxy.postgres.wire import (
    PostgresError,
    Query,
    Row,
    identifier,
    literal,
    strings,
)

if TYPE_CHECKING:
    from whyred.trials.resources.servers.proxy.postgres.session import PostgresSession

LONGEST_NAME = 63  # Bytes


class PostgresDatabases:
    """See `Databases` for what its methods do."""

    kind = "postgres"

    def __init__(
        self, server: PostgresServer, view: View, parent: "PostgresDatabases | None"
    ) -> None:
        self.server, self.view, self.parent = server, view, parent
        self.prefix = server.new_prefix()
        self.copies: dict[str, asyncio.Task[Source | None]] = {}  # By the name that the trial uses
        self.changed: dict[str, None] = {}
        self.committed: set[str] = set()  # In the others, only sequences can have changed.
        self.replaced: set[str] = set()  # Those that it has created, dropped or altered
        self.originals_used: dict[str, None] = {}
        self.sessions: list[PostgresSession] = []  # The one that was used last is last.
        self.starts: dict[str, str] = {}  # Second copies, which stay as the trial got them

    def real_name(self, name: str) -> str:
        if len(strings(self.prefix + name)) <= LONGEST_NAME:
            return self.prefix + name
        return self.prefix + hashlib.sha256(strings(name)).hexdigest()[:20]

    def with_own_names(self, data: bytes) -> bytes:
        """Turn the real names in a value or a message into those that the trial knows."""
        for name in sorted(self.copies, key=len, reverse=True):
            data = data.replace(strings(self.real_name(name))[:-1], strings(name)[:-1])
        return data

    async def ensure(self, name: str) -> Source | None:
        """Make the trial's copy, if there is such a database, and return what it was made from."""
        if name not in self.copies:
            self.copies[name] = self.server.start(self._copy(name))
        if not self.copies[name].done():
            with self.view.waiting():
                await asyncio.wait([self.copies[name]])
        try:
            return self.copies[name].result()
        except (PostgresError, EOFError, OSError) as error:
            raise CannotCopy(f"a copy of its database {name} failed ({error})") from None

    async def translate(self, sql: Sql, database: str) -> str:
        """Return the SQL to send in its place, from a session in that database."""
        if words := sql.escape:
            raise EscapesCopy(f"a test sends it {words}, which acts beyond one database")
        if not sql.leaves_no_trace:
            self.changed[database] = None
            if await self._is_original(database):
                self.originals_used[f"postgres {database}"] = None
        parts = dict.fromkeys(sql.own_name_spans(database), literal(self.real_name(database)))
        for spell, named in ((identifier, sql.databases()), (literal, sql.updated_database())):
            for span, name in named.items():
                await self.ensure(name)
                self.changed[name] = None
                self.replaced.add(name)
                self.committed.add(name)
                parts[span] = spell(self.real_name(name))
        if listings := list(sql.listings()):
            for name in self._inherited():
                await self.ensure(name)
            parts |= {
                each.span: self._own_part_of(each, "tableoid" in sql.bare) for each in listings
            }
            parts |= dict.fromkeys(sql.current_database_spans(), f"{literal(database)}::name")
        return sql.replaced(parts)

    def names(self) -> list[str]:
        return list(self.changed)

    async def query(self, name: str, request: Any, *, at_start: bool) -> Any:
        """Return rows, an error's message, or None if there is no such database."""
        verb, *arguments = request
        sessions = [each for each in self.sessions[::-1] if each.database == name]
        if verb in ("has failed", "roll back"):
            failed = [each for each in sessions if each.status == b"E"]
            for each in failed if verb == "roll back" else ():
                await each.query("ROLLBACK; BEGIN")  # Its client takes it to be open.
            return bool(failed)
        self.committed |= {name} if verb == "write" else set()
        work = partial(self._write if verb == "write" else _read, *arguments)
        source = await self.ensure(name)
        try:
            if at_start:
                return source and await self._read_start(name, source, *arguments)
            # What an open transaction has written shows only in its own session.
            if session := next((each for each in sessions if each.is_in_transaction), None):
                return await session.within_transaction(work, keeps_changes=verb == "write")
            async with self.server.session(self.real_name(name)) as connection:
                return await work(connection.query)
        except PostgresError as error:
            return None if error.code == NO_SUCH_DATABASE else str(error)

    async def stored(self, log: list[Statement]) -> list[Stored]:
        found = []
        for name in self.changed:
            if f"postgres {name}" in self.originals_used and (real := await self._start_of(name)):
                sent = [each.text for each in log if each.database == (self.server.identity, name)]
                with suppress(PostgresError):  # We may not read what the trial's own role may.
                    async with self.server.session(real) as connection:
                        found += await tables.used_by(connection.query, name, sent)
        return found

    async def freeze(self) -> None:
        await self._give_back(self.changed)

    async def discard(self) -> None:
        self.server.start(self._remove())

    async def _write(self, sql: str, table: str, query: Query) -> list[Row]:
        if table:
            return await tables.write(query, table, sql, self.server.is_superuser)
        return await query(f"{SHORT_WAIT}; {sql}; SET LOCAL lock_timeout = DEFAULT")

    async def _read_start(self, name: str, source: Source, sql: str) -> list[Row]:
        """Many trials start from the same source, and reading it takes another copy."""
        readings, key = self.server.readings, (source.name, self.view.removals, sql)
        if key not in readings:
            async with self.server.session(str(await self._start_of(name))) as connection:
                readings[key] = await _read(sql, connection.query)
        return readings[key]

    async def _remove(self) -> None:
        await self._give_back(self.committed)
        await self.server.remove(self.prefix)

    async def _give_back(self, kept: Collection[str]) -> None:
        await asyncio.gather(*self.copies.values(), return_exceptions=True)
        for name, task in list(self.copies.items()):
            source = None if task.cancelled() or task.exception() else task.result()
            if source and name in kept:
                self.server.spares.note_lost(source.name)
            elif source:
                real, is_used = self.real_name(name), name in self.changed
                await self.server.spares.give_back(source.name, real, is_used=is_used)
            if name not in kept:
                del self.copies[name]

    async def _copy(self, name: str) -> Source | None:
        if source := await self._source_of(name):
            await self._copy_to(self.real_name(name), name, source)
        return source

    async def _copy_to(self, real: str, name: str, source: Source) -> None:
        await self.server.spares.take(source.name, real, may_be_used=not self.view.is_proof)
        if (
            (removals := self.view.removals)
            and source.is_original
            and name not in self._inherited()
        ):
            self.changed[name] = None
            self.committed.add(name)
            async with self.server.session(real) as connection:
                await tables.remove(connection.query, name, removals, self.server.is_superuser)

    async def _source_of(self, name: str) -> Source | None:
        for earlier in self._ancestors():
            if name in earlier.copies:
                real, is_original = earlier.real_name(name), await earlier._is_original(name)
                return Source(real, is_original) if await self.server.exists(real) else None
        return await self.server.snapshot(name)

    async def _start_of(self, name: str) -> str | None:
        if name not in self.starts and (source := await self.ensure(name)):
            self.starts[name] = real = self.real_name(f"{len(self.starts)} at the start")
            await self._copy_to(real, name, source)
        return self.starts.get(name)

    async def _is_original(self, name: str) -> bool:
        source = await self.ensure(name)
        return bool(source and source.is_original and name not in self.replaced)

    def _ancestors(self) -> Iterator["PostgresDatabases"]:
        each = self
        while each.parent:
            yield (each := each.parent)

    def _inherited(self) -> list[str]:
        return [name for earlier in self._ancestors() for name in earlier.copies]

    def _own_part_of(self, listing: Listing, with_tableoid: bool) -> str:
        """Return a query that lists the trial's databases or sessions, under the names it knows."""
        names = {self.real_name(name): name for name in self.copies}
        name = f"{literal(json.dumps(names))}::jsonb ->> datname::text"
        name = f"coalesce({name}, substr(datname, {len(self.prefix) + 1}))"
        table = f"pg_catalog.{listing.table}"
        first = "tableoid, " if with_tableoid and listing.table == "pg_database" else ""
        rows = (
            f"SELECT {first}(jsonb_populate_record(t, jsonb_build_object('datname', {name}))).* "
            f"FROM {table} t WHERE datname ~ '^{re.escape(self.prefix)}'"
        )
        if listing.table == "pg_database":
            hidden = f"{literal(json.dumps(list(self.copies)))}::jsonb ? datname::text"
            rows += f" UNION ALL SELECT {first}* FROM {table}"
            rows += f" WHERE NOT (datname ~ '{OURS}' OR {hidden})"
        return f"({rows})" if listing.has_alias else f"({rows}) {listing.table}"


async def _read(sql: str, query: Query) -> list[Row]:
    return await query(f"{SHORT_WAIT}; {sql}")
