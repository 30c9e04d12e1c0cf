"""Have whyred approve each connection, where seccomp cannot hold it.

Audit events show Python's own connections, and the well-known clients in C are wrapped. Python
children run this module too. Any other program might connect unseen, so it counts as a connection.
"""

from __future__ import annotations

import errno
import re
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial, reduce, wraps
from itertools import pairwise
from os import fsdecode, getpid
from os.path import basename, exists, realpath
from typing import Any

from . import children, libpq
from .imports import after_import
from .link import POSIX
from .questions import LOOPBACK, Contact, ask, move_to_proxy

# By module, the functions through which a client connects in C. With none, importing it counts.
CLIENTS: dict[str, tuple[str, ...]] = {
    "psycopg": ("Connection.connect", "AsyncConnection.connect", "connect"),
    "psycopg2": ("_connect",),
    "MySQLdb.connections": ("Connection.__init__",),
    "mariadb.connections": ("Connection.__init__",),
    "mysql.connector.connection_cext": ("CMySQLConnection._open_connection",),
    "oracledb.connection": ("Connection.__init__",),
    "pymssql": ("connect",),
    "pyodbc": ("connect",),
    "grpc": ("insecure_channel", "secure_channel", "aio.insecure_channel", "aio.secure_channel"),
    "zmq.sugar.socket": ("Socket.connect",),
    "uvloop": ("Loop.create_connection", "Loop.create_unix_connection", "Loop.sock_connect"),
    "asyncio.windows_events": ("IocpProactor.connect",),
    "confluent_kafka": (),
    "cx_Oracle": (),
    "pycurl": (),
}
# These work on local files alone. Libraries and build tools run many of them on import.
OFFLINE = re.compile(
    r"\[|:|ar|as|basename|c\+\+|cat|cc|cd|chmod|clang(\+\+)?|cmp|cp|cut|date|diff|dirname|echo|exit"
    r"|false|file|g\+\+|gcc|getconf|grep|gzip|head|hostname|id|kill|ld|ldconfig|ldd|ln|locale|ls"
    r"|lsb_release|lscpu|mkdir|mv|nproc|nvcc|nvidia-smi|objdump|patch|pkg-config|printf|ps|pwd|rm"
    r"|rmdir|sleep|sort|stty|sw_vers|sysctl|tail|tee|test|touch|tput|tr|true|uname|uniq|ver|wc"
    r"|which|whoami|xcrun"
)
GIT_ONLINE = {"clone", "fetch", "lfs", "ls-remote", "pull", "push", "remote", "submodule"}
SHELLS = ("sh", "bash", "dash", "zsh")
STREAM_TYPES = (1, 5)  # SOCK_STREAM and SOCK_SEQPACKET

Unwatched = Callable[[], AbstractContextManager[None]]


class ConnectionGuard:
    def __init__(self, contact: Contact, unwatched: Unwatched = nullcontext) -> None:
        self.contact, self.unwatched = contact, unwatched
        self.approved: set[int] = set()  # Threads whose connection whyred has just seen

    def install(self) -> None:
        children.inject(__name__, self.contact, hidden=True)
        clients = {name: partial(self._wrap_client, name) for name in CLIENTS}
        after_import({"socket": self._wrap_sockets, **clients})

        def hook(event: str, arguments: Any) -> None:
            if event == "socket.connect":
                self._on_connect(*arguments)
            elif event in children.STARTS:
                command, is_injected = children.on_start(event, arguments)
                for program in unseen_programs(command, is_injected=is_injected):
                    self._check("unseen", f"whatever `{program}` connects to")

        sys.addaudithook(hook)

    def _on_connect(self, channel: Any, address: Any) -> None:
        if get_ident() not in self.approved and (server := self._server(channel, address)):
            self._check(*server)

    def _server(self, channel: Any, address: Any) -> tuple[str, str, int] | None:
        if channel.type not in STREAM_TYPES or address == self.contact[0]:
            return None
        if isinstance(address, tuple):
            is_valid = len(address) > 1 and isinstance(address[1], int)
            return ("tcp", fsdecode(address[0] or ""), int(address[1])) if is_valid else None
        if (path := fsdecode(address)).startswith("\0"):
            return "unix", "@" + path[1:], 0
        return ("unix", realpath(path), 0) if exists(path) else None

    def _wrap_sockets(self, module: Any) -> None:
        """An audit hook can refuse a connection, but only a wrapper can lead it to a copy."""
        for name, result in (("connect", None), ("connect_ex", 0)):
            real = getattr(module.socket, name)
            setattr(module.socket, name, self._moving(real, result, module.AF_INET))

    def _moving(self, real: Any, result: int | None, ipv4: int) -> Any:
        @wraps(real)
        def connect(channel: Any, address: Any, /) -> Any:
            is_valid = isinstance(address, tuple | str | bytes)
            if not (is_valid and (server := self._server(channel, address))):
                return real(channel, address)
            if port := self._check(*server, can_move=POSIX or channel.family == ipv4):
                address = LOOPBACK, port
            self.approved.add(get_ident())
            try:
                if not port or channel.family == ipv4:
                    return real(channel, address)
                move_to_proxy(channel.fileno(), port)
                return result
            finally:
                self.approved.discard(get_ident())

        return connect

    def _moving_libpq(self, function: Any, package: str) -> Any:
        @wraps(function)
        def connect(*arguments: Any, **keywords: Any) -> Any:
            conninfo = next((each for each in arguments if isinstance(each, str)), "")
            settings = libpq.settings(keywords.get("conninfo", conninfo), keywords, package)
            if not (server := libpq.server(settings)):
                self._check("unseen", f"the server that {package} connects to")
            elif port := self._check(*server, can_move=True):
                moved = libpq.for_proxy(settings, port)
                if package == "psycopg":
                    return function(*arguments, **keywords | moved)
                make_dsn = sys.modules["psycopg2.extensions"].make_dsn
                return function(make_dsn(conninfo, **moved), *arguments[1:], **keywords)
            return function(*arguments, **keywords)

        return connect

    def _wrap_client(self, name: str, module: Any) -> None:
        package = name.partition(".")[0]
        try:
            for *owners, attribute in (each.split(".") for each in CLIENTS[name]):
                owner = reduce(getattr, owners, module)
                original = vars(owner).get(attribute) or getattr(owner, attribute)
                if isinstance(original, classmethod):
                    wrapper: Any = classmethod(self._guarded(original.__func__, package))
                else:
                    wrapper = self._guarded(original, package)
                setattr(owner, attribute, wrapper)
            is_wrapped = bool(CLIENTS[name])
        except (AttributeError, TypeError):  # We cannot wrap this version.
            is_wrapped = False
        if not is_wrapped:
            self._check("unseen", f"whatever {package} connects to")

    def _guarded(self, function: Any, package: str) -> Any:
        if package in ("psycopg", "psycopg2"):
            return self._moving_libpq(function, package)

        @wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            if not keywords.get("sock"):  # A given socket is already connected.
                if address := _address_in(arguments, keywords):
                    self._check("client", *address)
                else:
                    self._check("unseen", f"the server that {package} connects to")
            return function(*arguments, **keywords)

        return guarded

    def _check(self, kind: str, host: str, port: int = 0, *, can_move: bool = False) -> int:
        """Raise an error if it may not connect. Else return the proxy's port, or 0 for its own."""
        with self.unwatched():
            answer = ask(self.contact, getpid(), kind, host, port, can_move=can_move)
        if answer != "allow" and not answer.isdigit():
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"whyred refused to reach {host}")
        return 0 if answer == "allow" else int(answer)


def in_child(contact: Contact) -> None:
    ConnectionGuard(contact).install()


def unseen_programs(command: list[str], *, is_injected: bool) -> Iterator[str]:
    """Yield the programs in a command that could open a connection without our seeing it."""
    name = basename(command[0]).removesuffix(".exe") if command else "true"
    if name in SHELLS and command[1:2] == ["-c"] and command[2:]:
        script = re.sub(r"\d*[<>]&\d+|('[^']*'|\"[^\"`$]*\")", _as_one_word, command[2])
        for part in re.split(r"[;&|()`\n]", script):
            yield from unseen_programs(part.split(), is_injected=is_injected)
    elif re.fullmatch(r"pythonw?[\d.]*t?|pytest|py\.test", name):
        skips_us = any(re.fullmatch(r"-[a-zA-Z]*[IES][a-zA-Z]*", word) for word in command[1:4])
        if skips_us or not is_injected:
            yield name
    elif not OFFLINE.fullmatch(name) and (name != "git" or GIT_ONLINE.intersection(command)):
        yield name


def _as_one_word(found: re.Match[str]) -> str:
    """Quoted text holds no command, but may be the name of one."""
    return re.sub(r"[\s;&|()`]", "_", (found[1] or "")[1:-1])


def _address_in(arguments: Any, keywords: dict[str, Any]) -> tuple[str, int] | None:
    """Find a host and a port among the arguments of a client's function."""
    pairs = [(keywords.get("host"), keywords.get("port")), *arguments]
    pairs += pairwise(arguments)
    for text in (each for each in arguments if isinstance(each, str)):
        host, port = (re.search(rf"\b{key}=([\w./:-]+)", text) for key in ("host", "port"))
        plain = re.fullmatch(r"(?:tcp://)?([\w.-]+):(\d+)", text)
        pairs.append((host[1], port[1]) if host and port else plain and plain.groups())
    for pair in pairs:
        with suppress(ValueError, TypeError, IndexError):
            if isinstance(pair, tuple) and isinstance(pair[0], str):
                return pair[0], int(pair[1])
    return None
