"""The values that every reader produces. Tests are spelled as the file spells them."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from whyred.reports.contents import Counts
from whyred.reports.model import LoggedFailure, Shuffle, Toolchain

ReportFormat = Literal["console", "junit", "reportlog", "run", "list", "unittest", "cache"]
Outcome = Literal["passed", "failed", "rerun", "skipped", "unknown"]
MOST_FAILURES = 100  # Kept for each attempt


class Attempt(Struct, frozen=True):
    """One test, from setup to teardown. The outcome "rerun" is a failure that was retried."""

    test: str
    outcome: Outcome
    worker: str | None = None
    failure: LoggedFailure | None = None
    later_failures: tuple[LoggedFailure, ...] = ()  # In subtests, or in teardown
    seconds: float = 0.0

    @property
    def failed(self) -> bool:
        return self.outcome in ("failed", "rerun")

    def with_failure(self, failure: LoggedFailure) -> "Attempt":
        if not self.failure:
            return replace(self, failure=failure)
        return replace(self, later_failures=(*self.later_failures[-MOST_FAILURES:], failure))


class Session(Struct, frozen=True):
    """One invocation of the runner."""

    attempts: tuple[Attempt, ...] = ()  # In sequence.
    unplaced: tuple[Attempt, ...] = ()  # Results whose place in the sequence is not given.
    marks: tuple[tuple[str, str], ...] = ()  # (file, its progress marks), in sequence
    parallel: bool = False
    starts_late: bool = False  # The first attempts were cut off.
    omits_skips: bool = False
    omits_tests: bool = False  # It counts more than it names.
    names_every_file: bool = False  # Whether each file that had tests to collect shows in it
    states_ids: bool = True  # False when tests are known only by a name, which may fit several.
    toolchain: Toolchain = Toolchain()
    shuffle: Shuffle = Shuffle()
    hash_seed: str | None = None
    arguments: tuple[str, ...] = ()  # pytest's arguments
    rootdir: str = ""  # As on the machine that ran it
    memory_limit: int | None = None
    notes: tuple[str, ...] = ()
    uncollected: tuple[Attempt, ...] = ()  # Files that failed to be collected
    is_finished: bool = True
    stopped_early: bool = False  # By -x, an interrupt or an error in collection
    is_retry: bool = False  # Whether it reruns the last session's failures
    is_djangos: bool = False  # Whether `manage.py test` printed it
    totals: Counts | None = None  # As pytest counted
    seconds: float = 0.0

    @property
    def results(self) -> tuple[Attempt, ...]:
        return self.attempts + self.unplaced

    @property
    def failures(self) -> list[Attempt]:
        return [attempt for attempt in self.results if attempt.failed]


class Report(Struct, frozen=True):
    """A file's sessions, of which there is at least one."""

    name: str
    format: ReportFormat
    sessions: tuple[Session, ...]

    @property
    def main(self) -> Session:
        """Return the first session with a failure, which is the likeliest to be asked about."""
        red = (session for session in self.sessions if session.failures or session.uncollected)
        return next(red, self.sessions[0])

    @property
    def is_dotted(self) -> bool:
        """Whether it spells a test as its dotted module and class, "::" and its name."""
        return self.format in ("junit", "unittest")

    @property
    def toolchain(self) -> Toolchain:
        return self.main.toolchain

    @property
    def shuffle(self) -> Shuffle:
        return self.main.shuffle
