"""Accept the trials' connections, on an event loop in a thread of its own."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from whyred.trials.model.data import Stored
from whyred.trials.resources.servers import listeners
from whyred.trials.resources.servers.candidates import OTHER_KIND
from whyred.trials.resources.servers.proxy.ledger import Ledger
from whyred.trials.resources.servers.proxy.model import (
    Address,
    CannotCopy,
    NoRoomYet,
    Server,
    Session,
    View,
)
from whyred.trials.resources.servers.proxy.postgres import session as postgres
from whyred.trials.resources.servers.proxy.postgres.server import HOME, PostgresServer
from whyred.trials.resources.servers.proxy.postgres.wire import Login, PostgresError
from whyred.trials.resources.servers.proxy.redis import session as redis
from whyred.trials.resources.servers.proxy.redis.server import RedisServer
from whyred.trials.resources.servers.proxy.redis.wire import Command, RedisError

T = TypeVar("T")
Known = TypeVar("Known", PostgresServer, RedisServer)
SILENCE = 2.0  # Seconds after which a client is taken to wait for a server that speaks first
RECOVERY, CLEARING_UP = 30.0, 120.0  # Seconds for each server
ENCRYPTED = "the tests encrypt their connections to it, or it is of another kind"
ENDED = (EOFError, OSError, asyncio.LimitOverrunError, ValueError)  # By either side, or garbled
REFUSED = (PostgresError, RedisError, CannotCopy, *ENDED)


class Route(NamedTuple):
    """Where a trial's connections to one server go."""

    view: View
    address: Address
    pid: int  # Of the process that asked first
    is_certain: bool  # Whether the server is known to be of a kind that we copy
    on_error: Callable[[Address, Exception], None]


class Proxy:
    """Any thread may `call` its coroutines."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.ledger, self.limit = Ledger(folder), limit
        self.servers: dict[str, Server] = {}  # By identity
        self.by_address: dict[Address, Any] = {}
        self.views: set[View] = set()
        self.problems: list[str] = []
        self.loop, self.finding = asyncio.new_event_loop(), asyncio.Lock()
        self.loop.set_exception_handler(lambda *_: None)  # It would print about dead trials.
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def close(self) -> None:
        self.call(self._close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    async def remove_left(self) -> None:
        """Remove a killed run's copies. Those behind a password wait for a trial's login."""
        for header in {entry.header.address: entry.header for entry in self.ledger.left}.values():
            with suppress(*REFUSED):
                async with asyncio.timeout(RECOVERY):
                    server: PostgresServer | RedisServer
                    if header.kind == "redis":
                        server = await RedisServer.connect(header.address, ())
                    else:
                        login = Login(header.address, header.user, tls=bool(header.address.port))
                        server = await PostgresServer.connect(login, HOME)
                    try:
                        await server.remove_left(self.ledger)
                    finally:
                        await server.close()

    async def listen(self, route: Route, saved: int = 0) -> int:
        """Return the port for that route. With `saved`, it is for that session of the parent's."""
        view, key = route.view, (route.address, saved)
        self.views.add(view)
        if key not in view.listeners:
            serve = partial(self._serve, route, saved)
            view.listeners[key] = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
        return int(view.listeners[key].sockets[0].getsockname()[1])

    async def save(self, view: View, ports: list[int]) -> list[int] | None:
        """Return those of the process's ports that are sessions, or None if it cannot pause."""
        await asyncio.sleep(0.002)  # For the ends of sessions that it has just closed
        view.saved = {}
        for port, session in list(view.sessions.items()):
            with suppress(*REFUSED):
                if port in ports and (make := await session.save()):
                    view.saved[port] = view.addresses[port], make
            if port in view.sessions and port not in view.saved:
                return None
        return list(view.saved)

    async def freeze(self, view: View) -> None:
        await self._disconnect(view)
        for part in view.parts.values():
            with suppress(*REFUSED):  # Its forks will meet the same trouble, and report it.
                await part.freeze()

    async def discard(self, view: View) -> None:
        await self._disconnect(view)
        self.views.discard(view)
        for part in view.parts.values():
            with suppress(*REFUSED):  # `close` tries again.
                await part.discard()

    async def stored(self, view: View) -> list[Stored]:
        found = []
        for part in list(view.parts.values()):
            with suppress(*REFUSED):
                found += await part.stored(view.log or [])
        return found

    async def answer(self, view: View, kind: str, *arguments: Any) -> Any:
        """Serve `probe/state/databases/`, which looks into a trial's copies."""
        with suppress(*REFUSED):
            if kind == "list":
                parts = view.parts.items()
                return [
                    (part.kind, server, name) for server, part in parts for name in part.names()
                ]
            if kind == "log":
                return [
                    (*each[:2], each.keys if each.may_write else None) for each in view.log or ()
                ]
            server, name, request, at_start = arguments
            return await view.databases_on(self.servers[server]).query(
                name, request, at_start=at_start
            )
        return None

    async def _serve(
        self, route: Route, saved: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        view, port, task = route.view, writer.get_extra_info("peername")[1], asyncio.current_task()
        assert task
        view.tasks.add(task)
        try:
            if saved:
                assert view.parent
                view.listeners.pop((route.address, saved)).close()
                session = view.parent.saved[saved][1](view)
            else:
                session = await self._new_session(route, reader)
            # We connect as the user, which is enough to log in at a Unix socket.
            if route.address.port or listeners.has_port(route.pid, port):
                view.sessions[port], view.addresses[port] = session, route.address
                await session.relay(reader, writer)
        except ENDED:
            pass
        except Exception as error:
            await asyncio.sleep(0.2 * isinstance(error, NoRoomYet))
            route.on_error(route.address, error)
        finally:
            view.sessions.pop(port, None)
            view.tasks.discard(task)
            writer.close()

    async def _new_session(self, route: Route, reader: asyncio.StreamReader) -> Session:
        """Tell the protocol by the client's first bytes, so that the server gets none of ours."""
        is_certain = route.is_certain or route.address in self.by_address
        with suppress(TimeoutError):
            async with asyncio.timeout(None if is_certain else SILENCE):
                if redis.is_start(head := await reader.readexactly(1)):
                    return redis.RedisSession(self._redis, route.address, route.view, head)
                if head == b"\0" and postgres.is_start(head := head + await reader.readexactly(7)):
                    return postgres.PostgresSession(self._postgres, route.address, route.view, head)
                if isinstance(self.by_address.get(route.address), RedisServer) and head.isalpha():
                    return redis.RedisSession(self._redis, route.address, route.view, head)
        raise CannotCopy(ENCRYPTED if is_certain else OTHER_KIND)

    async def _postgres(self, login: Login, database: str) -> PostgresServer:
        return await self._find(login.address, partial(PostgresServer.connect, login, database))

    async def _redis(self, address: Address, credentials: Command) -> RedisServer:
        return await self._find(address, partial(RedisServer.connect, address, credentials))

    async def _find(self, address: Address, connect: Callable[[], Awaitable[Known]]) -> Known:
        async with self.finding:
            if address not in self.by_address:
                server = await connect()
                try:
                    if server.identity not in self.servers:
                        await server.begin(self.ledger, self.limit)
                        self.servers[server.identity] = server
                finally:
                    if self.servers.get(server.identity) is not server:
                        await server.close()
                self.by_address[address] = self.servers[server.identity]
        found: Known = self.by_address[address]
        return found

    async def _disconnect(self, view: View) -> None:
        while view.listeners:
            view.listeners.popitem()[1].close()
        tasks = list(view.tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if view.counter:
            view.counter.close()
            view.counter = None

    async def _close(self) -> None:
        for view in self.views:
            await self._disconnect(view)
        for address, server in {s: (a, s) for a, s in self.by_address.items()}.values():
            try:
                await asyncio.wait_for(server.close(), CLEARING_UP)
            except REFUSED as error:
                self.problems.append(
                    f"We could not remove our copies from {listeners.name(*address)} "
                    f"({error or 'it did not answer'}). The next whyred in this project will."
                )
        rest = asyncio.all_tasks() - {asyncio.current_task()}
        for task in rest:
            task.cancel()
        await asyncio.gather(*rest, return_exceptions=True)
