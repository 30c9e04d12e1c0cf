"""Keep outcomes between calls, so that a second call resumes where the first stopped."""

import hashlib
import os
import threading
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from whyred import __version__
from whyred.core.errors import UsageError
from whyred.core.files import write_file
from whyred.core.secrets.masking import masked
from whyred.trials.model.suite import Setup, Suite
from whyred.trials.model.trial import Trial

MOST_FILES = 200_000  # Past this, telling whether anything changed costs too much.
NOT_SOURCES = {"__pycache__", "node_modules", ".git", ".hg", ".whyred", ".tox", ".nox"}
SHELL_VARIABLES = {"_", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "PYTEST_CURRENT_TEST"}

T = TypeVar("T")
Listing = dict[str, tuple[int, int]]


def list_files(project: Path) -> Listing | None:
    """Return each file's size and time, without caches and environments; None if too many."""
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
    """Return a digest of everything that saved outcomes depend on."""
    # What a shell redirects our own output to is no change to the project.
    ours = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            ours.add(((status := os.fstat(descriptor)).st_size, status.st_mtime_ns))
    facts = (
        __version__,
        os.getcwd(),
        msgspec.structs.replace(setup, budget=0, jobs=0, is_jobs_named=False, scheduler=None),
        sorted(item for item in os.environ.items() if item[0] not in SHELL_VARIABLES),
        sorted(
            item for item in listing.items() if item[1] not in ours and item[0] not in setup.outputs
        ),
        [os.stat(folder).st_mtime_ns for folder in suite.imports_from if os.path.isdir(folder)],
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


class SavedTrials:
    """Each saved outcome answers one request, so that no run counts twice as evidence."""

    def __init__(self, path: Path, state: str) -> None:
        self.path = path
        self.values: dict[str, deque[msgspec.Raw]] = defaultdict(deque)
        self.lock = threading.Lock()
        self.header = f"whyred trials 2 {state}\n".encode()
        with suppress(OSError):
            if not self._load():
                self.forget()

    def take(self, subject: Trial | str, kind: type[T]) -> T | None:
        with self.lock, suppress(msgspec.DecodeError):
            waiting = self.values.get(_key(subject)) if self.values else None
            return msgspec.json.decode(waiting.popleft(), type=kind) if waiting else None
        return None

    def add(self, subject: Trial | str, value: object) -> None:
        # A message can hold a lone surrogate, which JSON cannot.
        with self.lock, suppress(OSError, UnicodeError), self.path.open("ab") as file:
            file.write(_without_secrets(msgspec.json.encode((_key(subject), value))))

    def forget(self) -> None:
        with self.lock, suppress(OSError):
            self.values.clear()
            self.path.write_bytes(self.header)

    def _load(self) -> bool:
        if not self.path.exists():
            return False
        with self.path.open("rb") as file:
            if file.readline() != self.header:
                return False
            for line in file:
                with suppress(msgspec.DecodeError):  # Cut short by a kill
                    key, value = msgspec.json.decode(line, type=tuple[str, msgspec.Raw])
                    self.values[key].append(value)
        return True


def mask_again(path: Path) -> None:
    """Mask the saved values that have since turned out to be secrets."""
    with suppress(OSError, UsageError):
        header, *lines = old = path.read_bytes().splitlines(keepends=True) or [b""]
        if (new := [header, *(_without_secrets(line.rstrip()) for line in lines)]) != old:
            write_file(path, b"".join(new))


def _without_secrets(data: bytes) -> bytes:
    """Return the line to save, with failure messages masked.

    Other fields must load unchanged, so a value with a secret in one of them is not saved.
    """
    try:
        value = _with_masked_messages(msgspec.json.decode(data))
    except msgspec.DecodeError:
        return b""
    return msgspec.json.encode(value) + b"\n" if masked(value) == value else b""


def _with_masked_messages(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_masked_messages, value))
    if isinstance(value, dict):
        return {
            k: (masked if k == "message" else _with_masked_messages)(v) for k, v in value.items()
        }
    return value


def _key(subject: Trial | str) -> str:
    return hashlib.sha256(ascii(subject).encode()).hexdigest()[:32]
