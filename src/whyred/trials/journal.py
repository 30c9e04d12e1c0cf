"""Undo what trials did to files. The probe writes the journal; see `whyred.probe.journal`."""

import filecmp
import marshal
import os
import shutil
import stat
from collections.abc import Callable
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
        first = {entry.path: entry for entry in reversed(self._entries(mark))}
        return all(map(self._holds, first.values()))

    def rewind(self, mark: int, disposable: Callable[[str], bool] = lambda _: False) -> None:
        """`disposable`: whether a folder that a trial made may go with untraced contents."""
        if self.mark() <= mark:
            return
        entries = self._entries(mark)
        for entry in reversed(entries):
            self._try_to_restore(entry, disposable)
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
        entries = self._entries(0)
        first = {entry.path: entry for entry in reversed(entries)}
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
        for entry in reversed(entries):
            if entry.path in changed and entry.path not in newer:
                self._try_to_restore(entry, lambda _: False)
        return len(changed - newer), sorted(newer)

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

    def _try_to_restore(self, entry: Entry, disposable: Callable[[str], bool]) -> None:
        try:
            if not self._holds(entry):
                self._restore(entry, disposable(entry.path))
            self.problems.pop(entry.path, None)
        except OSError as error:
            saved = f"; the original is {self.log.parent / entry.content}" * (entry.kind == "file")
            self.problems[entry.path] = f"{error.strerror}{saved}"

    def _restore(self, entry: Entry, disposable: bool) -> None:
        path = Path(entry.path)
        is_folder = path.is_dir() and not path.is_symlink()
        is_file = path.is_file() and not path.is_symlink()
        if is_folder and entry.kind != "folder":
            shutil.rmtree(path if disposable else path / "__pycache__", ignore_errors=True)
            with suppress(FileNotFoundError):
                path.rmdir()
        elif not is_folder and not (is_file and entry.kind == "file"):
            path.unlink(missing_ok=True)
        if entry.kind == "link":
            path.symlink_to(entry.content)
        elif entry.kind == "folder":
            path.mkdir(exist_ok=True)
            path.chmod(entry.mode)
        elif entry.kind == "file":
            if is_file and not os.access(path, os.W_OK):
                path.chmod(entry.mode | stat.S_IWUSR)
            # In place, since a paused process may have it open and hard links share it.
            shutil.copyfile(self.log.parent / entry.content, path)
            if stat.S_IMODE(path.stat().st_mode) != entry.mode:
                path.chmod(entry.mode)
            with suppress(PermissionError):  # Someone else's file, which we may only write
                os.utime(path, ns=(entry.modified, entry.modified))


def _changed_after(path: str, moment: float) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return not stat.S_ISDIR(status.st_mode) and max(status.st_mtime, status.st_ctime) > moment
