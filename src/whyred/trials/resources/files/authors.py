"""Tell a trial's changes to a file from other programs', so that only the trial's are undone."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

SETTLED, UNTOUCHED = 0.1, 1.0  # Seconds after which a closed file is no longer the trial's

# A regular file's size and time; () for a path that is absent, and None for any other.
Stamp = tuple[int, ...] | None


class FileUse(NamedTuple):
    """The journal's record of a call that was about to change a path."""

    path: str
    kind: str  # "writes", "appends", or "keeps": C code may change it at any time, unseen
    before: Stamp
    leaves: Stamp  # If that is known


@dataclass
class _TrackedFile:
    latest: FileUse
    appends: int  # How often the trial opened it for that; 0 if it did anything else
    expected: set[Stamp] | None  # None while the trial may still be writing it
    seen: tuple[Stamp, float] | None = None  # At a look that found it closed, and when
    is_idle: bool = False  # Whether the trial that used it has paused or been undone
    foreign_at: int = 0  # The journal's height when another program was found to have written it


class Authors:
    def __init__(self, is_scratch: Callable[[FileUse], bool]) -> None:
        """`is_scratch` tells from a path's first use whether only the trial cares about it."""
        self.is_scratch = is_scratch
        self.files: dict[str, _TrackedFile] = {}
        self.scratch: set[str] = set()
        self.shared_logs: dict[str, bool] = {}  # Whether another program appends to it too

    @property
    def has_open_logs(self) -> bool:
        return any(file.appends and file.expected is None for file in self.files.values())

    def record(self, use: FileUse, height: int) -> None:
        """Note a use, which is at that height in the journal."""
        path, file = use.path, self.files.get(use.path)
        if not file and (path in self.scratch or self.is_scratch(use)):
            self.scratch.add(path)
            return
        if file:
            self._check(file, use.before, height)
        earlier = file if file and not file.is_idle else None  # In the same trial
        only_appends = use.kind == "appends" and (not earlier or earlier.appends)
        self.files[path] = _TrackedFile(
            earlier.latest if earlier and earlier.latest.kind == "keeps" else use,
            1 + (earlier.appends if earlier else 0) if only_appends else 0,
            None if use.leaves is None else {use.before, use.leaves},
            foreign_at=file.foreign_at if file else 0,
        )

    def look(self, height: int, pid: int | None, *, sees_all: bool) -> None:
        """Note the files that a running trial has closed. Later changes to them are foreign.

        `sees_all` says whether the journal would learn that the trial opened one again.
        """
        watched = {
            path: stamp(path)
            for path, file in self.files.items()
            if file.expected is None and file.latest.kind != "keeps"
        }
        watched = {path: now for path, now in watched.items() if now}
        if not watched or (positions := _open_in_trials(pid)) is None:
            return
        for path, now in watched.items():
            file, moment = self.files[path], time.monotonic()
            if path in positions:
                file.seen = None
                start = (file.latest.before or (0,))[0]
                ends = [at if mode == "a" or at == start else inf for mode, at in positions[path]]
                if file.appends == 1 and ends and now and now[0] > max(start, *ends):
                    self._found_foreign(file, height)
            elif not file.seen or file.seen[0] != now:
                file.seen = now, moment
            elif sees_all:
                wait = UNTOUCHED if now == file.latest.before else SETTLED
                file.expected = {now} if moment - file.seen[1] >= wait else None

    def hold(self, height: int) -> None:
        """The trial has paused, so whatever changes from now on is not its doing."""
        for path, file in self.files.items():
            if file.latest.kind != "keeps":
                self._check(file, now := stamp(path), height)
                file.expected, file.is_idle = {now}, True

    def check(self, paths: Iterable[str], height: int) -> None:
        """Look for foreign writes to those paths, before they are restored."""
        for file in filter(None, map(self.files.get, paths)):
            path = file.latest.path
            self._check(file, now := stamp(path), height)
            if file.appends and file.latest.before not in (now, ()):
                if path not in self.shared_logs:
                    self.shared_logs[path] = _is_open_elsewhere(path)
                if self.shared_logs[path]:
                    file.foreign_at = height

    def is_foreign(self, path: str, height: int) -> bool:
        """Check if another program wrote it after the journal's entry at that height was made."""
        return path in self.files and height < self.files[path].foreign_at

    def rewound(self, paths: Iterable[str], height: int) -> None:
        self.scratch.clear()
        for path in paths:
            if file := self.files.get(path):
                file.expected, file.is_idle = {stamp(path)}, True
                file.foreign_at = min(file.foreign_at, height)
        if not height:  # Only a log's earlier size still tells us anything.
            self.files = {path: file for path, file in self.files.items() if file.appends}

    def _check(self, file: _TrackedFile, now: Stamp, height: int) -> None:
        expected = file.expected
        if expected and None not in {now, *expected} and now not in expected:
            self._found_foreign(file, height)

    def _found_foreign(self, file: _TrackedFile, height: int) -> None:
        file.foreign_at = height
        if file.appends:
            self.shared_logs[file.latest.path] = True


def stamp(path: str) -> Stamp:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    is_plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1  # Or another name changes it.
    return (status.st_size, status.st_mtime_ns) if is_plain else None


def _open_in_trials(pid: int | None) -> dict[str, list[tuple[str, float]]] | None:
    """Return the files that our processes have open, with this trial's modes and positions.

    Return None if we cannot tell just now.
    """
    import psutil

    found: dict[str, list[tuple[str, float]]] = {}
    for process in psutil.Process().children(recursive=True):
        try:
            if process.status() == psutil.STATUS_DISK_SLEEP:  # It may be half way through an open.
                return None
            for file in process.open_files():
                places = found.setdefault(file.path, [])
                if process.pid == pid and hasattr(file, "position"):  # Only Linux tells.
                    places.append((file.mode, file.position))
        except psutil.NoSuchProcess:
            continue
        except (psutil.Error, OSError):
            return None
    return found


def _is_open_elsewhere(path: str) -> bool:
    import psutil

    ours = set(psutil.Process().children(recursive=True))
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            files = () if process in ours else process.open_files()
            if any(file.path == path and getattr(file, "mode", "a") != "r" for file in files):
                return True
    return False
