"""Queue diagnoses as files, since opening the default store can take longer than a diagnosis."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from whyred.ci.history.masking import masked_diagnosis
from whyred.ci.history.model import StoredDiagnosis
from whyred.core.files import UNREADABLE, write_file
from whyred.core.settings import own_folder, repository_of


def put(project: Path, stored: StoredDiagnosis) -> None:
    name = f"{time.time_ns()}-{os.getpid()}.json"
    folder = own_folder(repository_of(project)) / "diagnoses"
    write_file(folder / name, msgspec.json.encode(masked_diagnosis(stored)))


def waiting(project: Path) -> list[Path]:
    """List the queued files, including those left from when a subfolder had its own store."""
    folders = {own_folder(each, make=False) for each in (project, repository_of(project))}
    return sorted(path for folder in folders for path in (folder / "diagnoses").glob("*.json"))


def take(project: Path) -> Iterator[StoredDiagnosis]:
    """Yield each queued diagnosis, and delete its file only after the caller has stored it."""
    for path in waiting(project):
        with suppress(FileNotFoundError, *UNREADABLE):  # Another process took it, or it is foreign.
            yield msgspec.json.decode(path.read_bytes(), type=StoredDiagnosis)
            path.unlink()
