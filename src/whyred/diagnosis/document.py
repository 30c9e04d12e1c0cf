"""The part of a diagnosis's JSON that comments, issues and pages show."""

from typing import Any

import msgspec
from msgspec import Struct


class Piece(Struct, frozen=True):
    """Of state."""

    name: str
    before: str | None = None
    after: str | None = None
    written_at: str | None = None
    code: str | None = None
    call_path: tuple[str, ...] = ()


class Varied(Struct, frozen=True):
    name: str
    fails: str | None = None
    passes: str | None = None
    used_at: str | None = None
    code: str | None = None


class Failed(Struct, frozen=True):
    ending: str | None = None
    exception: str | None = None
    message: str | None = None
    raised_at: str | None = None


class Ended(Struct, frozen=True):
    """A process."""

    command: str | None = None
    explanation: str | None = None
    at: str | None = None
    stack: str | None = None


class Patch(Struct, frozen=True):
    diff: str
    verified: bool = False


class Lead(Struct, frozen=True):
    summary: str = ""
    tests: tuple[str, ...] = ()


class OtherFinding(Struct, frozen=True):
    culprits: tuple[str, ...]
    replay: str


class Tally(Struct, frozen=True):
    experiment: str
    runs: int
    endings: dict[str, int] = {}


class Explanation(Struct, frozen=True):
    test: str
    cause: str
    confirmed: bool
    symptom: str | None = None
    failure: Failed | None = None
    logged_failure: Failed | None = None
    culprits: tuple[str, ...] = ()
    state: tuple[Piece, ...] = ()
    suspects: tuple[Piece, ...] = ()
    factors: tuple[Varied, ...] = ()
    processes: tuple[Ended, ...] = ()
    proof: str | None = None
    lead: Lead | None = None
    evidence: tuple[Tally, ...] = ()
    replay: str | None = None
    fix: Patch | None = None
    other_findings: tuple[OtherFinding, ...] = ()
    notes: tuple[str, ...] = ()
    stopped: str | None = None
    next: str | None = None

    @property
    def root(self) -> tuple[str, ...]:
        """The same for tests that fail for one reason."""
        places = [piece.name for piece in self.state] or [f.used_at or "" for f in self.factors]
        return self.cause, *sorted([*filter(None, places)] or self.culprits or [self.test])


def explanation(document: Any) -> Explanation | None:
    """None for what is no diagnosis: documents come from files and uploads too."""
    try:
        return msgspec.convert(document, Explanation)
    except (msgspec.ValidationError, UnicodeError):
        return None
