"""Undo what trials did to files. The probe writes the journal; see `whyred.probe.journal`."""

import filecmp
import marshal
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

CLOCK_SLACK = 0.1  # Seconds by which a trial's last write may follow the last sign of life


class Entry(NamedTuple):
    """A path as it was before a change."""

    path: str
    kind: str  # "absent", "file", "folder" or "link"
    mode: int
    modified: int
    content: str  # The name of a file's backup, or a link's target


class Journal:
    """A stack of changes. A mark is a height to which it can be rewound."""

    def __init__(self, log: Path) -> None:
        self.log = log
        self.problems: dict[str, str] = {}  # By path, why it is not as it was

    def mark(self) -> int:
        return self.log.stat().st_size

    def is_harmless(self, mark: int) -> bool:
        """Whether all changes above the mark have cancelled out."""
        return all(map(self._holds, _earliest(self._entries(mark))))

    def rewind(self, mark: int, disposable: Callable[[str], bool] = lambda _: False) -> None:
        """`disposable`: whether a folder that a trial made may go with untraced contents."""
        if self.mark() <= mark:
            return
        entries = self._entries(mark)
        self._restore(_earliest(entries), disposable)
        os.truncate(self.log, mark)
        for entry in entries:
            if entry.kind == "file" and entry.path not in self.problems:
                (self.log.parent / entry.content).unlink(missing_ok=True)

    def recover(self, shelf: Path) -> tuple[int, list[str]]:
        """Undo a killed run's changes. Returns how many paths, and those that we left alone.

        The user may have edited a file since, so one that changed after the run is left. Whichever
        version does not end up in place goes to the shelf.
        """
        ended = self.log.stat().st_mtime + CLOCK_SLACK
        first = {entry.path: entry for entry in _earliest(self._entries(0))}
        changed = {path for path, entry in first.items() if not self._holds(entry)}
        newer = {path for path in changed if _changed_after(path, ended)}
        for path in changed:
            entry = first[path]
            spare = self.log.parent / entry.content if path in newer else Path(path)
            if (entry.kind == "file" or path not in newer) and spare.is_file():
                kept = shelf / os.path.splitdrive(path)[1].lstrip("/\\").replace("..", "__")
                kept.parent.mkdir(parents=True, exist_ok=True)
                with suppress(OSError):
                    shutil.copyfile(spare, kept)
        undone = [entry for path, entry in first.items() if path in changed and path not in newer]
        self._restore(undone, lambda _: False)
        return len(undone), sorted(newer)

    def _entries(self, mark: int) -> list[Entry]:
        entries = []
        with self.log.open("rb") as log, suppress(EOFError, ValueError, TypeError):
            log.seek(mark)
            while True:  # An entry that is cut short was never followed by its change.
                entries.append(Entry(*marshal.load(log)))
        return entries

    def _holds(self, entry: Entry) -> bool:
        try:
            now = os.lstat(entry.path)
            if entry.kind == "link":
                return os.readlink(entry.path) == entry.content
            if entry.kind == "absent" or stat.S_IMODE(now.st_mode) != entry.mode:
                return False
            if entry.kind == "folder":
                return stat.S_ISDIR(now.st_mode)
            filecmp.clear_cache()
            backup = self.log.parent / entry.content
            return now.st_mtime_ns == entry.modified and filecmp.cmp(entry.path, backup, False)
        except OSError:
            return entry.kind == "absent"

    def _restore(self, entries: list[Entry], disposable: Callable[[str], bool]) -> None:
        """The entries are in the sequence of their changes, one for each path."""
        downwards = sorted(entries, key=lambda entry: len(entry.path))
        for entry in entries:
            self.problems.pop(entry.path, None)
        steps: list[tuple[Callable[[Entry], None], Iterable[Entry]]] = [
            (_unlock_folder, downwards),
            (lambda entry: _clear_away(entry, disposable(entry.path)), reversed(downwards)),
            (_make_folder_or_link, downwards),
            (self._put_file_back, reversed(entries)),  # Hard links share one file's history.
            (_restore_folder_mode, reversed(downwards)),
        ]
        for step, sequence in steps:
            for entry in sequence:
                try:
                    step(entry)
                except OSError as error:
                    backup = f"; the original is {self.log.parent / entry.content}"
                    self.problems[entry.path] = f"{error.strerror}{backup * (entry.kind == 'file')}"

    def _put_file_back(self, entry: Entry) -> None:
        if entry.kind != "file" or self._holds(entry):
            return
        path = Path(entry.path)
        if path.exists() and not os.access(path, os.W_OK):
            path.chmod(entry.mode | stat.S_IWUSR)
        # In place, since a paused process may have it open and hard links share it.
        shutil.copyfile(self.log.parent / entry.content, path)
        if stat.S_IMODE(path.stat().st_mode) != entry.mode:
            path.chmod(entry.mode)
        with suppress(PermissionError):  # Someone else's file, which we may only write
            os.utime(path, ns=(entry.modified, entry.modified))


def _earliest(entries: list[Entry]) -> list[Entry]:
    first: dict[str, Entry] = {}
    for entry in entries:
        first.setdefault(entry.path, entry)
    return list(first.values())


def _kind(path: str) -> str:
    try:
        mode = os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    return "folder" if stat.S_ISDIR(mode) else "link" if stat.S_ISLNK(mode) else "file"


def _unlock_folder(entry: Entry) -> None:
    if _kind(entry.path) == "folder" and not os.access(entry.path, os.R_OK | os.W_OK | os.X_OK):
        with suppress(PermissionError):
            os.chmod(entry.path, os.stat(entry.path).st_mode | stat.S_IRWXU)


def _clear_away(entry: Entry, disposable: bool) -> None:
    now = _kind(entry.path)
    # Below a link that a trial put in a folder's place lies somebody else's file.
    if now == "absent" or os.path.realpath(above := os.path.dirname(entry.path)) != above:
        return
    if now == entry.kind and (now != "link" or os.readlink(entry.path) == entry.content):
        return
    if now != "folder":
        return os.unlink(entry.path)
    doomed = entry.path if disposable else os.path.join(entry.path, "__pycache__")
    shutil.rmtree(doomed, ignore_errors=True)
    with suppress(FileNotFoundError):
        os.rmdir(entry.path)


def _make_folder_or_link(entry: Entry) -> None:
    if entry.kind == "folder" and _kind(entry.path) == "absent":
        os.mkdir(entry.path)
    elif entry.kind == "link" and _kind(entry.path) == "absent":
        os.symlink(entry.content, entry.path)


def _restore_folder_mode(entry: Entry) -> None:
    if entry.kind == "folder" and stat.S_IMODE(os.stat(entry.path).st_mode) != entry.mode:
        os.chmod(entry.path, entry.mode)


def _changed_after(path: str, moment: float) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return not stat.S_ISDIR(status.st_mode) and max(status.st_mtime, status.st_ctime) > moment
