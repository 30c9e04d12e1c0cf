"""The values that describe tests over time."""

from typing import Literal

from msgspec import Struct

from whyred.ci.history.model import StoredDiagnosis
from whyred.reports.contents import Entry, Run, Signature


class TrunkHistory(Struct, frozen=True):
    commits: tuple[str, ...]  # Newest first
    corrected: frozenset[str] = frozenset()  # Reverted or reworked by the very next commit


class Flakiness(Struct, frozen=True):
    test: str
    commits: int  # Commits on which it both passed and failed
    failed: int  # Runs that failed with an error of its flakes
    runs: int  # Runs of the jobs in which it has flaked
    interval: tuple[float, float]
    seconds_lost: float
    last_at: float
    diagnosis: StoredDiagnosis | None = None


class Onset(Struct, frozen=True, rename={"fixed": "mended"}):
    """The range of trunk in which a test began to fail: after `good`, up to `bad`."""

    state: Literal["broken", "flaky", "mended"]  # "mended" is the JSON value for fixed.
    good: str | None  # None if the history does not reach back so far
    bad: str
    fixed: str | None = None  # The first commit that passes again


class Occurrence(Struct, frozen=True):
    run: Run
    entry: Entry
    is_on_trunk: bool = False


class ErrorGroup(Struct, frozen=True):
    """The failures of one test with one kind of error. The signature is the latest."""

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
    cut_at: float | None = None  # Older runs of the period were too many to read.


class Ranking(Struct, frozen=True):
    tests: tuple[Flakiness, ...]
    runs: int  # The number of runs examined
