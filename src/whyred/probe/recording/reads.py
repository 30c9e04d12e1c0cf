"""Record the variables, files and facts of the process that the victim reads, from its import on.

Python children record theirs too, so all of it goes through one file.
"""

from __future__ import annotations

import os
import re
import sys
from _thread import get_ident
from ast import literal_eval
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from os import O_APPEND, O_CREAT, O_TRUNC, O_WRONLY, close, fsdecode, write
from os import open as open_descriptor
from os.path import abspath, basename, join, realpath
from tempfile import gettempdir
from types import FrameType
from typing import Any

from .. import children
from ..footprint import MACHINERY, STANDARD_LIBRARY
from ..instrument import Instrument
from ..own_code import OwnCode
from ..programs import PYTHON
from ..varying.rebinding import rebind

MOST_READS = 5000  # In one process
ALL_VARIABLES = "*"
FACTS = {  # By the function of `os` that shows them
    "cpu_count": "cpus",
    "sched_getaffinity": "cpus",
    "getuid": "user",
    "geteuid": "user",
    "isatty": "terminal",
    "get_terminal_size": "terminal",
}
NOT_THE_USERS = re.compile(r"^/(dev|proc|sys)/|-packages[/\\]")


class Reads(Instrument):
    def __init__(self, root: str, log: str, send: Callable[[str, Any], None]) -> None:
        self.own, self.log, self.send = OwnCode(root), log, send
        self.is_testing = False
        self.temporary = join(realpath(gettempdir()), "pytest-of-")  # Holds each `tmp_path`
        self.seen: set[tuple[Any, ...]] = set()
        self.busy: set[int] = set()
        self._watch_variables()
        self._watch_functions()
        sys.addaudithook(self._on_audit)
        children.inject_hidden(__name__, (root, log))

    def with_arguments(self) -> Reads:
        """Also watch the command line. This is for pytest's process, as a child has its own."""
        sys.argv = _WatchedArguments(sys.argv, lambda: self._note("fact", "argv"))
        return self

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        self.is_testing = True
        yield
        self.busy.add(get_ident())
        found = []
        with suppress(OSError), open(self.log) as log:
            found = [literal_eval(line) for line in log if line.endswith("\n")]
        # pytest itself imports some of the project's files, such as a conftest.py.
        files = (getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()])
        modules = (file for file in files if type(file) is str and self.own.file(file))
        self.send("reads", [*found, *(("file", file, None, True) for file in modules)])

    def _watch_variables(self) -> None:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        def get_one(environment: Any, name: Any) -> Any:
            self._note("variable", name)
            try:
                return get(environment, name)
            except KeyError:
                self._note("unset variable", name)
                raise

        def iterate_all(environment: Any) -> Any:
            self._note("variable", ALL_VARIABLES)
            return iterate(environment)

        kind.__getitem__, kind.__iter__ = get_one, iterate_all

    def _watch_functions(self) -> None:
        """These raise no audit event."""
        notes: dict[str, Callable[..., None]] = {
            **dict.fromkeys(("stat", "lstat", "access"), lambda path: self._note("file", path)),
            **{name: lambda _, f=fact: self._note("fact", f) for name, fact in FACTS.items()},
            "sysconf": lambda name: self._note("fact", "cpus" if "NPROC" in str(name) else ""),
        }
        watched = {
            real: _WatchedFunction(real, note)
            for name, note in notes.items()
            if (real := getattr(os, name, None))
        }
        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            abilities.update([watched[each] for each in abilities if each in watched])
        rebind(watched)
        if accessor := getattr(sys.modules.get("pathlib"), "_NormalAccessor", None):  # Python 3.10
            accessor.stat = os.stat

    def _on_audit(self, event: str, arguments: Any) -> None:
        if event == "open" and arguments[0] == "/dev/tty":
            self._note("fact", "terminal")
        elif event == "sqlite3.connect" or (event == "open" and not arguments[2] & O_TRUNC):
            self._note("file", arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            if not sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
                self._note("listing", "." if arguments[0] is None else arguments[0])
        elif event in ("os.chmod", "os.chown"):
            self._note("fact", "user")
        elif event == "os.mkdir":  # It fails if the folder is there.
            self._note("file", arguments[0])
        elif event in children.STARTS:
            with suppress(TypeError, IndexError):  # The real call reports bad arguments.
                self._note("program", children.command_of(event, arguments)[0])

    def _note(self, kind: str, subject: Any) -> None:
        if get_ident() in self.busy or len(self.seen) > MOST_READS:
            return
        self.busy.add(get_ident())
        try:
            with suppress(Exception):  # The real call reports bad arguments.
                if (name := self._name(kind, fsdecode(subject))) and (caller := _caller()):
                    self._record(kind, name, caller)
        finally:
            self.busy.discard(get_ident())

    def _name(self, kind: str, name: str) -> str:
        """Return an empty name for what is of no interest."""
        if kind == "program":
            return "" if PYTHON.fullmatch(basename(name)) else basename(name)
        if kind not in ("file", "listing"):
            return name
        path = abspath(source_from_cache(name) if name.endswith(".pyc") else name)
        is_ours = path.startswith((STANDARD_LIBRARY, self.temporary))
        return "" if is_ours or NOT_THE_USERS.search(path) else path

    def _record(self, kind: str, name: str, caller: FrameType) -> None:
        if kind in ("fact", "program") and not (self.is_testing or self.own.path(caller)):
            return  # Most large libraries ask those at import.
        frame = self.own.innermost(caller)
        place = [(each.f_code, each.f_lineno) for each in (caller, frame) if each]
        if {(kind, name, *place), (kind, ALL_VARIABLES, *place)} & self.seen:
            return
        self.seen.add((kind, name, *place))
        read = kind, name, frame and self.own.line(frame), not self.is_testing
        log = open_descriptor(self.log, O_WRONLY | O_APPEND | O_CREAT, 0o600)
        write(log, f"{read!a}\n".encode())
        close(log)


def in_child(spec: tuple[str, str]) -> None:
    Reads(*spec, send=lambda *_: None).is_testing = True


def _caller() -> FrameType | None:
    """Return the nearest frame outside the standard library, unless it is pytest's or ours."""
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_globals is globals() or _is_standard(frame.f_code.co_filename)):
        frame = frame.f_back
    return None if not frame or any(p in frame.f_code.co_filename for p in MACHINERY) else frame


def _is_standard(filename: str) -> bool:
    return filename.startswith((STANDARD_LIBRARY, "<frozen")) and "-packages" not in filename


class _WatchedFunction:
    """Like a built-in function, and unlike a Python one, it does not bind to a class."""

    def __init__(self, real: Any, note: Callable[[Any], None]) -> None:
        self.__wrapped__, self.__name__, self.note = real, real.__name__, note

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        self.note(arguments[0] if arguments else named.get("path"))
        return self.__wrapped__(*arguments, **named)


class _WatchedArguments(list[str]):
    def __init__(self, words: list[str], note: Callable[[], None]) -> None:
        super().__init__(words)
        self.note = note

    def __getitem__(self, index: Any) -> Any:
        if index != 0:  # The program's name is always there.
            self.note()
        return super().__getitem__(index)

    def __len__(self) -> int:
        self.note()
        return super().__len__()

    def __iter__(self) -> Iterator[str]:
        self.note()
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        self.note()
        return super().__contains__(word)

    def __reduce__(self) -> Any:
        """multiprocessing sends the arguments to its children."""
        return list, (list.copy(self),)
