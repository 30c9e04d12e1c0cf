"""Redis's protocol, as far as a proxy and a few commands of our own need it."""

import asyncio
from collections.abc import Sequence
from typing import Any, Self

from whyred.trials.resources.servers.proxy.model import Address

Command = Sequence[bytes]
WITH_LENGTH, WITH_ITEMS, WITH_PAIRS = b"$=!", b"*~>", b"%|"


class RedisError(Exception):
    pass


def encoded(command: Command) -> bytes:
    return b"*%d\r\n" % len(command) + b"".join(map(bulk, command))


def bulk(value: bytes) -> bytes:
    return b"$%d\r\n%b\r\n" % (len(value), value)


async def read_token(reader: asyncio.StreamReader) -> tuple[bytes, bytes | None]:
    """Return a line and, if it gives the length of a string, that string. Raises EOFError."""
    line = await reader.readuntil(b"\n")
    if line[0] in WITH_LENGTH and (size := int(line[1:])) >= 0:
        return line, (await reader.readexactly(size + 2))[:-2]
    return line, None


async def read_reply(reader: asyncio.StreamReader, raw: bytearray | None = None) -> Any:
    """Return a string, a list, None or a RedisError. `raw` gets the bytes as they came."""
    line, value = await read_token(reader)
    if raw is not None:
        raw += line if value is None else line + value + b"\r\n"
    kind, rest = line[0], line[1:].rstrip(b"\r\n")
    if kind in WITH_ITEMS + WITH_PAIRS:
        return [await read_reply(reader, raw) for _ in range(int(rest) << (kind in WITH_PAIRS))]
    if kind in b"-!":
        return RedisError((value or rest).decode(errors="replace"))
    return value if kind in WITH_LENGTH + b"_" else rest


async def read_command(reader: asyncio.StreamReader, head: bytes = b"") -> list[bytes]:
    """`head` is its first byte, if that has been read."""
    line = head + await reader.readuntil(b"\n")
    if not line.startswith(b"*"):  # As typed into telnet
        return line.split()
    return [(await read_token(reader))[1] or b"" for _ in range(int(line[1:]))]


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer, self.turn = reader, writer, asyncio.Lock()

    @classmethod
    async def open(cls, address: Address, credentials: Command, number: int = 0) -> Self:
        self = cls(*await address.connect())
        try:
            if credentials:
                await self.call(b"AUTH", *credentials)
            if number:
                await self.call(b"SELECT", b"%d" % number)
        except BaseException:
            self.writer.close()
            raise
        return self

    async def call(self, *command: bytes) -> Any:
        return (await self.call_all([command]))[0]

    async def call_all(self, commands: Sequence[Command]) -> list[Any]:
        """Raise RedisError if one of them fails."""
        # A reply that a cancelled caller left unread would be taken for the next one's.
        replies = await asyncio.shield(self._exchange(commands))
        if error := next((each for each in replies if isinstance(each, RedisError)), None):
            raise error
        return replies

    async def keys(self, most: int) -> list[bytes]:
        """Return all keys, or a few more than `most`."""
        found, cursor = set[bytes](), b""
        while cursor != b"0" and len(found) <= most:
            cursor, keys = await self.call(b"SCAN", cursor or b"0", b"COUNT", b"1000")
            found.update(keys)
        return sorted(found)

    async def facts(self) -> dict[str, str]:
        lines = (await self.call(b"INFO")).decode(errors="replace").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    async def _exchange(self, commands: Sequence[Command]) -> list[Any]:
        async with self.turn:
            self.writer.write(b"".join(map(encoded, commands)))
            await self.writer.drain()
            return [await read_reply(self.reader) for _ in commands]
