"""Outcomes kept between calls, so that a second call resumes where the first stopped."""

import hashlib
import os
import threading
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path

import msgspec

from whyred import __version__
from whyred.model.suite import Setup, Suite
from whyred.model.trial import Outcome, Trial

MOST_FILES = 200_000  # Past this, telling whether anything changed costs too much.
NOT_SOURCES = {"__pycache__", "node_modules", ".git", ".hg", ".whyred", ".tox", ".nox"}
SHELL_VARIABLES = {"_", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "PYTEST_CURRENT_TEST"}

Listing = dict[str, tuple[int, int]]


def list_files(project: Path) -> Listing | None:
    """Size and time of each of the project's files, caches and environments aside."""
    listing: Listing = {}
    for folder, folders, files in os.walk(project):
        if "pyvenv.cfg" in files or "CACHEDIR.TAG" in files:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in NOT_SOURCES]
        for name in files:
            with suppress(OSError):
                status = os.stat(path := os.path.join(folder, name))
                listing[path] = (status.st_size, status.st_mtime_ns)
        if len(listing) > MOST_FILES:
            return None
    return listing


def fingerprint(setup: Setup, suite: Suite, listing: Listing) -> str:
    # What a shell redirects our own output to is no change to the project.
    ours = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            ours.add(((status := os.fstat(descriptor)).st_size, status.st_mtime_ns))
    facts = (
        __version__,
        os.getcwd(),
        msgspec.structs.replace(setup, budget=0, jobs=0),
        sorted(item for item in os.environ.items() if item[0] not in SHELL_VARIABLES),
        sorted(item for item in listing.items() if item[1] not in ours),
        [os.stat(folder).st_mtime_ns for folder in suite.imports_from if os.path.isdir(folder)],
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


class SavedTrials:
    """Each saved outcome answers one request, so that no run counts twice as evidence."""

    def __init__(self, path: Path, state: str) -> None:
        self.path = path
        self.outcomes: dict[str, deque[Outcome]] = defaultdict(deque)
        self.lock = threading.Lock()
        self.header = f"whyred trials 1 {state}\n".encode()
        with suppress(OSError):
            if not self._load():
                self.forget()

    def take(self, trial: Trial) -> Outcome | None:
        with self.lock:
            waiting = self.outcomes.get(_key(trial)) if self.outcomes else None
            return waiting.popleft() if waiting else None

    def add(self, trial: Trial, outcome: Outcome) -> None:
        line = msgspec.json.encode((_key(trial), outcome)) + b"\n"
        with self.lock, suppress(OSError), self.path.open("ab") as file:
            file.write(line)

    def forget(self) -> None:
        with self.lock, suppress(OSError):
            self.outcomes.clear()
            self.path.write_bytes(self.header)

    def _load(self) -> bool:
        if not self.path.exists():
            return False
        with self.path.open("rb") as file:
            if file.readline() != self.header:
                return False
            for line in file:
                with suppress(msgspec.DecodeError):  # Cut short by a kill
                    key, outcome = msgspec.json.decode(line, type=tuple[str, Outcome])
                    self.outcomes[key].append(outcome)
        return True


def _key(trial: Trial) -> str:
    return hashlib.sha256(ascii(trial).encode()).hexdigest()[:32]
