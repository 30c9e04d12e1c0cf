"""Pass one client's messages to and from its trial's copy of the database that it asks for."""

import asyncio
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from whyred.trials.resources.servers.proxy.model import (
    Address,
    CannotCopy,
    EscapesCopy,
    Session,
    Statement,
    View,
    until_either_ends,
)
from whyred.trials.resources.servers.proxy.postgres import wire
from whyred.trials.resources.servers.proxy.postgres.databases import PostgresDatabases
from whyred.trials.resources.servers.proxy.postgres.server import PostgresServer
from whyred.trials.resources.servers.proxy.postgres.statements import Sql
from whyred.trials.resources.servers.proxy.postgres.wire import (
    Channel,
    Connection,
    Login,
    Message,
    PostgresError,
    Query,
    Row,
    literal,
    strings,
    text,
)

LONGEST_START = 10_000  # Bytes, as in the server
NOT_IN_PG_HBA = "28000"
# What a new session cannot be given
UNREPEATABLE = """
SELECT FROM pg_class WHERE relnamespace = pg_my_temp_schema() UNION ALL
SELECT FROM pg_listening_channels() UNION ALL SELECT FROM pg_cursors UNION ALL
SELECT FROM pg_prepared_statements WHERE from_sql UNION ALL
SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""

FindServer = Callable[[Login, str], Awaitable[PostgresServer]]


@dataclass
class Start:
    """How a session begins. One that a fork takes over begins with its parent's state."""

    login: Login
    parameters: dict[str, str]
    version: int
    key: bytes = b""  # With which the client cancels a statement
    settings: list[Row] | None = None
    prepared: dict[bytes, bytes] = field(default_factory=dict)  # Parse messages by name


class PostgresSession:
    """See `Session` for what its public methods do."""

    def __init__(
        self, find: FindServer, address: Address, view: View, start: bytes | Start
    ) -> None:
        """`start` is the client's first eight bytes, unless a fork takes the session over."""
        self.find, self.address, self.view, self.first = find, address, view, start
        self.status, self.is_busy = b"", True  # The status is that of the server's last "ready".
        self.has_begun = False  # A transaction, by what the client has sent so far
        self.custom_settings: dict[str, None] = {}
        self.replies: asyncio.Queue[Message] | None = None  # While a query of ours runs
        self.turn = asyncio.Lock()

    @property
    def is_in_transaction(self) -> bool:
        return self.status == b"T" and not self.is_busy

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.client, first = Channel(reader, writer), self.first
        # A fork may never use what it has taken over, and then needs no copy.
        waiting = await self.client.receive() if isinstance(first, Start) else []
        if not (start := first if isinstance(first, Start) else await self._read_start(first)):
            return
        self.start = replace(start, prepared=dict(start.prepared))
        self.database = start.parameters.get("database") or start.login.user
        try:
            server = await self.find(start.login, self.database)
        except PostgresError as error:
            return await self.client.send((b"E", error.body))
        self.databases: PostgresDatabases = self.view.databases_on(server)
        if not await self._connect():
            return
        self.databases.sessions.append(self)
        try:
            await (self._greet() if start.settings is None else self._take_over(start.settings))
            self.status, self.is_busy = b"I", False
            await until_either_ends(self._pass_requests(waiting), self._pass_replies())
        finally:
            self.databases.sessions.remove(self)
            if self.replies:
                self.replies.put_nowait((b"E", b"Mthe session has ended\0"))
                self.replies.put_nowait((b"Z", b""))
            self.upstream.writer.close()

    async def save(self) -> Callable[[View], Session] | None:
        if isinstance(start := self.first, Start) and not self.status:  # It was never used here.
            return partial(self._like, start)
        if self.status != b"I" or self.is_busy or await self.query(UNREPEATABLE):
            return None
        others = ", ".join(map(literal, ["role", *self.custom_settings]))
        settings = await self.query(
            "SELECT name, setting FROM pg_settings WHERE source = 'session' "
            "AND name !~ '^transaction_' UNION ALL SELECT name, current_setting(name, true) "
            f"FROM unnest(ARRAY[{others}]) name WHERE current_setting(name, true) IS NOT NULL"
        )
        names = {name for (name,) in await self.query("SELECT name FROM pg_prepared_statements")}
        prepared = {name: body for name, body in self.start.prepared.items() if text(name) in names}
        login = replace(self.start.login, ask=None)
        start = replace(self.start, login=login, settings=settings, prepared=prepared)
        return partial(self._like, start)

    async def query(self, sql: str) -> list[Row]:
        """Run SQL of our own in the client's session, which is idle. The client sees none of it."""
        async with self.turn:
            self.replies = replies = asyncio.Queue[Message]()
            await self.upstream.send((b"Q", strings(sql)))
            messages = [await replies.get()]
            while messages[-1][0] != b"Z":
                messages.append(await replies.get())
        return wire.rows_of(messages)

    async def within_transaction(
        self, work: Callable[[Query], Awaitable[list[Row]]], *, keeps_changes: bool
    ) -> list[Row]:
        """An error of ours must not abort the client's transaction, nor our locks outlast us."""
        undo = "ROLLBACK TO whyred; "
        await self.query("SAVEPOINT whyred")
        try:
            rows = await work(self.query)
            undo = "" if keeps_changes else undo
            return rows
        finally:
            await self.query(f"{undo}RELEASE whyred")

    def _like(self, start: Start, view: View) -> Session:
        return PostgresSession(self.find, self.address, view, start)

    async def _read_start(self, head: bytes) -> Start | None:
        """We decline encryption, as we must read the messages. Most clients then go on without."""
        reader, writer, wants_tls = self.client.reader, self.client.writer, False
        while (code := int.from_bytes(head[4:])) in (wire.TLS, wire.GSS):
            wants_tls |= code == wire.TLS
            writer.write(b"N")
            try:
                head = await reader.readexactly(8)
            except (EOFError, ConnectionError):
                if await _accepts(self.address, head):
                    raise CannotCopy("the tests require an encrypted connection to it") from None
                return None
        body = await reader.readexactly(min(int.from_bytes(head[:4]), LONGEST_START) - 8)
        if code == wire.CANCEL:
            await _cancel(self.address, self.view, body)
            return None
        words = text(body).split("\0")
        parameters = dict(zip(words[:-2:2], words[1::2], strict=False))
        if parameters.get("replication", "off").lower() not in ("off", "false", "no", "0"):
            raise EscapesCopy("a test opens a replication connection to it")
        login = Login(self.address, parameters.get("user", ""), wants_tls, ask=self._ask_password)
        return Start(login, parameters, code)

    async def _ask_password(self) -> str:
        """We log in for the client, as we need sessions of our own too. It stays in memory."""
        await self.client.send((b"R", wire.number(wire.CLEARTEXT)))
        ((_, body),) = await self.client.receive(1)
        return text(body.rstrip(b"\0"))

    async def _connect(self) -> bool:
        start, databases = self.start, self.databases
        is_copied = await databases.ensure(self.database)
        parameters = start.parameters | {"database": databases.real_name(self.database)}
        try:
            self.upstream = await Connection.open(start.login, parameters, start.version)
        except PostgresError as error:
            if is_copied and error.code in (NOT_IN_PG_HBA, "08P01") and "whyred_" in str(error):
                raise CannotCopy("it admits the tests only to certain databases") from None
            await self.client.send((b"E", databases.with_own_names(error.body)))
            return False
        return True

    async def _greet(self) -> None:
        await self.client.send(*self.upstream.greeting)
        self.start.key = dict(self.upstream.greeting).get(b"K", b"")

    async def _take_over(self, settings: list[Row]) -> None:
        self.custom_settings = {str(name): None for name, _ in settings if "." in str(name)}
        calls = (f"set_config({literal(str(n))}, {literal(str(v))}, false)" for n, v in settings)
        await self.upstream.query(f"SELECT {', '.join(calls)}")
        for body in self.start.prepared.values():
            await self.upstream.send((b"P", await self._translated_parse(body)), (b"S", b""))
            while (await self.upstream.receive(1))[0][0] != b"Z":
                pass

    async def _pass_requests(self, messages: list[Message]) -> None:
        while True:
            messages = messages or await self.client.receive()
            async with self.turn:
                self.is_busy = True
                translated = [(kind, await self._translated(kind, body)) for kind, body in messages]
                await self.upstream.send(*translated)
            messages = []

    async def _translated(self, kind: bytes, body: bytes) -> bytes:
        if kind == b"Q":
            self._note(sql := Sql(text(body[:-1])))
            return strings(await self.databases.translate(sql, self.database))
        if kind == b"P":
            self.start.prepared[body.partition(b"\0")[0]] = body
            return await self._translated_parse(body)
        if kind == b"B" and (parse := self.start.prepared.get(body.split(b"\0", 2)[1])):
            self._note(Sql(text(parse.split(b"\0", 2)[1])))
        elif kind == b"F":  # A call of a function, as for large objects
            self.databases.changed[self.database] = None
            self.databases.committed.add(self.database)
        return body

    async def _translated_parse(self, body: bytes) -> bytes:
        name, sql, types = body.split(b"\0", 2)
        return (
            name
            + b"\0"
            + strings(await self.databases.translate(Sql(text(sql)), self.database))
            + types
        )

    def _note(self, sql: Sql) -> None:
        sessions = self.databases.sessions
        sessions.append(sessions.pop(sessions.index(self)))
        if "set" in sql.text[:40].lower():
            self.custom_settings |= dict.fromkeys(sql.custom_settings)
        may_commit, self.has_begun = sql.effect(in_transaction=self.has_begun)
        if may_commit and (self.database in self.databases.changed or not sql.leaves_no_trace):
            self.databases.committed.add(self.database)
        self.view.note(Statement((self.databases.server.identity, self.database), sql.text))

    async def _pass_replies(self) -> None:
        prefix = self.databases.prefix.encode()
        while True:
            messages = []
            for kind, body in await self.upstream.receive():
                if self.replies and kind != b"A":  # A notification is the client's.
                    self.replies.put_nowait((kind, body))
                    self.replies = None if kind == b"Z" else self.replies
                else:
                    messages.append((kind, self._renamed(kind, body) if prefix in body else body))
                    if kind == b"E" and b"cross-database references" in body:
                        raise EscapesCopy("a test puts a database's name before a table's")
                if kind == b"Z":
                    self.status, self.is_busy = body, False
                    self.has_begun &= (
                        body != b"I"
                    )  # Its BEGIN may have been skipped after an error.
            await self.client.send(*messages)

    def _renamed(self, kind: bytes, body: bytes) -> bytes:
        if kind in (b"E", b"N"):
            return self.databases.with_own_names(body)
        if kind != b"D":
            return body
        # Only a whole value is replaced, as one inside a binary array has a length before it.
        known = {strings(self.databases.real_name(n))[:-1]: n for n in self.databases.copies}
        values = (strings(known[v])[:-1] if v in known else v for v in wire.columns(body))
        sized = (struct.pack("!i", -1) if v is None else wire.number(len(v)) + v for v in values)
        return body[:2] + b"".join(sized)


def is_start(head: bytes) -> bool:
    code = int.from_bytes(head[4:8])
    return head[:2] == b"\0\0" and (code >> 16 == 3 or code in (wire.CANCEL, wire.TLS, wire.GSS))


async def _accepts(address: Address, request: bytes) -> bool:
    """A client that leaves after our refusal would have stayed, if the server agrees to encrypt."""
    reader, writer = await address.connect()
    try:
        writer.write(request)
        return await reader.read(1) in (b"S", b"G")
    finally:
        writer.close()


async def _cancel(address: Address, view: View, key: bytes) -> None:
    """A fork's client still has the key of its parent's session."""
    for each in view.sessions.values():
        if isinstance(each, PostgresSession) and each.status and each.start.key == key:
            key = dict(each.upstream.greeting).get(b"K", key)
    reader, writer = await address.connect()
    with suppress(ConnectionError):
        writer.write(wire.framed(b"", wire.number(wire.CANCEL) + key))
        await reader.read()
    writer.close()
