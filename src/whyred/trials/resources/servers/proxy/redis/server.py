"""Borrow unused database numbers on the user's Redis server. Their own databases are only read."""

import asyncio
import hashlib
import re
import sys
import time
from collections.abc import Iterable
from itertools import chain
from typing import Any, Self

from whyred.trials.model.conditions import size_in_words
from whyred.trials.resources.servers.proxy.ledger import Entry, Header, Ledger
from whyred.trials.resources.servers.proxy.model import Address, CannotCopy, NoRoomYet, View
from whyred.trials.resources.servers.proxy.redis.commands import KeyPlaces
from whyred.trials.resources.servers.proxy.redis.wire import Command, Connection, RedisError

MOST_KEYS, MOST_BYTES = 100_000, 64 << 20  # Of one database, as each trial's copy is written anew
MOST_NUMBERS, BATCH = 2**31 - 1, 1000
ADOPT_AFTER, PING_EVERY, SESSIONS_END = 0.05, 0.5, 2.0  # Seconds
HEADROOM = 64 << 20  # Bytes below `maxmemory`, at which the server would evict the user's keys

Contents = dict[bytes, tuple[bytes, bytes]]  # By key, its time to live and what DUMP gives


class Slot:
    """A number that was empty and unused when we took it. We delete only keys that are ours."""

    def __init__(self, number: int, connection: Connection, entry: Entry) -> None:
        """The connection stays open, by which other runs know that the number is taken."""
        self.number, self.connection, self.entry = number, connection, entry
        self.own = entry.lines()  # Digests of the keys that we or our trial have named
        self.ran_a_script = False  # One that makes keys which no command names
        self.foreign: set[bytes] = set()  # Keys that appeared while no such script was running
        self.has_new_script = False
        self.adopting: asyncio.Task[None] | None = None

    def add(self, keys: Iterable[bytes]) -> None:
        if new := set(map(_digest, keys)) - self.own:
            self.own |= new
            self.entry.add(new)

    async def expect_script(self) -> None:
        """Call this just before sending one. The keys that appear as it runs count as ours."""
        if not self.adopting:
            self.foreign.update(await self.foreign_keys())
        self.ran_a_script = self.has_new_script = True
        self.adopting = self.adopting or asyncio.create_task(self._adopt_new_keys())

    async def _adopt_new_keys(self) -> None:
        while self.has_new_script:
            self.has_new_script = False
            await asyncio.sleep(ADOPT_AFTER)
            keys = await self.connection.keys(sys.maxsize)
            if not self.connection.writer.is_closing():
                self.add(set(keys) - self.foreign)
        self.adopting = None

    def _is_ours(self, key: bytes) -> bool:
        return _digest(key) in self.own or bool(self.adopting and key not in self.foreign)

    async def fill(self, contents: Contents) -> None:
        self.add(contents)
        commands = [(b"RESTORE", key, *value) for key, value in contents.items()]
        for at in range(0, len(commands), BATCH):
            await self.connection.call_all(commands[at : at + BATCH])

    async def foreign_keys(self) -> list[bytes]:
        keys = await self.connection.keys(sys.maxsize)
        return [key for key in keys if not self._is_ours(key)]

    async def empty(self) -> None:
        keys = await self.connection.keys(sys.maxsize)
        own = list(filter(self._is_ours, keys))
        for at in range(0, len(own), BATCH):
            await self.connection.call(b"DEL", *own[at : at + BATCH])

    async def give_up(self) -> None:
        if self.adopting:
            self.adopting.cancel()  # It stays set, so that the last script's keys go too.
        try:
            await self._await_sessions()
            await self.empty()
            self.entry.remove()
            await self.connection.call(b"SELECT", b"0")  # Closing frees the number only later.
        finally:
            self.connection.writer.close()

    async def _await_sessions(self) -> None:
        """The server may not yet have run the last commands of a session that we have closed."""
        deadline = time.monotonic() + SESSIONS_END
        while await _users(self.connection, self.number) > 1 and time.monotonic() < deadline:
            await asyncio.sleep(0.002)


class RedisServer:
    def __init__(self, address: Address, credentials: Command, connection: Connection) -> None:
        self.address, self.credentials, self.connection = address, credentials, connection
        self.identity, self.size = "", 0  # The size is its count of numbers.
        self.snapshots: dict[int, Contents] = {}
        self.slots: set[Slot] = set()
        self.asked_for: set[int] = {0}  # By the tests, which may be running elsewhere too
        self.places: dict[bytes, KeyPlaces | None] = {}
        self.scripts: dict[
            bytes, bool
        ] = {}  # By hash, whether each that we have read computes keys
        self.pinging: asyncio.Task[None] | None = None
        self.choosing = asyncio.Lock()

    @classmethod
    async def connect(cls, address: Address, credentials: Command) -> Self:
        """Raise RedisError if the server refuses those credentials, or their use of INFO."""
        self = cls(address, credentials, await Connection.open(address, credentials))
        try:
            self.identity = f"redis {(await self.connection.facts()).get('run_id', address)}"
        except BaseException:
            self.connection.writer.close()
            raise
        return self

    async def begin(self, ledger: Ledger, limit: int) -> None:
        await self.remove_left(ledger)
        self.ledger, self.limit = ledger, min(limit, MOST_BYTES)
        facts = await self.connection.facts()
        if (mode := facts.get("redis_mode", "standalone")) != "standalone":
            raise CannotCopy(f"it is a Redis {mode}")
        self.size = await self._count_numbers()
        self.pinging = asyncio.create_task(self._keep_alive())

    async def remove_left(self, ledger: Ledger) -> None:
        for entry in ledger.take_left(self.address):
            number = int(entry.header.name)
            await Slot(number, await self.open(number), entry).give_up()

    def databases(self, view: View, parent: Any) -> Any:
        from whyred.trials.resources.servers.proxy.redis.databases import RedisDatabases

        return RedisDatabases(self, view, parent)

    async def open(self, number: int) -> Connection:
        return await Connection.open(self.address, self.credentials, number)

    async def key_places(self, name: bytes) -> KeyPlaces | None:
        """Return None for a command that the server does not know."""
        if name not in self.places:
            (info,) = await self.connection.call(b"COMMAND", b"INFO", name)
            self.places[name] = None
            if info:
                flags, first, last, step = info[2], *map(int, info[3:6])
                vary = b"movablekeys" in flags or name == b"XGROUP"  # That one has subcommands.
                self.places[name] = KeyPlaces(first, last, step, vary, b"readonly" in flags)
        return self.places[name]

    async def snapshot(self, number: int) -> Contents:
        """Read the user's database once, so that all trials start alike."""
        async with self.choosing:
            self.asked_for.add(number)
            if number not in self.snapshots:
                is_ours = any(slot.number == number for slot in self.slots)
                self.snapshots[number] = {} if is_ours else await self._read_original(number)
        return self.snapshots[number]

    async def read(self, connection: Connection) -> Contents:
        keys, size = await connection.keys(MOST_KEYS), 0
        if len(keys) > MOST_KEYS:
            raise CannotCopy(f"one of its databases has over {MOST_KEYS:,} keys")
        contents = {}
        for at in range(0, len(keys), BATCH):
            part = keys[at : at + BATCH]
            values = await connection.call_all([(b"DUMP", key) for key in part])
            lives = await connection.call_all([(b"PTTL", key) for key in part])
            for key, life, value in zip(part, lives, values, strict=True):
                if value is not None and life != b"-2":  # Else it has expired meanwhile.
                    contents[key] = b"0" if life == b"-1" else b"%d" % max(int(life), 1), value
                    size += len(value)
            if size > self.limit:
                raise CannotCopy(f"one of its databases takes over {size_in_words(self.limit)}")
        return contents

    async def take_slot(self, contents: Contents, own: int) -> Slot:
        """`own` is how many slots the trial has already."""
        async with self.choosing:
            is_lent = len(self.slots) > own  # One may come back after the facts were read.
            facts = await self.connection.facts()
            # Values take several times their dumped size.
            needed = HEADROOM + 8 * sum(len(key) + len(v) + 16 for key, (_, v) in contents.items())
            if 0 < int(facts.get("maxmemory", 0)) < int(facts.get("used_memory", 0)) + needed:
                raise CannotCopy("a copy could make it evict keys, as it is near its maxmemory")
            taken = self.asked_for | {slot.number for slot in self.slots}
            # People like the first numbers and the last, so those come last.
            for number in chain(range(self.size - 2, 0, -1), [self.size - 1]):
                is_free = number not in taken and f"db{number}" not in facts
                if is_free and (slot := await self._take(number)):
                    return slot
        if is_lent:
            raise NoRoomYet
        raise CannotCopy("it has no empty and unused database number for a copy")

    async def give_up(self, slot: Slot) -> None:
        await slot.give_up()
        self.slots.discard(slot)

    async def close(self) -> None:
        if self.pinging:
            self.pinging.cancel()
        try:
            for slot in list(self.slots):
                await self.give_up(slot)
        finally:
            self.connection.writer.close()

    async def _keep_alive(self) -> None:
        """The server may close a connection that is idle."""
        while True:
            await asyncio.sleep(PING_EVERY)
            connections = (self.connection, *(slot.connection for slot in self.slots))
            await asyncio.gather(*(c.call(b"PING") for c in connections), return_exceptions=True)

    async def _take(self, number: int) -> Slot | None:
        connection = await self.open(number)
        if await _users(connection, number) > 1 or await connection.call(b"DBSIZE") != b"0":
            connection.writer.close()
            return None
        entry = self.ledger.open(Header("redis", self.address, "", str(number)))
        self.slots.add(slot := Slot(number, connection, entry))
        return slot

    async def _read_original(self, number: int) -> Contents:
        connection = await self.open(number)
        try:
            return await self.read(connection)
        finally:
            connection.writer.close()

    async def _count_numbers(self) -> int:
        """CONFIG may be forbidden, so this tries the numbers."""
        low, high = 1, MOST_NUMBERS
        while low < high:
            middle = (low + high + 1) // 2
            try:
                await self.connection.call_all(
                    [(b"SELECT", b"%d" % (middle - 1)), (b"SELECT", b"0")]
                )
                low = middle
            except RedisError:
                high = middle - 1
        return low


async def _users(connection: Connection, number: int) -> int:
    return len(re.findall(rb" db=%d " % number, await connection.call(b"CLIENT", b"LIST")))


def _digest(key: bytes) -> str:
    """A key's name may be a secret, such as a session's."""
    return hashlib.sha256(key).hexdigest()[:20]
