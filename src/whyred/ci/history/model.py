"""The values that the history holds. Exports store them, so field names must not change."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from whyred.reports.contents import Contents, Entry, Label, Run, Seconds, Summary

DAY = 86400
LARGEST_UPLOAD = 128 * 2**20  # Bytes, after decompression
UPLOAD_TOKEN = "WHYRED_UPLOAD_TOKEN"  # An environment variable of the job and the server


class Record(Struct, frozen=True):
    """A run with its files, and its entries for the tests that the query named."""

    run: Run
    files: tuple[Summary, ...]
    entries: dict[str, Entry] = {}

    def total(self, amount: Callable[[Summary], float]) -> float:
        """Sum over the files of each format and return the largest sum.

        Files in two formats, such as a log and its XML, most likely hold the same tests.
        """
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
        """Return whether the forge reports the job as passed."""
        return any(file.format == "status" and not file.ending for file in self.files)

    @property
    def has_failures(self) -> bool:
        return any(file.counts.failed or file.counts.error for file in self.files)


class Ingested(Struct, frozen=True):
    run: Run
    summary: Summary
    is_new: bool  # False if its run had the file already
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
    replay: dict[str, Any] | None = None  # The JSON of a replay file

    @classmethod
    def of(cls, run: Run, document: dict[str, Any]) -> "StoredDiagnosis":
        return cls.on(run.commit, run.at, document)

    @classmethod
    def on(cls, commit: str, at: float, document: dict[str, Any]) -> "StoredDiagnosis":
        replay = (document.get("portable_replay") or {}).get("document")
        return cls(document["test"], commit, at, document, replay)


class Upload(Struct, frozen=True):
    """The contents of one file, or one diagnosis."""

    run: Run
    contents: Contents | None = None
    diagnosis: dict[str, Any] = {}
    format: Literal[1] = 1
