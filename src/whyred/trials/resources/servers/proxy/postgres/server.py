"""Make and remove databases on the user's PostgreSQL server. Their own are only read."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, Self

from whyred.trials.model.conditions import size_in_words
from whyred.trials.resources.servers.proxy.ledger import Entry, Header, Ledger
from whyred.trials.resources.servers.proxy.model import CannotCopy, View
from whyred.trials.resources.servers.proxy.postgres import cloning, dumping
from whyred.trials.resources.servers.proxy.postgres.cloning import EMPTY, OURS
from whyred.trials.resources.servers.proxy.postgres.spares import Spares
from whyred.trials.resources.servers.proxy.postgres.statements import escape_in_code
from whyred.trials.resources.servers.proxy.postgres.wire import (
    Connection,
    Login,
    PostgresError,
    Row,
    literal,
)

PREFIX_SIZE = len("whyred_") + 12 + 1
HOME = "postgres"  # The database of our own sessions
IN_USE, NO_SUCH_DATABASE, NOT_PERMITTED = "55006", "3D000", "42501"
SETTINGS = {"client_encoding": "UTF8", "statement_timeout": "0"}
SETTINGS |= {"default_transaction_read_only": "off", "synchronous_commit": "off"}
IS_THE_USERS = "16384"  # The first object id that is not the system's


class Source(NamedTuple):
    """A database that nobody uses, of which trials get copies."""

    name: str
    is_original: bool  # Whether it holds the user's data, and not only what a trial has made


class PostgresServer:
    def __init__(self, login: Login, home: str, prefix: str, connection: Connection) -> None:
        """`connection` stays open, by which other runs know that our copies are in use."""
        self.login, self.home, self.prefix, self.connection = login, home, prefix, connection
        self.identity, self.is_superuser, self.limit = "", False, 0
        self.entry: Entry | None = None
        self.settings = SETTINGS
        self.numbers = count(1)
        self.snapshots: dict[str, asyncio.Task[Source | None]] = {}  # By the original's name
        self.spares = Spares(self)
        self.readings: dict[tuple[object, ...], list[Row]] = {}  # By source and query
        self.idle: list[Connection] = []
        self.tasks: set[asyncio.Task[Any]] = set()
        self.snapshotting, self.dropping = asyncio.Lock(), asyncio.Lock()

    @classmethod
    async def connect(cls, login: Login, database: str) -> Self:
        """Raise PostgresError if the client could not log in either."""
        prefix = f"whyred_{os.urandom(6).hex()}_"
        for home in (HOME, database):
            try:
                parameters = SETTINGS | {"database": home, "application_name": prefix}
                self = cls(login, home, prefix, await Connection.open(login, parameters))
                break
            except PostgresError:
                if home == database:
                    raise
        self.login = replace(login, ask=None)
        if self.connection.version >= 14:
            self.settings = SETTINGS | {"idle_session_timeout": "0"}
            await self.connection.query("SET idle_session_timeout = 0")
        ((started, superuser),) = await self.connection.query(
            "SELECT extract(epoch FROM pg_postmaster_start_time()), current_setting('is_superuser')"
        )
        self.identity, self.is_superuser = f"postgres {started}", superuser == "on"
        return self

    async def begin(self, ledger: Ledger, limit: int) -> None:
        await self.remove_left(ledger)
        if not await self.connection.query(
            "SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolcreatedb)"
        ):
            raise CannotCopy(f"the role {self.login.user} may not create databases")
        header = Header("postgres", self.login.address, self.login.user, self.prefix)
        self.entry, self.limit = ledger.open(header), limit

    async def remove_left(self, ledger: Ledger) -> None:
        """Remove the copies of killed runs: this project's, and any whose run has no session."""
        entries = {entry.header.name: entry for entry in ledger.take_left(self.login.address)}
        abandoned = await self.connection.query(
            f"SELECT DISTINCT left(datname, {PREFIX_SIZE}) FROM pg_database "
            f"WHERE datname ~ '{OURS}\\d+_' AND pg_has_role(datdba, 'USAGE') "
            "EXCEPT SELECT application_name FROM pg_stat_activity"
        )
        for prefix in {*entries, *(str(name) for (name,) in abandoned)}:
            if re.fullmatch(OURS, prefix):
                with suppress(PostgresError):  # It is another role's, or another run is at it.
                    await self._remove_run(prefix)
                    entries[prefix].remove() if prefix in entries else None

    def databases(self, view: View, parent: Any) -> Any:
        from whyred.trials.resources.servers.proxy.postgres.databases import PostgresDatabases

        return PostgresDatabases(self, view, parent)

    def new_prefix(self) -> str:
        return f"{self.prefix}{next(self.numbers)}_"

    @asynccontextmanager
    async def session(self, database: str = "") -> AsyncIterator[Connection]:
        """Without a database it is one of our own, which are kept for the next use."""
        parameters = self.settings | {
            "database": database or self.home,
            "application_name": self.prefix,
        }
        is_reused = self.idle and not database and not self.idle[-1].reader.at_eof()
        connection = self.idle.pop() if is_reused else await Connection.open(self.login, parameters)
        try:
            yield connection
        except BaseException:
            connection.writer.close()
            raise
        if database or self.snapshotting.locked():  # The database of our own may be the template.
            await connection.close()
        else:
            self.idle.append(connection)

    async def query(self, sql: str, database: str = "") -> list[Row]:
        async with self.session(database) as connection:
            return await connection.query(sql)

    async def exists(self, name: str) -> bool:
        return bool(await self.query(f"SELECT FROM pg_database WHERE datname = {literal(name)}"))

    async def snapshot(self, name: str) -> Source | None:
        """Copy the user's database once, so that all trials start alike. None if there is none."""
        if name not in self.snapshots:
            self.snapshots[name] = self.start(self._snapshot(name))
        return await asyncio.shield(self.snapshots[name])

    async def remove(self, prefix: str) -> None:
        """Drop the databases whose names start so, and their spare copies."""
        self.readings = {k: v for k, v in self.readings.items() if not str(k[0]).startswith(prefix)}
        names = await self.spares.forget(prefix)
        async with self.dropping, self.session() as connection:
            for start in (prefix, *names):
                await cloning.drop(connection, start)

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Work goes on even if the trial that wanted it ends, until the server is closed."""
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        task.add_done_callback(self.tasks.discard)
        return task

    async def close(self) -> None:
        tasks = list(self.tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        try:
            if self.entry:
                await self._remove_run(self.prefix)
                self.entry.remove()
        finally:
            for each in (self.connection, *self.idle):
                each.writer.close()

    async def _remove_run(self, prefix: str) -> None:
        sessions = (
            f"pg_stat_activity WHERE application_name = '{prefix}' AND pid <> pg_backend_pid()"
        )
        async with self.session(self.home) as connection:
            # One of its sessions may be making a copy, which must not appear after we have looked.
            while await connection.query(f"SELECT pg_terminate_backend(pid) FROM {sessions}"):
                await asyncio.sleep(0.005)
            await cloning.drop(connection, prefix)

    async def _snapshot(self, name: str) -> Source | None:
        async with self.snapshotting:
            found = await self.connection.query(
                f"SELECT pg_database_size(oid) FROM pg_database WHERE datname = {literal(name)}"
            )
            if not found:
                return None
            if (size := int(str(found[0][0]))) > self.limit:
                sizes = f"{size_in_words(size)}, and `copy-limit` is {size_in_words(self.limit)}"
                raise CannotCopy(f"its database {name} takes {sizes}")
            is_empty = name == EMPTY or not await self._look_into(name)
            if is_empty and name in (HOME, EMPTY, "template1"):  # Often another role's, or in use
                return Source(EMPTY, is_original=False)
            target = f"{self.new_prefix()}start"
            if obstacle := await self._copy_original(name, target):
                await dumping.copy(self.connection, self.login, name, target, obstacle)
            await cloning.copy_settings(self.connection, name, target)
            return Source(target, is_original=True)

    async def _look_into(self, name: str) -> bool:
        """Return whether it holds anything. Raise CannotCopy if its copy would act on others."""
        found = await self.query(
            f"SELECT 'server', srvname::text FROM pg_foreign_server UNION ALL "
            f"SELECT 'code', prosrc FROM pg_proc WHERE oid >= {IS_THE_USERS} UNION ALL "
            f"(SELECT 'table', '' FROM pg_class WHERE oid >= {IS_THE_USERS} LIMIT 1) UNION ALL "
            f"SELECT 'schema', '' FROM pg_namespace WHERE oid >= {IS_THE_USERS} "
            "AND nspname !~ '^pg_'",
            name,
        )
        for kind, value in found:
            if kind == "server":
                raise CannotCopy(f"its database {name} is linked to the foreign server {value}")
            if kind == "code" and (words := escape_in_code(value or "")):
                raise CannotCopy(f"a function in its database {name} uses {words}")
        return bool(found)

    async def _copy_original(self, name: str, target: str) -> str:
        """Copy it as a template, or else return a clause that says why that is impossible."""
        others = await self.connection.query(
            f"SELECT coalesce(nullif(application_name, ''), 'a program') FROM pg_stat_activity "
            f"WHERE datname = {literal(name)} AND application_name <> '{self.prefix}' "
            "AND usesysid IS NOT NULL"
        )
        if others:  # The server would wait for them for 5 seconds, and let nobody in meanwhile.
            return f"{others[0][0]} is connected to its database {name}"
        while self.idle:
            await self.idle.pop().close()
        try:
            await cloning.create(self.connection, name, target)
        except PostgresError as error:
            if error.code == NOT_PERMITTED:
                return f"the role {self.login.user} does not own its database {name}"
            if error.code == IN_USE:
                return f"another program is connected to its database {name}"
            raise
        return ""
