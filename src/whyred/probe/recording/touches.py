"""Record the files and socket addresses that each test uses, and the lines that use them."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import fsdecode
from os.path import abspath, realpath
from tempfile import gettempdir
from time import sleep
from types import FrameType
from typing import Any

from ..instrument import Instrument
from ..own_code import OwnCode, project_path
from ..syscalls import WRITING
from ..varying.rebinding import rebind

MOST_TOUCHES = 100  # Per test
# For each audit event, what it does to which of its arguments
VERBS = {
    "open": {0: "reads"},
    "os.listdir": {0: "reads"},
    "os.scandir": {0: "reads"},
    "os.mkdir": {0: "writes"},
    "os.truncate": {0: "writes"},
    "_winapi.CopyFile2": {0: "reads", 1: "writes"},
    "os.link": {1: "writes"},
    "os.symlink": {1: "writes"},
    "sqlite3.connect": {0: "writes"},
    "os.rename": {0: "removes", 1: "writes"},
    "os.remove": {0: "removes"},
    "os.rmdir": {0: "removes"},
    "shutil.rmtree": {0: "removes"},
    "sleep": {0: "sleeps"},
    "socket.bind": {1: "binds"},
    "socket.connect": {1: "connects to"},
}
UNSHARED = ("__pycache__", ":memory:")
SYSTEM = ("/dev/null", "/dev/urandom", "/proc/", "/sys/")


class Touches(Instrument):
    def __init__(
        self,
        own: OwnCode,
        send: Callable[[str, Any], None] = lambda *_: None,
        on_touch: Callable[[dict[str, Any], FrameType], None] = lambda *_: None,
    ) -> None:
        self.own, self.send, self.on_touch = own, send, on_touch
        self.test = ""
        self.found: list[dict[str, Any]] = []
        self.counts: Counter[tuple[str, int]] = Counter()
        self.busy: set[int] = set()
        self.temporary = os.path.join(realpath(gettempdir()), "pytest-of-")  # Each worker's own
        sys.addaudithook(self._hook)
        rebind({sleep: self._sleep})

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        self.test, self.counts = test, Counter()
        yield
        self.test = ""

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        with self.around_earlier(test):
            yield
        self.send("touches", self.found)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.busy.add(get_ident())
        try:
            yield
        finally:
            self.busy.discard(get_ident())

    def _sleep(self, seconds: float, /) -> None:
        """Record a sleep, since it gives another test time to collide with this one."""
        self._hook("sleep", [seconds])
        sleep(seconds)

    def _hook(self, event: str, arguments: Any) -> None:
        if event in VERBS and self.test and get_ident() not in self.busy:
            with self.paused(), suppress(Exception):  # The real call reports bad arguments.
                self._note(event, arguments, sys._getframe(1))

    def _note(self, event: str, arguments: Any, caller: FrameType) -> None:
        frame = self.own.innermost(caller)
        is_import = caller.f_code.co_filename.startswith("<frozen importlib")
        if not frame or is_import or self.counts.total() >= MOST_TOUCHES:
            return
        for index, verb in VERBS[event].items():
            name_of = self._address if event.startswith("socket.") else self._file
            name = "time" if event == "sleep" else name_of(arguments[index])
            verb = "writes" if event == "open" and arguments[2] & WRITING else verb
            if name and not (verb == "reads" and name.endswith(".py")):
                line = self.own.line(frame)
                self.counts[place := (line["path"], line["number"])] += 1
                touch: dict[str, Any] = {
                    "test": self.test,
                    "name": name,
                    "verb": verb,
                    "line": line,
                }
                self.found.append(touch := touch | {"ordinal": self.counts[place]})
                self.on_touch(touch, frame)

    def _file(self, name: Any) -> str | None:
        path = abspath(fsdecode(name))
        if any(part in path for part in UNSHARED) or path.startswith((self.temporary, *SYSTEM)):
            return None
        return f"file {project_path(path, self.own.root) or path}"

    def _address(self, address: Any) -> str | None:
        if not isinstance(address, tuple):
            name = fsdecode(address)
            return f"socket @{name[1:]}" if name.startswith("\0") else self._file(name)
        return f"socket {address[0] or '0.0.0.0'}:{address[1]}" if address[1] else None
