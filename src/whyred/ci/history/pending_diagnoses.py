"""Diagnoses wait here for the default store, which would take longer to open than many take."""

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
    """Some may have waited in a subfolder since it had a store of its own."""
    folders = {own_folder(each, make=False) for each in (project, repository_of(project))}
    return sorted(path for folder in folders for path in (folder / "diagnoses").glob("*.json"))


def take(project: Path) -> Iterator[StoredDiagnosis]:
    """Each is removed once the next is asked for, so a failure to store it loses nothing."""
    for path in waiting(project):
        with suppress(FileNotFoundError, *UNREADABLE):  # Taken by another, or not ours
            yield msgspec.json.decode(path.read_bytes(), type=StoredDiagnosis)
            path.unlink()
