"""Pass one client's commands to its trial's copies, and the replies back."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from whyred.trials.resources.servers.proxy.model import (
    Address,
    CannotCopy,
    EscapesCopy,
    Session,
    Statement,
    View,
    until_either_ends,
)
from whyred.trials.resources.servers.proxy.redis import commands, wire
from whyred.trials.resources.servers.proxy.redis.databases import RedisDatabases, shown_key
from whyred.trials.resources.servers.proxy.redis.server import RedisServer
from whyred.trials.resources.servers.proxy.redis.wire import Command, Connection, RedisError

OPENING = (b"AUTH", b"HELLO", b"CLIENT SETNAME", b"CLIENT SETINFO", b"CLIENT MAINT_NOTIFICATIONS")
UNKNOWN_SCRIPT = b"0" * 40

FindServer = Callable[[Address, Command], Awaitable[RedisServer]]


class Saved(NamedTuple):
    opening: list[Command]
    number: int


class RedisSession:
    """See `Session` for what its public methods do."""

    def __init__(
        self, find: FindServer, address: Address, view: View, start: bytes | Saved
    ) -> None:
        """`start` is the client's first byte, unless a fork takes the session over."""
        self.find, self.address, self.view = find, address, view
        self.head = start if isinstance(start, bytes) else b""
        self.opening: list[Command] = list(start.opening) if isinstance(start, Saved) else []
        self.number = start.number if isinstance(start, Saved) else 0
        self.is_repeatable = True
        self.has_sent_a_script = False  # One that computes keys, since the transaction began

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        command = await wire.read_command(reader, self.head)
        self.upstream = Connection(*await self.address.connect())
        try:
            await self.upstream.call_all(self.opening)
            while not await self._open(command, writer):
                command = await wire.read_command(reader)
            await until_either_ends(
                self._pass_commands(command, reader), self._pass_replies(writer)
            )
        except RedisError as error:
            raise CannotCopy(f"it refuses a command that a copy needs ({error})") from None
        finally:
            self.upstream.writer.close()

    async def save(self) -> Callable[[View], Session] | None:
        saved = Saved(self.opening, self.number)
        if not self.is_repeatable:
            return None
        return partial(RedisSession, self.find, self.address, start=saved)

    async def _open(self, command: Command, writer: asyncio.StreamWriter) -> bool:
        """Answer a command of the login, or else move the connection to a copy and return True."""
        name = commands.name_of(command) if command else b""
        if name in OPENING:
            self.upstream.writer.write(wire.encoded(command))
            reply = await wire.read_reply(self.upstream.reader, raw := bytearray())
            self.opening += [] if isinstance(reply, RedisError) else [command]
            writer.write(raw)
            return False
        try:
            server = await self.find(self.address, _credentials(self.opening))
        except RedisError as error:
            if not str(error).startswith("NOAUTH"):
                raise
            writer.write(b"-%b\r\n" % str(error).encode())
            return False
        self.databases: RedisDatabases = self.view.databases_on(server)
        if name == b"SELECT" and (numbers := self._numbers(name, command)):
            self.number = numbers[1]
        slot = await self.databases.slot(self.number)
        await self.upstream.call(b"SELECT", b"%d" % slot.number)
        return bool(command)

    async def _pass_commands(self, command: Command, reader: asyncio.StreamReader) -> None:
        while True:
            if command:
                self.upstream.writer.write(wire.encoded(await self._translated(list(command))))
                await self.upstream.writer.drain()
            command = await wire.read_command(reader)

    async def _translated(self, command: list[bytes]) -> Command:
        databases, name = self.databases, commands.name_of(command)
        slot, keys = await databases.slot(self.number), await self._keys(name, command)
        slot.add(keys)
        places = databases.server.places.get(name)
        are_keys = places and not places.vary  # Else some may be values, and secret.
        shown = " ".join(
            [name.decode(errors="replace"), *map(shown_key, keys[: 3 if are_keys else 0])]
        )
        may_write = name.startswith(b"FLUSH") or bool(places and not places.only_reads)
        database = databases.server.identity, str(self.number)
        self.view.note(Statement(database, shown, tuple(keys), may_write))
        for at, number in self._numbers(name, command).items():
            other = await databases.slot(number)
            other.add(keys)
            command[at] = b"%d" % other.number
            self.number = number if name == b"SELECT" else self.number
        if name in commands.CHANNELS:
            self._prefix_channels(name, command)
        elif name in (b"FLUSHDB", b"FLUSHALL"):
            await databases.check_before_flush(slot)
            if name == b"FLUSHALL":
                await databases.flush_others(slot)
            command[0] = b"FLUSHDB"
        elif name in (*commands.SCRIPTS, *commands.SCRIPTS_BY_HASH, b"SCRIPT LOAD") and command[2:]:
            if self._check_script(name, command) and name != b"SCRIPT LOAD":
                self.has_sent_a_script = True
                await slot.expect_script()
        elif name in (b"MULTI", b"WATCH", b"EXEC", b"DISCARD", b"UNWATCH"):
            self.is_repeatable = name not in (b"MULTI", b"WATCH")
            if name == b"EXEC" and self.has_sent_a_script:  # A queued one runs only now.
                await slot.expect_script()
            self.has_sent_a_script = False
        return command

    async def _keys(self, name: bytes, command: Command) -> Command:
        """Raise EscapesCopy for any command that is not known to stay inside its database."""
        if name in (*commands.HARMLESS, *commands.CHANNELS, b"SELECT", b"FLUSHDB", b"FLUSHALL"):
            return ()
        if not (places := await self.databases.server.key_places(name)):
            return ()  # The server will say that it is unknown.
        if (
            name in commands.ESCAPING
            or name.startswith(b"FT.")
            or not (places.first or places.vary)
        ):
            words = name.decode(errors="replace")
            raise EscapesCopy(f"a test sends it {words}, which acts beyond one database")
        is_script = name in commands.SCRIPTS or name in commands.SCRIPTS_BY_HASH
        return command[3:] if is_script else places.keys_of(command)

    def _numbers(self, name: bytes, command: Command) -> dict[int, int]:
        """Return the valid numbers of databases by their places. The server rejects any other."""
        words = ((at, command[at]) for at in commands.number_places(name, command) if command[at:])
        numbers = {at: int(word) for at, word in words if word.isdigit() and len(word) < 20}
        return {at: number for at, number in numbers.items() if number < self.databases.server.size}

    def _prefix_channels(self, name: bytes, command: list[bytes]) -> None:
        if name == b"PUBSUB CHANNELS" and not command[2:]:
            command.append(b"*")
        channels = command[commands.CHANNELS[name]]
        if any(channel.startswith(b"__key") for channel in channels):
            raise EscapesCopy("a test listens to its keyspace notifications")
        command[commands.CHANNELS[name]] = [self.databases.channel_prefix + c for c in channels]
        self.is_repeatable &= b"SUBSCRIBE" not in name

    def _check_script(self, name: bytes, command: list[bytes]) -> bool:
        """Return whether it may make keys that the command does not name."""
        known = self.databases.server.scripts
        if name in commands.SCRIPTS_BY_HASH:
            if command[1].lower() not in known:  # The client then sends the script, which we read.
                command[1] = UNKNOWN_SCRIPT
            return known.get(command[1].lower(), False)
        script = command[2 if name == b"SCRIPT LOAD" else 1]
        if words := commands.escape_in_script(script):
            raise EscapesCopy(f"a test's script sends it {words}, which acts beyond one database")
        digest = hashlib.sha1(script).hexdigest().encode()
        return known.setdefault(digest, commands.computes_keys(script))

    async def _pass_replies(self, writer: asyncio.StreamWriter) -> None:
        prefix = self.databases.channel_prefix
        while True:
            line, value = await wire.read_token(self.upstream.reader)
            if value is None:
                writer.write(line)
            else:
                writer.write(line[:1] + wire.bulk(value.removeprefix(prefix))[1:])
            await writer.drain()


def is_start(head: bytes) -> bool:
    return head == b"*"


def _credentials(opening: list[Command]) -> Command:
    for command in reversed(opening):
        words = [word.upper() for word in command]
        if b"AUTH" in words[:3]:
            at = words.index(b"AUTH")
            return command[at + 1 : at + 3]
    return ()
