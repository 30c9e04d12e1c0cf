"""Treat files as state: those that the overlay or the journal saw made, changed or removed."""

from __future__ import annotations

import marshal
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from os import lstat
from typing import Any

from ..overlay import Overlay
from .holders import WHOLE, Change, Holder
from .introspection import Absent, show
from .places import Root, top
from .temporary import Temporary

LARGEST_FILE = 64 << 20
SHOWN_BYTES = 60
KINDS = ("absent", "file", "folder", "link")  # The kinds of entry in the journal

# None for nothing, else a mode with a file's bytes, a link's target or a folder's contents
Contents = tuple[int, Any] | None


class Files(Holder):
    __slots__ = ("journal", "overlay", "root", "since", "temporary")

    def __init__(
        self, overlay: Overlay | None, journal: str, since: int, root: str, temporary: Temporary
    ) -> None:
        """`since` is the journal's size when this trial began."""
        self.overlay, self.journal, self.since, self.root = overlay, journal, since, root
        self.temporary = temporary
        super().__init__(None, top(Root("process", "files", "project")))

    def read(self) -> dict[str, Contents]:
        found = {}
        for path in self._touched():
            with suppress(OSError):
                found[path] = _contents(path)
        return found

    def is_unchanged(self) -> bool:
        return False

    def changes(self) -> Iterator[Change]:
        touched = self._touched()
        for path in sorted({*touched, *self.saved}, key=len, reverse=True):
            with suppress(OSError):
                before = self.saved[path] if path in self.saved else touched[path]()
                if before != (after := _contents(path)):
                    details = {"name": f"file {self._short(path)}", "file": path}
                    details |= {"before": _show(before), "after": _show(after)}
                    details |= self.temporary.describe(path)
                    yield Change(
                        self, "file", WHOLE, Absent, Absent, partial(_put, path, before), details
                    )

    def watcher(self, key: Any) -> Callable[[], object]:
        """The key is the change, as another trial has described it."""
        label = key["name"].removeprefix("file ")

        def look() -> object:
            try:
                status = lstat(self.temporary.resolve(label) if label[0] == "<" else key["file"])
            except OSError:
                return None
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode

        return look

    def name_of(self, path: str) -> str:
        """Return a name for the path that is the same in every trial."""
        described: str = self.temporary.describe(path).get("name", "")
        return described.removeprefix("file ") or self._short(path)

    def _touched(self) -> dict[str, Callable[[], Contents]]:
        """Map each touched path to a function that returns what it held when this trial began."""
        touched: dict[str, Callable[[], Contents]] = {}
        with open(self.journal, "rb") as log, suppress(EOFError, ValueError):
            log.seek(self.since)
            while True:
                path, *entry = marshal.load(log)
                if entry[0] in KINDS:
                    touched.setdefault(path, partial(self._from_journal, *entry))
        for index, root in enumerate(self.overlay.roots if self.overlay else ()):
            assert self.overlay
            below = self.overlay.below(index)
            for name in self.overlay.changes(index):
                touched[f"{root}/{name}"] = partial(_contents, f"{below}/{name}")
        touched = {p: get for p, get in touched.items() if not self._is_pytests(p)}
        # What was there before the culprit is in `saved`, so anything else is new.
        return touched | {path: lambda: None for path in self.temporary.shared_paths()}

    def _is_pytests(self, path: str) -> bool:
        known = (self.root, os.path.expanduser("~"), os.environ.get("TMPDIR") or "/tmp")
        inside = max((folder for folder in known if path.startswith(folder)), key=len, default="")
        is_temporary = f"{os.sep}pytest-of-" in path[len(inside) :] or self.temporary.covers(path)
        return is_temporary or ".pytest_cache" in path

    def _from_journal(self, kind: str, mode: int, _: int, content: str) -> Contents:
        if kind == "file":
            backup = _contents(os.path.join(os.path.dirname(self.journal), content))
            return backup and (stat.S_IFREG | mode, backup[1])
        kinds = {"folder": (stat.S_IFDIR | mode, {}), "link": (stat.S_IFLNK | 0o777, content)}
        return kinds.get(kind)

    def _short(self, path: str) -> str:
        for folder, prefix in ((self.root, ""), (os.path.expanduser("~"), "~/")):
            if path.startswith(folder + os.sep):
                return prefix + path[len(folder) + 1 :].replace(os.sep, "/")
        return path


def _contents(path: str) -> Contents:
    try:
        status = lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return status.st_mode, os.readlink(path)
    if stat.S_ISDIR(status.st_mode):
        names = [name for name in os.listdir(path) if name != "__pycache__"]
        return status.st_mode, {name: _contents(os.path.join(path, name)) for name in names}
    if not stat.S_ISREG(status.st_mode):
        return status.st_mode, b""
    if status.st_size > LARGEST_FILE:
        raise OSError("too large to keep a copy of")
    with open(path, "rb") as file:
        return status.st_mode, file.read()


def _put(path: str, contents: Contents) -> None:
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    is_file = os.path.isfile(path) and not os.path.islink(path)
    mode = contents[0] if contents else 0
    if is_folder and not stat.S_ISDIR(mode):
        shutil.rmtree(path)
    elif os.path.lexists(path) and not is_folder and not (is_file and stat.S_ISREG(mode)):
        os.unlink(path)
    if contents is None:
        return
    os.makedirs(path if stat.S_ISDIR(mode) else os.path.dirname(path), exist_ok=True)
    if stat.S_ISLNK(mode):
        return os.symlink(contents[1], path)
    if stat.S_ISDIR(mode):
        for name, inner in contents[1].items():
            _put(os.path.join(path, name), inner)
    else:
        with open(path, "wb") as file:
            file.write(contents[1])
    os.chmod(path, stat.S_IMODE(mode))


def _show(contents: Contents) -> str:
    if contents is None:
        return show(Absent)
    mode, inside = contents
    if stat.S_ISDIR(mode):
        return "<folder>"
    if stat.S_ISLNK(mode):
        return f"<link to {inside}>"
    text = inside[:SHOWN_BYTES].decode(errors="replace")
    is_short_text = len(inside) <= SHOWN_BYTES and "".join(text.split()).isprintable()
    return repr(text) if is_short_text else f"<{len(inside):,} bytes>"
