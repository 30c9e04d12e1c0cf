"""Record what a path holds just before a trial changes it. `whyred.trials.journal` undoes it."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from marshal import dumps
from os import O_APPEND, O_CREAT, O_RDONLY, O_WRONLY, close, listdir, lstat, read, readlink, write
from os import open as open_descriptor
from os import urandom as random_bytes
from os.path import dirname, join, realpath, split
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from .link import MARSHAL_VERSION

BINARY = getattr(os, "O_BINARY", 0)


class Journal:
    def __init__(self, log: str, wants: Callable[[str], bool] = lambda _: True) -> None:
        self.log, self.wants = log, wants
        self.seen: set[str] = set()

    def note(self, path: str, *, follow: bool = False) -> None:
        """`follow`: the change goes through a symbolic link, to its target."""
        if not self._is_users(path):
            return
        folder, name = split(path.rstrip("/"))
        whole = follow or name in ("", ".", "..")
        path = realpath(path) if whole else join(realpath(folder), name)  # One name for one file
        if path in self.seen or not self._is_users(path) or not self.wants(path):
            return
        self.seen.add(path)
        try:
            status = lstat(path)
        except FileNotFoundError:
            return self._append(path, "absent", 0, 0, "")
        except OSError:  # Then the trial cannot reach it either.
            return
        mode, changed = status.st_mode, status.st_mtime_ns
        if S_ISREG(mode):
            self._append(path, "file", S_IMODE(mode), changed, self._back_up(path))
        elif S_ISDIR(mode):
            self._append(path, "folder", S_IMODE(mode), changed, "")
        elif S_ISLNK(mode):
            self._append(path, "link", 0, changed, readlink(path))

    def note_move(self, source: str, target: str) -> None:
        self.note(target)
        with suppress(OSError):
            for name in listdir(source) if S_ISDIR(lstat(source).st_mode) else ():
                self.note_move(join(source, name), join(target, name))
        self.note(source)

    def _back_up(self, path: str) -> str:
        name = random_bytes(12).hex()
        original = open_descriptor(path, O_RDONLY | BINARY)
        try:
            copy = open_descriptor(
                join(dirname(self.log), name), O_WRONLY | O_CREAT | BINARY, 0o600
            )
            try:
                while data := read(original, 1 << 20):
                    while data:
                        data = data[write(copy, data) :]
            finally:
                close(copy)
        finally:
            close(original)
        return name

    def _append(self, *entry: str | int) -> None:
        log = open_descriptor(self.log, O_WRONLY | O_APPEND | BINARY)
        try:
            write(log, dumps(entry, MARSHAL_VERSION))
        finally:
            close(log)

    def _is_users(self, path: str) -> bool:
        if path.startswith(("/dev/", "/proc/", "/sys/")):
            return path.startswith("/dev/shm/") and not path.startswith("/dev/shm/sem.")
        return "__pycache__" not in path and dirname(path) != dirname(self.log)
