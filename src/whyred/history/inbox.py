"""Diagnoses wait here for the default store, which would take longer to open than many take."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from whyred.files import UNREADABLE, write_file
from whyred.history.masking import masked_diagnosis
from whyred.model.history import KeptDiagnosis
from whyred.settings import own_folder


def put(project: Path, kept: KeptDiagnosis) -> None:
    name = f"{time.time_ns()}-{os.getpid()}.json"
    write_file(
        own_folder(project) / "diagnoses" / name, msgspec.json.encode(masked_diagnosis(kept))
    )


def waiting(project: Path) -> list[Path]:
    return sorted((own_folder(project, make=False) / "diagnoses").glob("*.json"))


def take(project: Path) -> Iterator[KeptDiagnosis]:
    """Each is removed once the next is asked for, so a failure to store it loses nothing."""
    for path in waiting(project):
        with suppress(FileNotFoundError, *UNREADABLE):  # Taken by another, or not ours
            yield msgspec.json.decode(path.read_bytes(), type=KeptDiagnosis)
            path.unlink()
