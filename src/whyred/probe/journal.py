"""Record what a path holds before a trial changes it, so that whyred can undo the change."""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Callable
from contextlib import nullcontext, suppress
from marshal import dumps
from os import (
    O_APPEND,
    O_CREAT,
    O_EXCL,
    O_RDONLY,
    O_TRUNC,
    O_WRONLY,
    close,
    listdir,
    lstat,
    read,
    readlink,
    write,
)
from os import open as open_descriptor
from os import urandom as random_bytes
from os.path import dirname, join, lexists, realpath, split
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG
from typing import Any

from .link import MARSHAL_VERSION

BINARY = getattr(os, "O_BINARY", 0)
APPENDING = RLock() if os.name == "nt" else nullcontext()  # Windows seeks and then writes.

Stamp = tuple[int, ...] | None  # See `whyred.trials.resources.files.authors`.


class Journal:
    """Logs each path's contents before a trial first changes it, and a use for every change."""

    def __init__(
        self, log: str, wants: Callable[[str], bool] = lambda _: True, *, sees_all: bool = False
    ) -> None:
        """`sees_all` says that every change by the trial passes through this journal."""
        self.log, self.wants, self.sees_all = log, wants, sees_all
        self.seen: set[str] = set()

    def note(
        self, path: str, *, follow: bool = False, use: str = "writes", leaves: Stamp = None
    ) -> None:
        """Record a coming change. With `follow`, the change goes through a symbolic link."""
        if not self.is_users(path):
            return
        folder, name = split(path.rstrip("/"))
        whole = follow or name in ("", ".", "..")
        path = realpath(path) if whole else join(realpath(folder), name)  # The canonical name
        if not self.is_users(path) or not (path in self.seen or self.wants(path)):
            return
        entry = None if path in self.seen else self._entry(path)
        self._append((path, use, stamp(path), leaves if self.sees_all else None), entry)
        self.seen.add(path)

    def note_open(self, path: str, flags: int) -> None:
        if not (flags & O_CREAT and flags & O_EXCL and lexists(path)):  # Such an open would fail.
            appends = flags & O_APPEND and not flags & O_TRUNC
            self.note(path, follow=True, use="appends" if appends else "writes")

    def note_removal(self, path: str) -> None:
        self.note(path, leaves=())

    def note_move(self, source: str, target: str) -> None:
        # git replaces a file by a lock file that it has closed. Any other may yet be written.
        self.note(target, leaves=stamp(source) if source == f"{target}.lock" else None)
        with suppress(OSError):
            for name in listdir(source) if S_ISDIR(lstat(source).st_mode) else ():
                self.note_move(join(source, name), join(target, name))
        self.note_removal(source)

    def _entry(self, path: str) -> tuple[str | int, ...] | None:
        try:
            status = lstat(path)
        except FileNotFoundError:
            return path, "absent", 0, 0, ""
        except OSError:  # Then the trial cannot reach it either.
            return None
        mode, changed = status.st_mode, status.st_mtime_ns
        if S_ISREG(mode):
            return path, "file", S_IMODE(mode), changed, self._back_up(path)
        if S_ISDIR(mode):
            return path, "folder", S_IMODE(mode), changed, ""
        return (path, "link", 0, changed, readlink(path)) if S_ISLNK(mode) else None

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

    def _append(self, *records: tuple[Any, ...] | None) -> None:
        log = open_descriptor(self.log, O_WRONLY | O_APPEND | BINARY)
        try:
            with APPENDING:
                write(log, b"".join(dumps(record, MARSHAL_VERSION) for record in records if record))
        finally:
            close(log)

    def is_users(self, path: str) -> bool:
        if path.startswith(("/dev/", "/proc/", "/sys/")):
            return path.startswith("/dev/shm/") and not path.startswith("/dev/shm/sem.")
        ours = dirname(self.log)  # Its `caches` last from one trial to the next.
        inside = join(ours, "caches", ""), join(ours, "tree-")  # The second holds processes' logs.
        is_ours = dirname(path) == ours or path.startswith(inside)
        return "__pycache__" not in path and not is_ours


def stamp(path: str) -> Stamp:
    try:
        status = lstat(path)
    except OSError:
        return ()
    is_plain = S_ISREG(status.st_mode) and status.st_nlink == 1
    return (status.st_size, status.st_mtime_ns) if is_plain else None
