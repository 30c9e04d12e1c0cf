"""What the proxy needs from each kind of server, and what one trial sees through it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, Protocol

from whyred.trials.model.data import Removal, Stored

MOST_ROWS = 64  # Of a table's newest, which can be left out one by one


class Address(NamedTuple):
    host: str  # For a Unix socket its path, or "@" and an abstract name
    port: int

    async def connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if self.port:
            return await asyncio.open_connection(self.host, self.port)
        is_abstract = self.host.startswith("@")
        return await asyncio.open_unix_connection(
            "\0" + self.host[1:] if is_abstract else self.host
        )


class CannotCopy(Exception):
    """No trial can have a copy of this server. The argument is a clause that says why."""


class EscapesCopy(CannotCopy):
    """A trial has sent something that would act beyond its copy."""


class NoRoomYet(Exception):
    """Other trials hold all the room for copies, so this one must run again later."""


class Statement(NamedTuple):
    database: tuple[str, str]  # The server's identity, and the database's name
    text: str
    keys: tuple[bytes, ...] = ()  # Of a Redis command
    may_write: bool = False  # Whether a Redis command may change them or, with none, any


class Session(Protocol):
    """One connection of a trial."""

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve the client until either side closes."""

    async def save(self) -> "Callable[[View], Session] | None":
        """Return a maker of equal sessions for forks, or None if its state cannot be repeated."""


class Databases(Protocol):
    """One trial's copies on one server. Each is made when the trial first uses it."""

    kind: str  # "postgres" or "redis"
    originals_used: dict[str, None]  # Labels of the copies of the user's own data that it has used

    def names(self) -> list[str]:
        """Return the databases that it may have changed."""

    async def query(self, name: str, request: Any, *, at_start: bool) -> Any:
        """Read or write a copy, for the probe. `at_start` asks about it as the trial got it."""

    async def stored(self, log: list[Statement]) -> list[Stored]:
        """Return what those statements may have found in the user's own data."""

    async def freeze(self) -> None:
        """Keep the copies as they are, as the start of forks. No session is open."""

    async def discard(self) -> None: ...


class Server(Protocol):
    identity: str  # The same at each of its addresses

    def databases(self, view: "View", parent: Any) -> Databases:
        """`parent` holds the frozen copies from which these start, if there are any."""

    async def close(self) -> None:
        """Remove every copy."""


class View:
    """The copies that one process and its descendants see."""

    def __init__(
        self, parent: "View | None", removals: tuple[Removal, ...], is_proof: bool
    ) -> None:
        """A proof gets only copies that no trial has used."""
        self.parent, self.removals, self.is_proof = parent, removals, is_proof
        self.parts: dict[str, Databases] = {}  # By the server's identity
        self.sessions: dict[int, Session] = {}  # By the client's port
        self.saved: dict[int, tuple[Address, Callable[[View], Session]]] = {}  # Once it has paused
        self.addresses: dict[int, Address] = {}  # Of each session
        self.listeners: dict[tuple[Address, int], asyncio.Server] = {}
        self.tasks: set[asyncio.Task[None]] = set()
        self.users = 1  # Its process, and each view that starts from it
        self.log: list[Statement] | None = None  # Kept only on request
        self.counter: BinaryIO | None = None  # Gets a byte for each entry of the log
        self.copying, self.waited = 0, 0.0  # Copies under way, and the seconds that they took

    def databases_on(self, server: Server) -> Any:
        if server.identity not in self.parts:
            earlier = (view.parts.get(server.identity) for view in self.ancestors())
            self.parts[server.identity] = server.databases(self, next(filter(None, earlier), None))
        return self.parts[server.identity]

    def ancestors(self) -> Iterator["View"]:
        view = self
        while view.parent:
            yield (view := view.parent)

    def note(self, statement: Statement) -> None:
        """Call it before the server gets the statement, so the probe sees it before the reply."""
        if self.log is not None:
            self.log.append(statement)
            if self.counter:
                self.counter.write(b".")

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Mark the time that the trial waits for a copy, which is not its own."""
        began = time.monotonic()
        self.copying += 1
        try:
            yield
        finally:
            self.copying -= 1
            self.waited += time.monotonic() - began


async def until_either_ends(*relays: Any) -> None:
    tasks = [asyncio.ensure_future(each) for each in relays]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
