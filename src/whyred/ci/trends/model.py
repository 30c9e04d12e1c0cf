"""What the history says of tests over time."""

from typing import Literal

from msgspec import Struct

from whyred.ci.history.model import StoredDiagnosis
from whyred.reports.contents import Entry, Run, Signature


class TrunkHistory(Struct, frozen=True):
    """Trunk's commits."""

    commits: tuple[str, ...]  # Newest first
    corrected: frozenset[str] = frozenset()  # Those that the very next commit took back or reworked


class Flakiness(Struct, frozen=True):
    test: str
    commits: int  # On which it both passed and failed
    failed: int  # Runs, in a way that it has flaked
    runs: int  # Of the jobs in which it has
    interval: tuple[float, float]
    seconds_lost: float
    last_at: float
    diagnosis: StoredDiagnosis | None = None


class Onset(Struct, frozen=True):
    """On trunk, it began after `good`, and no later than `bad`."""

    state: Literal["broken", "flaky", "mended"]
    good: str | None  # None if the history does not reach back so far
    bad: str
    mended: str | None = None


class Occurrence(Struct, frozen=True):
    run: Run
    entry: Entry
    is_on_trunk: bool = False


class ErrorGroup(Struct, frozen=True):
    """One way in which a test has failed, with its latest wording."""

    test: str
    signature: Signature
    count: int
    first: Run
    last: Run


class TestHistory(Struct, frozen=True):
    test: str
    occurrences: tuple[Occurrence, ...]  # Oldest first
    errors: tuple[ErrorGroup, ...]
    flakiness: Flakiness | None
    onset: Onset | None
    diagnoses: tuple[StoredDiagnosis, ...]


class Ranking(Struct, frozen=True):
    tests: tuple[Flakiness, ...]
    runs: int  # That were looked at
