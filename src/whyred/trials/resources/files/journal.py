"""Undo what trials did to files. The probe writes the journal; see `whyred.probe.journal`."""

import filecmp
import io
import marshal
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from whyred.trials.resources.files.authors import Authors, FileUse
from whyred.trials.resources.files.backups import Backups

CLOCK_SLACK = 0.1  # Seconds by which a trial's last write may follow the last sign of life


class SavedPath(NamedTuple):
    """A path as it was before a change."""

    path: str
    kind: str  # "absent", "file", "folder" or "link"
    mode: int
    modified: int
    content: str  # The name of a file's backup, or a link's target


class Journal:
    """A stack of changes. A mark is a height to which it can be rewound."""

    def __init__(self, log: Path, backups: Backups, is_scratch: Callable[[FileUse], bool]) -> None:
        self.log, self.backups, self.is_scratch = log, backups, is_scratch
        self.authors, self.read_to = Authors(is_scratch), 0
        self.problems: dict[str, str] = {}  # By path, why it is not as it was
        self.unrestored: set[str] = set()  # Files whose originals we have set aside
        self.displaced: dict[str, None] = {}  # Paths that we put back, and whose versions we kept
        self.left: dict[str, None] = {}  # Paths that another program has written too

    def mark(self) -> int:
        return self.log.stat().st_size

    def heartbeat(self) -> None:
        """Touch the log, so that its time tells when we and our keepers were killed."""
        with suppress(OSError):
            os.utime(self.log)

    def is_harmless(self, mark: int) -> bool:
        """Check if all changes above the mark have cancelled out."""
        return all(map(self._is_unchanged, _earliest(self._entries(mark).values())))

    def look(self, pid: int | None, *, sees_all: bool) -> None:
        """Check who writes the journal's files. Call this regularly while a trial runs."""
        self.authors.look(self._read_new_uses(), pid, sees_all=sees_all)

    def look_at_logs(self, pid: int | None) -> None:
        """Call this just before a trial ends, as only its descriptors show what it appended."""
        self._read_new_uses()
        if self.authors.has_open_logs:
            self.look(pid, sees_all=False)

    def hold(self) -> None:
        """The trial has paused, and its changes stay for now."""
        self.authors.hold(self._read_new_uses())

    def rewind(self, mark: int, disposable: Callable[[str], bool] = lambda _: False) -> None:
        """Undo changes above the mark. A new `disposable` folder goes with all its contents."""
        if self.mark() <= mark:
            return
        entries = self._entries(mark)
        own, foreign = self._by_author(entries)
        for entry in foreign:
            self._leave(entry)
        self._restore([entry for entry in own if self._keep_displaced(entry)], disposable)
        self._set_originals_aside(own)
        self.backups.make_room()
        os.truncate(self.log, mark)
        self.read_to = mark
        self.authors.rewound((entry.path for entry in entries.values()), mark)
        for entry in entries.values():
            if entry.kind == "file":
                (self.log.parent / entry.content).unlink(missing_ok=True)

    def recover(self, backups: Backups) -> tuple[int, list[str]]:
        """Undo a killed run's changes. Returns how many paths, and those that we left alone.

        The user may have edited a file since, so one that changed after the run is left. Whichever
        version does not end up in place goes to the backups.
        """
        ended = self.log.stat().st_mtime + CLOCK_SLACK
        own, left = self._by_author(self._entries(0))
        changed = [entry for entry in own if not self._is_unchanged(entry)]
        left += [entry for entry in changed if _changed_after(entry.path, ended)]
        paths = {entry.path for entry in left}
        undone = [entry for entry in changed if entry.path not in paths]
        for entry in (*left, *undone):
            displaced = self.log.parent / entry.content if entry.path in paths else Path(entry.path)
            if (entry.kind == "file" or entry.path not in paths) and displaced.is_file():
                with suppress(OSError):
                    backups.keep(entry.path, displaced)
        self._restore(undone, lambda _: False)
        self._set_originals_aside(undone)
        self.authors, self.read_to = Authors(self.is_scratch), 0
        return len(undone), sorted(paths)

    def _by_author(self, entries: dict[int, SavedPath]) -> tuple[list[SavedPath], list[SavedPath]]:
        """Split the paths into those to restore and those that others have written since."""
        self.authors.check({entry.path for entry in entries.values()}, self._read_new_uses())
        own = _earliest(e for at, e in entries.items() if not self.authors.is_foreign(e.path, at))
        paths = {entry.path for entry in own}
        others = _earliest(entry for entry in entries.values() if entry.path not in paths)
        return own, [entry for entry in others if not self._is_unchanged(entry)]

    def _leave(self, entry: SavedPath) -> None:
        if entry.kind == "file" and entry.path not in self.left:
            with suppress(OSError):
                self.backups.keep(entry.path, self.log.parent / entry.content, is_original=True)
        self.left[entry.path] = None

    def _keep_displaced(self, entry: SavedPath) -> bool:
        """Back up the file in case another program just wrote it. Return False on failure."""
        if (
            entry.path in self.authors.scratch
            or not _is_regular(entry.path)
            or self._is_unchanged(entry)
        ):
            return True
        try:
            if not os.access(entry.path, os.R_OK):
                os.chmod(entry.path, os.stat(entry.path).st_mode | stat.S_IRUSR)
            self.backups.keep(entry.path, entry.path, may_move=entry.kind == "absent")
        except OSError as error:
            self._note_problem(entry, f"we could not keep a copy first ({error.strerror})")
            return False
        self.displaced[entry.path] = None
        return True

    def _note_problem(self, entry: SavedPath, why: str | None) -> None:
        if entry.path not in self.unrestored:
            self.problems[entry.path] = str(why)

    def _set_originals_aside(self, entries: list[SavedPath]) -> None:
        """Move the backups of files that we could not restore to where nothing removes them."""
        for entry in entries:
            if entry.kind != "file" or entry.path not in self.problems or self._is_unchanged(entry):
                continue
            folder = self.log.parent.with_name("originals") / entry.content
            folder.mkdir(mode=0o700, parents=True)
            kept = (self.log.parent / entry.content).rename(folder / Path(entry.path).name)
            if entry.path not in self.unrestored:  # Later trials back up what we left there.
                self.problems[entry.path] += f"; the original is {kept}"
                self.unrestored.add(entry.path)

    def _read_new_uses(self) -> int:
        """Tell `authors` of new uses. Returns the height up to which it knows them."""
        for start, end, record in self._records(self.read_to) if self.mark() > self.read_to else ():
            self.read_to = end
            if isinstance(record, FileUse):
                self.authors.record(record, start)
        return self.read_to

    def _entries(self, mark: int) -> dict[int, SavedPath]:
        """Return the saved paths above the mark, by their heights."""
        return {
            at: record for at, _, record in self._records(mark) if isinstance(record, SavedPath)
        }

    def _records(self, mark: int) -> Iterator[tuple[int, int, SavedPath | FileUse]]:
        """Yield each record above the mark, after its start and end offsets."""
        with self.log.open("rb") as log:
            log.seek(mark)
            stream = io.BytesIO(log.read())
        with suppress(EOFError, ValueError, TypeError):
            while True:  # A record that is cut short was never followed by its change.
                start, fields = mark + stream.tell(), marshal.load(stream)
                record = (
                    FileUse(*fields) if len(fields) == len(FileUse._fields) else SavedPath(*fields)
                )
                yield start, mark + stream.tell(), record

    def _is_unchanged(self, entry: SavedPath) -> bool:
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

    def _restore(self, entries: list[SavedPath], disposable: Callable[[str], bool]) -> None:
        """Restore the entries, which are in the order of their changes, one for each path."""
        downwards = sorted(entries, key=lambda entry: len(entry.path))
        for path in {entry.path for entry in entries} - self.unrestored:
            self.problems.pop(path, None)
        steps: list[tuple[Callable[[SavedPath], None], Iterable[SavedPath]]] = [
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
                    self._note_problem(entry, error.strerror)

    def _put_file_back(self, entry: SavedPath) -> None:
        if entry.kind != "file" or self._is_unchanged(entry):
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


def _earliest(entries: Iterable[SavedPath]) -> list[SavedPath]:
    first: dict[str, SavedPath] = {}
    for entry in entries:
        first.setdefault(entry.path, entry)
    return list(first.values())


def _kind(path: str) -> str:
    try:
        mode = os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    return "folder" if stat.S_ISDIR(mode) else "link" if stat.S_ISLNK(mode) else "file"


def _is_regular(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _unlock_folder(entry: SavedPath) -> None:
    if _kind(entry.path) == "folder" and not os.access(entry.path, os.R_OK | os.W_OK | os.X_OK):
        with suppress(PermissionError):
            os.chmod(entry.path, os.stat(entry.path).st_mode | stat.S_IRWXU)


def _clear_away(entry: SavedPath, disposable: bool) -> None:
    now = _kind(entry.path)
    # Below a link that a trial put in a folder's place lies somebody else's file.
    if now == "absent" or os.path.realpath(above := os.path.dirname(entry.path)) != above:
        return
    if now == entry.kind and (now != "link" or os.readlink(entry.path) == entry.content):
        return
    if now != "folder":
        return os.unlink(entry.path)
    tree = entry.path if disposable else os.path.join(entry.path, "__pycache__")
    shutil.rmtree(tree, ignore_errors=True)
    with suppress(FileNotFoundError):
        os.rmdir(entry.path)


def _make_folder_or_link(entry: SavedPath) -> None:
    if entry.kind == "folder" and _kind(entry.path) == "absent":
        os.mkdir(entry.path)
    elif entry.kind == "link" and _kind(entry.path) == "absent":
        os.symlink(entry.content, entry.path)


def _restore_folder_mode(entry: SavedPath) -> None:
    if entry.kind == "folder" and stat.S_IMODE(os.stat(entry.path).st_mode) != entry.mode:
        os.chmod(entry.path, entry.mode)


def _changed_after(path: str, moment: float) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return not stat.S_ISDIR(status.st_mode) and max(status.st_mtime, status.st_ctime) > moment
