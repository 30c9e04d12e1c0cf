"""What CI has reported over time. Exports store these, so names and positions are promises."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from whyred.reports.contents import (
    Contents,
    Entry,
    Label,
    Run,
    Seconds,
    Summary,
)

DAY = 86400
LARGEST_UPLOAD = 128 * 2**20  # Unpacked
UPLOAD_TOKEN = "WHYRED_UPLOAD_TOKEN"  # The variable, in the job and on the server


class Record(Struct, frozen=True):
    """A run, its files, and its entries for the tests that were asked about."""

    run: Run
    files: tuple[Summary, ...]
    entries: dict[str, Entry] = {}

    def total(self, amount: Callable[[Summary], float]) -> float:
        """Files of two formats, such as a log and its XML, most likely hold the same tests."""
        formats = {file.format for file in self.files}
        sums = (sum(amount(f) for f in self.files if f.format == each) for each in formats)
        return max(sums, default=0)

    @property
    def gaps(self) -> list[Summary]:
        return [file for file in self.files if file.gap]

    @property
    def cases(self) -> int:
        return int(self.total(lambda file: file.counts.cases))

    @property
    def platform(self) -> str:
        return next(filter(None, (file.platform for file in self.files)), "")

    @property
    def is_whole(self) -> bool:
        return bool(self.cases) and not self.gaps

    @property
    def is_green(self) -> bool:
        """Whether the forge says that it passed."""
        return any(file.format == "status" and not file.ending for file in self.files)

    @property
    def has_failures(self) -> bool:
        return any(file.counts.failed or file.counts.error for file in self.files)


class Ingested(Struct, frozen=True):
    run: Run
    summary: Summary
    is_new: bool  # Else its run had it already.
    diagnoses: int = 0


class RefusedFile(Struct, frozen=True):
    path: str
    message: str
    hint: str


class StoredDiagnosis(Struct, frozen=True):
    test: str
    commit: Label
    at: Seconds
    document: dict[str, Any]  # As `diagnose --json` prints it
    replay: dict[str, Any] | None = None  # As a replay file has it

    @classmethod
    def of(cls, run: Run, document: dict[str, Any]) -> "StoredDiagnosis":
        return cls(document["test"], run.commit, run.at, document)


class Upload(Struct, frozen=True):
    """One file's contents, or else one diagnosis."""

    run: Run
    contents: Contents | None = None
    diagnosis: dict[str, Any] = {}
    format: Literal[1] = 1
