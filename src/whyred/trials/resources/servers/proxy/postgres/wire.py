"""PostgreSQL's messages, and a connection that can log in and then pass them on unchanged."""

import asyncio
import hashlib
import re
import ssl
import struct
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from scramp import ScramClient, ScramException

from whyred.trials.resources.servers.proxy.model import Address, CannotCopy

VERSION, CANCEL, TLS, GSS = 196608, 80877102, 80877103, 80877104  # Codes of a first message
OK, CLEARTEXT, MD5, SASL, SASL_GOES_ON, SASL_ENDS = 0, 3, 5, 10, 11, 12  # Steps of a login
CHUNK = 1 << 18

Message = tuple[bytes, bytes]  # Its kind and its body
Row = list[str | None]
Query = Callable[[str], Awaitable[list[Row]]]


class PostgresError(Exception):
    def __init__(self, body: bytes) -> None:
        fields = {each[:1]: text(each[1:]) for each in body.split(b"\0") if each}
        super().__init__(fields.get(b"M", ""))
        self.body, self.code = body, fields.get(b"C", "")


def text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def strings(*values: str) -> bytes:
    return b"".join(value.encode(errors="surrogateescape") + b"\0" for value in values)


def number(value: int) -> bytes:
    return struct.pack("!i", value)


def framed(kind: bytes, body: bytes) -> bytes:
    return kind + number(len(body) + 4) + body


def literal(value: str) -> str:
    return "E'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def columns(body: bytes) -> Iterator[bytes | None]:
    at = 2
    while at < len(body):
        (size,), at = struct.unpack_from("!i", body, at), at + 4
        yield None if size < 0 else body[at : at + size]
        at += max(size, 0)


def rows_of(messages: Iterable[Message]) -> list[Row]:
    """Raise PostgresError if one of them is an error."""
    rows = []
    for kind, body in messages:
        if kind == b"E":
            raise PostgresError(body)
        if kind == b"D":
            rows.append([None if value is None else text(value) for value in columns(body)])
    return rows


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer, self.buffer = reader, writer, bytearray()

    async def receive(self, most: int = -1) -> list[Message]:
        """Return the messages that have arrived, at least one. Raises EOFError."""
        while True:
            found: list[Message] = []
            at, buffer = 0, self.buffer
            while len(found) != most and len(buffer) >= at + 5:
                if (end := at + 1 + struct.unpack_from("!I", buffer, at + 1)[0]) > len(buffer):
                    break
                found.append((bytes(buffer[at : at + 1]), bytes(buffer[at + 5 : end])))
                at = max(end, at + 5)
            del buffer[:at]
            if found:
                return found
            if not (data := await self.reader.read(CHUNK)):
                raise EOFError
            buffer += data

    async def send(self, *messages: Message) -> None:
        self.writer.write(b"".join(framed(*each) for each in messages))
        await self.writer.drain()


@dataclass
class Login:
    address: Address
    user: str
    tls: bool = False  # Whether to use it if the server does
    password: str | None = None
    ask: Callable[[], Awaitable[str]] | None = None  # Gets the password from the client

    async def get_password(self) -> str:
        if self.password is None and self.ask:
            self.password = await self.ask()
        if self.password is None:
            raise CannotCopy("it asks for a password")
        return self.password


class Connection(Channel):
    greeting: list[Message]  # What the server sent after the login, up to its first "ready"

    @classmethod
    async def open(cls, login: Login, parameters: dict[str, str], version: int = VERSION) -> Self:
        self = cls(*await login.address.connect())
        try:
            if login.tls:
                await self._start_tls()
            pairs = {**parameters, "user": login.user}.items()
            body = number(version) + b"".join(strings(*pair) for pair in pairs) + b"\0"
            await self.send((b"", body))
            await self._log_in(login)
        except BaseException:
            self.writer.close()
            raise
        return self

    @property
    def version(self) -> int:
        """The server's major version."""
        said = b"".join(body for kind, body in self.greeting if kind == b"S")
        return int(found[1]) if (found := re.search(rb"server_version\0(\d+)", said)) else 0

    async def query(self, sql: str) -> list[Row]:
        """Return the rows of all its statements, which run in one transaction."""
        await self.send((b"Q", strings(sql)))
        messages = await self.receive()
        while not any(kind == b"Z" for kind, _ in messages[-8:]):
            messages += await self.receive()
        return rows_of(messages)

    async def close(self) -> None:
        """Return once the server has ended the session, which would keep its database in use."""
        try:
            await self.send((b"X", b""))
            await asyncio.wait_for(self.reader.read(), 1)
        except OSError:
            pass
        finally:
            self.writer.close()

    async def _start_tls(self) -> None:
        await self.send((b"", number(TLS)))
        if await self.reader.readexactly(1) == b"S":
            # As with sslmode=prefer. A client that would check the certificate never gets here.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            await self.writer.start_tls(context)

    async def _log_in(self, login: Login) -> None:
        self.greeting = []
        while not self.greeting or self.greeting[-1][0] != b"Z":
            ((kind, body),) = await self.receive(1)
            if kind == b"E":
                raise PostgresError(body)
            if kind != b"R" or body == number(OK):
                self.greeting.append((kind, body))
            elif answer := await self._answer(login, int.from_bytes(body[:4]), body[4:]):
                await self.send((b"p", answer))

    async def _answer(self, login: Login, step: int, data: bytes) -> bytes:
        if step == CLEARTEXT:
            return strings(await login.get_password())
        if step == MD5:
            inner = hashlib.md5(strings(await login.get_password() + login.user)[:-1]).hexdigest()
            return strings("md5" + hashlib.md5(inner.encode() + data).hexdigest())
        try:
            if step == SASL and b"SCRAM-SHA-256\0" in data:
                self.scram = ScramClient(["SCRAM-SHA-256"], login.user, await login.get_password())
                first: bytes = self.scram.get_client_first().encode()
                return strings("SCRAM-SHA-256") + number(len(first)) + first
            if step == SASL_GOES_ON:
                self.scram.set_server_first(data.decode())
                return bytes(self.scram.get_client_final().encode())
            if step == SASL_ENDS:
                self.scram.set_server_final(data.decode())
                return b""
        except ScramException as error:
            raise CannotCopy(f"we could not log in to it ({error})") from None
        raise CannotCopy("it asks for a login other than by password")
