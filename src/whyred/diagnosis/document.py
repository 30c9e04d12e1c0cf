"""A diagnosis as JSON: what `--json` prints, the history stores, and comments and pages read.

The fields' names and order are a documented format. Documents also come from files, uploads and
other versions, so nearly every key may be missing and unknown keys are ignored.
"""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from whyred.trials.model.replay import PortableReplay


class FailureEntry(Struct, frozen=True):
    ending: str | None = None
    phase: str | None = None
    exception: str | None = None
    message: str | None = None
    raised_at: str | None = None


class LeadEntry(Struct, frozen=True):
    summary: str = ""
    tests: tuple[str, ...] = ()


class ChangeEntry(Struct, frozen=True):
    name: str
    before: str | None = None
    after: str | None = None
    written_at: str | None = None


class LeakEntry(ChangeEntry, frozen=True):
    code: str | None = None
    statement: str | None = None  # That a database got
    call_path: tuple[str, ...] = ()
    written_inside: str | None = None
    culprit: str | None = None
    library_at_fault: str | None = None


class FactorEntry(Struct, frozen=True):
    name: str
    fails: str | None = None
    passes: str | None = None
    used_at: str | None = None
    code: str | None = None


class CodeChangeEntry(Struct, frozen=True):
    commit: str | None = None
    subject: str = ""
    lines: tuple[str, ...] = ()
    undo: str | None = None
    proof: str | None = None


class RateEntry(Struct, frozen=True):
    experiment: str = ""
    failed: int = 0
    runs: int = 0
    low: float = 0
    high: float = 1


class ContributorEntry(Struct, frozen=True):
    test: str = ""
    resource: str = ""
    amount: int = 0


class EvidenceEntry(Struct, frozen=True):
    experiment: str
    runs: int
    endings: dict[str, int] = {}


class ProcessEntry(Struct, frozen=True):
    command: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    explanation: str | None = None
    died_first: bool = False
    killed_by: str | None = None
    error: str | None = None
    hung: bool = False
    state: str | None = None
    at: str | None = None
    stack: str | None = None


class EndingEntry(Struct, frozen=True):
    outcome: str = ""
    runs: int = 0
    rate: float = 0
    command: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    hung: bool = False


class FixEntry(Struct, frozen=True):
    diff: str
    verified: bool = False
    applied: bool = False


class FindingEntry(Struct, frozen=True, kw_only=True):
    culprits: tuple[str, ...]
    failure: FailureEntry | None = None
    replay: str
    portable_replay: PortableReplay | None = None

    @property
    def replay_anywhere(self) -> str:
        return self.portable_replay.command if self.portable_replay else self.replay


class DifferenceEntry(Struct, frozen=True):
    name: str = ""
    logged: str = ""
    local: str = ""


class DiagnosisDocument(Struct, frozen=True, kw_only=True):
    format: int = 1
    test: str
    cause: str
    symptom: str | None = None
    confirmed: bool
    failure: FailureEntry | None = None
    logged_failure: FailureEntry | None = None
    culprits: tuple[str, ...] = ()
    other_culprits: tuple[tuple[str, ...], ...] = ()
    proof: str | None = None
    lead: LeadEntry | None = None
    state: tuple[LeakEntry, ...] = ()
    suspects: tuple[ChangeEntry, ...] = ()
    factors: tuple[FactorEntry, ...] = ()
    change: CodeChangeEntry | None = None
    also: tuple[str, ...] = ()
    look_alikes: tuple[str, ...] = ()
    rates: tuple[RateEntry, ...] = ()
    contributors: tuple[ContributorEntry, ...] = ()
    evidence: tuple[EvidenceEntry, ...] = ()
    processes: tuple[ProcessEntry, ...] = ()
    endings: tuple[EndingEntry, ...] = ()
    profile: dict[str, Any] | None = None  # As `whyred profile TEST --json` gives it
    replay: str | None = None
    portable_replay: PortableReplay | None = None
    replayed: Literal["passed", "failed"] | None = None  # On a later commit, by `investigate`
    fix: FixEntry | None = None
    other_findings: tuple[FindingEntry, ...] = ()
    next: str | None = None
    differences: tuple[DifferenceEntry, ...] = ()
    notes: tuple[str, ...] = ()
    stopped: str | None = None
    trials: int = 0
    saved_trials: int = 0
    seconds: float = 0

    @property
    def replay_anywhere(self) -> str:
        """The command to show to somebody who has another clone."""
        return self.portable_replay.command if self.portable_replay else self.replay or ""

    @property
    def root(self) -> tuple[str, ...]:
        """A key that is equal for tests that fail for the same reason."""
        places = [leak.name for leak in self.state] or [f.used_at or "" for f in self.factors]
        if self.cause == "change" and self.change:
            places = [f"{self.change.commit} {line}" for line in self.change.lines]
        return self.cause, *sorted([*filter(None, places)] or self.culprits or [self.test])


def decode_diagnosis(value: Any) -> DiagnosisDocument | None:
    """Decode parsed JSON, or return None if it is not a diagnosis."""
    try:
        return msgspec.convert(value, DiagnosisDocument)
    except (msgspec.ValidationError, UnicodeError):
        return None
