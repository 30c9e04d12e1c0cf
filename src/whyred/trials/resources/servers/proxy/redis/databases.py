"""One trial's Redis databases. Each number that it uses stands for a borrowed one."""

import asyncio
import hashlib
import os
import re
from typing import Any

from whyred.core.secrets.shapes import MASK
from whyred.trials.model.data import Stored
from whyred.trials.resources.servers.proxy.model import CannotCopy, Statement, View
from whyred.trials.resources.servers.proxy.redis.commands import LIST_KEYS
from whyred.trials.resources.servers.proxy.redis.server import Contents, RedisServer, Slot
from whyred.trials.resources.servers.proxy.redis.wire import RedisError

MOST_STORED = 1000  # Keys that are tried as the reason for a failure


class RedisDatabases:
    """See `Databases` for what its methods do."""

    kind = "redis"

    def __init__(self, server: RedisServer, view: View, parent: "RedisDatabases | None") -> None:
        self.server, self.view = server, view
        self.inherited: dict[int, Contents] = parent.frozen if parent else {}
        self.is_flushed: bool = bool(parent and parent.is_flushed)  # By FLUSHALL
        self.was_flushed = self.is_flushed
        self.slots: dict[int, Slot] = {}
        self.frozen: dict[int, Contents] = {}
        self.originals_used: dict[str, None] = {}
        self.channel_prefix = b"whyred-%b:" % os.urandom(6).hex().encode()
        self.copying = asyncio.Lock()

    async def slot(self, number: int) -> Slot:
        if number not in self.slots:
            with self.view.waiting():
                try:
                    await asyncio.shield(self._copy(number))
                except (EOFError, OSError):
                    raise CannotCopy("it has closed our connection") from None
        return self.slots[number]

    async def check_before_flush(self, slot: Slot) -> None:
        if await slot.foreign_keys():
            raise CannotCopy(f"another program has begun to use its database {slot.number}")

    async def flush_others(self, current: Slot) -> None:
        self.is_flushed = True
        for slot in self.slots.values():
            if slot is not current:
                await slot.empty()

    def names(self) -> list[str]:
        return list(map(str, self.slots))

    async def query(self, name: str, request: Any, *, at_start: bool) -> Any:
        """Run those commands, which each name one key. Without any, return each key and dump."""
        number = int(name)
        slot = await self.slot(number)
        if request is None:
            found = await (
                self._start_of(number) if at_start else self.server.read(slot.connection)
            )
            return {_label(number, key): (key, dump) for key, (_, dump) in found.items()}
        slot.add(command[1] for command in request)
        try:
            return await slot.connection.call_all(request)
        except RedisError as error:
            return str(error)

    async def stored(self, log: list[Statement]) -> list[Stored]:
        found = []
        for number, slot in self.slots.items():
            sent = [each for each in log if each.database == (self.server.identity, str(number))]
            lists = any(each.text.partition(" ")[0].encode() in LIST_KEYS for each in sent)
            named = {key for each in sent for key in each.keys}
            keys = await self._start_of(number)
            used = [key for key in keys if key in named or lists or slot.ran_a_script]
            found += [Stored(_label(number, key), "key") for key in used[:MOST_STORED]]
        return found

    async def freeze(self) -> None:
        self.frozen = {} if self.is_flushed != self.was_flushed else dict(self.inherited)
        for number, slot in self.slots.items():
            self.frozen[number] = await self.server.read(slot.connection)
        await self.discard()

    async def discard(self) -> None:
        async with self.copying:
            while self.slots:
                await self.server.give_up(self.slots.popitem()[1])

    async def _copy(self, number: int) -> None:
        async with self.copying:
            if number in self.slots:
                return
            contents = {} if self.is_flushed != self.was_flushed else await self._start_of(number)
            slot = await self.server.take_slot(contents, len(self.slots))
            try:
                await slot.fill(contents)
            except BaseException:
                await self.server.give_up(slot)
                raise
            self.slots[number] = slot
            if contents and self.server.snapshots.get(number):
                self.originals_used[f"redis database {number}"] = None

    async def _start_of(self, number: int) -> Contents:
        if number in self.inherited or self.was_flushed:
            return self.inherited.get(number, {})
        contents = await self.server.snapshot(number)
        if removed := {each.name for each in self.view.removals}:
            return {
                key: value for key, value in contents.items() if _label(number, key) not in removed
            }
        return contents


def shown_key(key: bytes) -> str:
    """A part that looks random may be a session's secret. A tag keeps such keys apart."""

    def masked(part: re.Match[str]) -> str:
        tag = hashlib.sha256(part[0].encode()).hexdigest()[:4]
        return f"{MASK}~{tag}" if re.search(r"\d", part[0]) else part[0]

    return re.sub(r"[A-Za-z\d+/=-]{16,}", masked, key.decode(errors="backslashreplace"))


def _label(number: int, key: bytes) -> str:
    return f"redis {shown_key(key)}" + (f" (db {number})" if number else "")
