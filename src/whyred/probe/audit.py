"""Watch Python's audit events for actions that reach outside the process."""

from __future__ import annotations

import errno
import os
import sys
from _thread import get_ident
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from os import fsdecode, getcwd, readlink
from os.path import isabs, join, realpath
from sys import _getframe
from traceback import walk_stack
from types import FrameType
from typing import Any
from weakref import WeakSet

from . import import_hidden
from .journal import Journal
from .link import Link
from .syscalls import WRITING

# These open their connections in C, where no audit event shows them. So does psycopg, but the
# guard sees its connections, and those to a copy need no turn.
NATIVE_CLIENTS = frozenset(
    {"MySQLdb", "confluent_kafka", "cx_Oracle", "grpc", "mariadb", "oracledb"}
    | {"pycurl", "pymssql", "pyodbc", "uvloop", "zmq", "_mysql_connector"}
)
SOCKET_EVENTS = ("socket.bind", "socket.connect", "socket.sendto")
PROCESS_EVENTS = (
    *("subprocess.Popen", "_winapi.CreateProcess", "_posixsubprocess.fork_exec"),
    *("os.system", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty"),
)
# The argument with the path, that with its folder's descriptor, and whether links are followed
FILE_EVENTS = {
    "_winapi.CopyFile2": (1, None, True),
    "os.chmod": (0, 2, True),
    "os.link": (1, 3, False),
    "os.mkdir": (0, 2, False),
    "os.remove": (0, 1, False),
    "os.rmdir": (0, 1, False),
    "os.symlink": (1, 2, False),
    "os.truncate": (0, None, True),
    "os.utime": (0, 3, True),
}
OWN_PORT = "own port"
LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::")
F_GETPATH = 50
MOST_TEMPORARY, MOST_CALLERS = 1_000, 16


def is_spawning(arguments: Any, caller: FrameType | None) -> bool:
    """Check if this "open" event is multiprocessing's, of the pipe on which a new child waits.

    Before Python 3.14, its "spawn" and "forkserver" methods raise no event of their own.
    """
    if caller and caller.f_code.co_name == "fdopen":  # As joblib does it
        caller = caller.f_back
    return isinstance(arguments[0], int) and bool(caller and caller.f_code.co_name == "_launch")


class Audit:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.journal: Journal | None = None
        self.testing = False
        self.reached_outside = False
        # OWN_PORT, and "socket", "process" or "file" once whyred has agreed
        self.shared: set[str] = set()
        self.on_any_port: WeakSet[Any] = WeakSet()  # Sockets that were bound to port 0
        self.busy: set[int] = set()  # Threads that run our code, whose events do not count
        # What `tempfile` has made: its function, the path, and each caller's file and function
        self.temporary: list[tuple[str, str, list[tuple[str, str]]]] = []

    def install(self, journal: Journal | None) -> None:
        """Add the audit hook. `journal` is None if the keeper writes it."""
        self.journal = journal
        handlers: dict[str, Callable[[str, Any], None]] = {
            **dict.fromkeys(SOCKET_EVENTS, self._on_socket),
            **dict.fromkeys(PROCESS_EVENTS, lambda *_: self.share("process")),
            **dict.fromkeys(("tempfile.mkdtemp", "tempfile.mkstemp"), self._on_temporary),
            "open": self._on_open,
        }
        if journal:
            handlers |= dict.fromkeys([*FILE_EVENTS, "os.rename"], self._on_file)
            handlers["sqlite3.connect"] = self._on_sqlite
        busy = self.busy

        def hook(event: str, arguments: Any) -> None:
            if event in handlers and (thread := get_ident()) not in busy:
                busy.add(thread)
                try:
                    handlers[event](event, arguments)
                except Exception as error:  # The real call will report bad arguments.
                    if getattr(error, "errno", None) == errno.ENOSPC:  # The backup failed.
                        raise
                finally:
                    busy.discard(thread)

        sys.addaudithook(hook)

    def share(self, what: str) -> None:
        """Ask whyred for permission, since only one trial at a time may use anything shared."""
        if what not in self.shared:
            self.shared.add(what)
            self.reached_outside = True
            self.link.ask("shared", (what, self.testing))

    def begin_tests(self) -> None:
        self.testing = True
        self.shared.discard("process")  # A program run during imports does not count.
        self.check_native_clients()

    def check_native_clients(self) -> None:
        if any(name in sys.modules for name in NATIVE_CLIENTS):
            self.share("socket")

    def _on_socket(self, event: str, arguments: Any) -> None:
        is_file = isinstance(arguments[1], str | bytes) and fsdecode(arguments[1])[:1] > "\0"
        if self.journal and event == "socket.bind" and is_file:
            self.journal.note(_absolute(arguments[1]))
        if self._is_own_port(event, *arguments):
            self.shared.update([OWN_PORT] if self.testing else [])  # Imports try out IPv6 that way.
            return
        is_first_connection = event == "socket.connect" and "socket" not in self.shared
        if not (is_first_connection and self._gets_a_copy(arguments[1])):
            self.share("socket")

    def _is_own_port(self, event: str, channel: Any, address: Any) -> bool:
        """No two trials meet on a port that the system picks, so that needs no turn."""
        if not isinstance(address, tuple):
            return False
        if event == "socket.bind":
            if is_any := address[1:2] == (0,):
                with suppress(TypeError):  # A bare `_socket.socket` has no weak references.
                    self.on_any_port.add(channel)
            return is_any
        for own in list(self.on_any_port) if address[0] in LOOPBACK else ():
            with suppress(OSError):  # It is closed.
                if own.type == channel.type and own.getsockname()[1:2] == address[1:2]:
                    return True
        return False

    def _gets_a_copy(self, address: Any) -> bool:
        is_tcp = isinstance(address, tuple)
        host, port = address[:2] if is_tcp else (realpath(fsdecode(address).lstrip("\0")), 0)
        return bool(self.link.ask("gets a copy", (fsdecode(host), int(port))))

    def _on_open(self, _: str, arguments: Any) -> None:
        if isinstance(arguments[0], int):
            if is_spawning(arguments, _getframe(1).f_back):
                self.share("process")
        elif self.journal and arguments[2] & WRITING:
            self.journal.note_open(_absolute(arguments[0]), arguments[2])

    def _on_file(self, event: str, arguments: Any) -> None:
        assert self.journal
        if event == "os.rename":
            self.journal.note_move(_absolute(*arguments[::2]), _absolute(*arguments[1::2]))
        else:
            path, folder, follow = FILE_EVENTS[event]
            base = None if folder is None else arguments[folder]
            self.journal.note(_absolute(arguments[path], base), follow=follow)

    def _on_temporary(self, event: str, arguments: Any) -> None:
        if len(self.temporary) < MOST_TEMPORARY:
            frames = islice(walk_stack(_getframe()), MOST_CALLERS)
            callers = [(frame.f_code.co_filename, frame.f_code.co_name) for frame, _ in frames]
            self.temporary.append((event.partition(".")[2], _absolute(arguments[0]), callers))

    def _on_sqlite(self, _: str, arguments: Any) -> None:
        assert self.journal
        if name := sqlite_file(arguments[0]):
            for ending in ("", "-journal", "-wal", "-shm"):
                self.journal.note(_absolute(name + ending), follow=True, use="keeps")


def sqlite_file(given: Any) -> str:
    """Return the file that this argument of `sqlite3.connect` names, if any."""
    name = fsdecode(given)
    if name.startswith("file:"):
        uris = import_hidden("urllib.parse").parse
        name = "" if "mode=memory" in name else uris.unquote(uris.urlsplit(name).path)
        name = name[1:] if os.name == "nt" and name[2:3] == ":" else name  # As in /C:/shop.db
    return "" if name == ":memory:" else name


def _absolute(path: Any, folder: int | None = None) -> str:
    name = fsdecode(path)
    if isabs(name):
        return name
    if folder is None or folder < 0:
        return join(getcwd(), name)
    with suppress(OSError):
        return join(readlink(f"/proc/self/fd/{folder}"), name)
    found = import_hidden("fcntl").fcntl(folder, F_GETPATH, bytes(1024))  # macOS
    return join(os.fsdecode(found.partition(b"\0")[0]), name)
