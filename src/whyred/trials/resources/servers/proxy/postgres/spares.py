"""Keep copies ready, since making and dropping a database takes longer than most trials."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

from whyred.trials.resources.servers.proxy.postgres import cloning
from whyred.trials.resources.servers.proxy.postgres.wire import PostgresError, identifier, literal

if TYPE_CHECKING:
    from whyred.trials.resources.servers.proxy.postgres.server import PostgresServer

SEQUENCES = "SELECT oid, oid::regclass FROM pg_class WHERE relkind = 'S' AND relpersistence <> 't'"


class Spares:
    """All are by the name of their source.

    A *used* copy has had only transactions that were rolled back, and its sequences are set back.
    It holds the same data as a new one, though new rows may land elsewhere in its files.
    """

    def __init__(self, server: "PostgresServer") -> None:
        self.server = server
        self.new: dict[str, list[asyncio.Task[str]]] = {}
        self.used = defaultdict[str, list[str]](list)
        self.resets: dict[str, str] = {}  # The SQL that sets a copy's sequences back
        self.coming_back: set[str] = {cloning.EMPTY}  # Whose last copy could be used again

    async def take(self, source: str, target: str, *, may_be_used: bool) -> None:
        """Give a copy that name."""
        if may_be_used and self.used[source]:
            await self._rename(self.used[source].pop(), target)
            return
        ready = self.new.setdefault(source, [])
        spare = ready.pop(0) if ready else self.server.start(self._make(source))
        if not ready and source not in self.coming_back:
            ready.append(self.server.start(self._make(source, after=spare)))
        await self._rename(await spare, target)

    async def give_back(self, source: str, name: str, *, is_used: bool) -> None:
        """If that fails, the copy keeps a name under which it is dropped."""
        if source not in self.new or (is_used and source not in self.resets):
            return
        with suppress(PostgresError):
            # This waits until the trial's last statement has ended.
            spare = await self._rename(name, f"{self.server.new_prefix()}spare")
            if reset := self.resets.get(source) if is_used else "":
                await self.server.query(reset, spare)
            self.used[source].append(spare)
            self.coming_back.add(source)

    def note_lost(self, source: str) -> None:
        self.coming_back.discard(source)

    async def forget(self, prefix: str) -> list[str]:
        """Return the spares of the sources whose names start so."""
        names = []
        for source in [each for each in self.new if each.startswith(prefix)]:
            made = await asyncio.gather(*self.new.pop(source), return_exceptions=True)
            names += [*(each for each in made if isinstance(each, str)), *self.used.pop(source, ())]
        return names

    async def _make(self, source: str, after: asyncio.Task[str] | None = None) -> str:
        if after:  # A trial waits for that one.
            await asyncio.wait([after])
        target = f"{self.server.new_prefix()}spare"
        async with self.server.session() as connection:
            await cloning.create(connection, source, target)
            await cloning.copy_settings(connection, source, target)
        if source not in self.resets:
            with suppress(PostgresError):  # We may not read every sequence.
                self.resets[source] = await self._reset_for(target)
        return target

    async def _reset_for(self, copy: str) -> str:
        async with self.server.session(copy) as connection:
            reads = (
                f"SELECT {oid}, last_value, is_called FROM {name}"
                for oid, name in await connection.query(SEQUENCES)
            )
            values = await connection.query("; ".join(reads))
        return "; ".join(f"SELECT setval({o}, {v}, {literal(str(c))})" for o, v, c in values)

    async def _rename(self, name: str, target: str) -> str:
        await self.server.query(f"ALTER DATABASE {identifier(name)} RENAME TO {identifier(target)}")
        return target
