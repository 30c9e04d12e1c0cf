"""Lock the `.whyred` folder, recover from a killed run, and report on the user's files."""

import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.core.settings import own_folder
from whyred.trials.resources.files.authors import FileUse
from whyred.trials.resources.files.backups import Backups
from whyred.trials.resources.files.journal import Journal
from whyred.trials.resources.lock import lock_file
from whyred.trials.runners.python.commands import short_path

LEAST_ROOM = 2**20
CACHES = re.compile(
    r"[/\\](\.(pytest_cache|hypothesis|mypy_cache|ruff_cache)"
    r"|go[/\\]telemetry|jest_\w+[/\\](haste-map|perf-cache|jest-transform-cache)"
    r"|\.npm[/\\]_logs|node_modules[/\\]\.(cache|vite))\b"
)
OUTSIDE = "whyred-copies-"
OF_PYTEST = f"{os.sep}pytest-of-"  # The folder of `tmp_path`


class Workspace:
    """Only one whyred may hold it, since trials could share files, ports or a database."""

    def __init__(self, project: Path, part: str = "") -> None:
        """A Dask worker has a `part` of the folder to itself."""
        self.project = project
        self.folder = own_folder(project) / part
        self.folder.mkdir(parents=True, exist_ok=True)
        self.run = self.folder / "run"
        self.temporary, self.top = Path(tempfile.gettempdir()).resolve(), project.resolve()
        backups = Backups(self.folder / "displaced", project)
        self.journal = Journal(self.run / "journal", backups, self._is_scratch)
        self.lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        self.opened = False
        self._outside_link, self._making = self.run / "outside", threading.Lock()

    def is_free(self) -> bool:
        """Try to take the lock. After False, this workspace can no longer be used."""
        if not (is_ours := lock_file(self.lock)):
            os.close(self.lock)
        return is_ours

    def open(self, deadline: float, say: Callable[[str], None]) -> list[str]:
        """Take the lock and recover from a killed run. Returns notes for the user."""
        while not lock_file(self.lock):
            say("waiting for another whyred in this project")
            if time.monotonic() > deadline:
                hint = "wait for it to end, or raise --budget"
                raise UsageError(f"another whyred is at work in {self.project}", hint)
            time.sleep(0.05)
        notes = self._recover() if self.journal.log.exists() else []
        self._clear_run()
        self.journal.backups.forget_earlier_calls()
        for folder in (self.folder, tempfile.gettempdir()):  # Tests would fail for that alone.
            if (disk := shutil.disk_usage(folder)).free < LEAST_ROOM < disk.total:
                raise UsageError(f"the disk of {folder} is full", "free some space on it")
        self.run.mkdir(mode=0o700)
        (self.folder / "layers").mkdir(exist_ok=True)
        self.journal.log.touch()
        self.opened = True
        return notes

    def close(self) -> list[str]:
        if self.opened:
            self.rewind(0)
            self._clear_run()
        os.close(self.lock)
        return [*self._problems(), *self._displacements()]

    def outside(self) -> Path:
        """Return a private folder outside the project, where pytest finds none of its settings.

        It is removed at the end or, after a kill, by the next whyred.
        """
        with self._making:
            if not self._outside_link.exists():
                folder = self.temporary / f"{OUTSIDE}{os.urandom(8).hex()}"
                self._outside_link.write_bytes(os.fsencode(folder))
                folder.mkdir(mode=0o700)
            return Path(os.fsdecode(self._outside_link.read_bytes()))

    def rewind(self, mark: int, *, traced: bool = True) -> None:
        self.journal.rewind(mark, lambda path: not traced and self._is_temporary(path))

    def _is_temporary(self, path: str) -> bool:
        return is_within(path, str(self.temporary)) and not is_within(path, str(self.top))

    def _is_scratch(self, use: FileUse) -> bool:
        if CACHES.search(use.path) or use.path.startswith(str(self.temporary / OUTSIDE)):
            return True
        return self._is_temporary(use.path) and (use.before == () or OF_PYTEST in use.path)

    def _recover(self) -> list[str]:
        recovered = Backups(self.folder / "recovered", self.project)
        undone, left = self.journal.recover(recovered)
        notes, backups = [], recovered.folder
        if undone:
            kept = f"; what they held is in {backups}" if backups.exists() else ""
            notes.append(f"An earlier whyred was killed. We put back {undone} of its paths{kept}.")
        notes += [
            f"A killed whyred's trial changed {path}. So did something later, so we left it; "
            f"any earlier version is in {backups}."
            for path in left
        ]
        return notes

    def _clear_run(self) -> None:
        if self._outside_link.exists() and self.outside().name.startswith(OUTSIDE):
            shutil.rmtree(self.outside(), ignore_errors=True)
        shutil.rmtree(self.run, ignore_errors=True)

    def _problems(self) -> list[str]:
        problems = list(self.journal.problems.items())[:5]
        return [f"We could not undo a trial's change to {path}: {why}." for path, why in problems]

    def _displacements(self) -> Iterator[str]:
        journal, backups = self.journal, short_path(self.journal.backups.folder)
        if journal.displaced:
            yield (
                f"Trials changed {_some(journal.displaced)}. We undid that, and kept each version "
                f"that we displaced in {backups}."
            )
        if journal.left:
            yield (
                f"Another program wrote {_some(journal.left)} while a trial was using it, so we "
                f"undid nothing there. Any earlier version is in {backups}."
            )


def _some(paths: Collection[str]) -> str:
    path = Path(next(iter(paths)))
    first = os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
    return first if len(paths) == 1 else f"{first} and {len(paths) - 1:,} more"


def is_within(path: str, folder: str) -> bool:
    return f"{path}{os.sep}".startswith(f"{folder}{os.sep}")
