"""Diagnoses wait here for the default store, which would take longer to open than many take."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from whyred.model.history import KeptDiagnosis
from whyred.settings import own_folder


def put(project: Path, kept: KeptDiagnosis) -> None:
    folder = own_folder(project) / "diagnoses"
    folder.mkdir(exist_ok=True)
    partial = folder / f"{time.time_ns()}-{os.getpid()}"
    partial.write_bytes(msgspec.json.encode(kept))
    partial.rename(partial.with_suffix(".json"))


def waiting(project: Path) -> list[Path]:
    return sorted((own_folder(project, make=False) / "diagnoses").glob("*.json"))


def take(project: Path) -> Iterator[KeptDiagnosis]:
    """Each is removed once the next is asked for, so a failure to store it loses nothing."""
    for path in waiting(project):
        with suppress(FileNotFoundError, msgspec.MsgspecError):  # Taken by another, or not ours
            yield msgspec.json.decode(path.read_bytes(), type=KeptDiagnosis)
            path.unlink()
