"""Whose fault a commit's failures are."""

from typing import Literal

from msgspec import Struct

from whyred.reports.contents import Signature

Class = Literal[
    "new", "unknown", "cancelled", "infra", "flaky", "broken-trunk", "quarantined", "unstable"
]
BLOCKING: tuple[Class, ...] = ("new", "unknown", "cancelled", "infra")
Step = Literal[
    "diagnose", "fix", "rebase", "await", "retry", "rerun", "fetch", "ingest", "restore", "none"
]


class Lineage(Struct, frozen=True):
    """The commits that do not hold the change. Without a base, there are none."""

    before: tuple[str, ...] = ()  # The base, then its first parents
    after: tuple[str, ...] = ()  # Trunk since the base, oldest first, until the change landed
    unplaced: tuple[str, ...] = ()  # On trunk, where git cannot say how they relate; newest first
    reverted: tuple[frozenset[str], ...] = ()  # Each from a landing until just before its revert
    corrected: frozenset[str] = frozenset()  # Those that the very next commit took back or reworked

    @property
    def base(self) -> str | None:
        return self.before[0] if self.before else None

    @property
    def commits(self) -> tuple[str, ...]:
        """The nearest to the base first, more or less."""
        return (*self.before[:1], *self.after, *self.before[1:], *self.unplaced)


class RerunResults(Struct, frozen=True):
    """Runs of one test on one version of the code."""

    passes: int = 0
    failures: tuple[Signature, ...] = ()
    is_absent: bool = False  # That version has no such test.

    @property
    def runs(self) -> int:
        return self.passes + len(self.failures)


class Rerun(Struct, frozen=True):
    with_change: RerunResults = RerunResults()
    without: RerunResults = RerunResults()
    in_suite: RerunResults = RerunResults()  # Without the change, if it always fails alone there
    obstacle: str = ""  # Why it proves nothing
    is_partial: bool = False  # Some of the change is in the environment, and so on both sides.


class Ruling(Struct, frozen=True):
    kind: Class
    evidence: str
    step: Step
    commits: tuple[str, ...] = ()  # Those that the evidence is from


class Triaged(Struct, frozen=True):
    """A test's failure in a job or, without a test, the job's own."""

    job: str
    test: str | None
    error: str
    ruling: Ruling
    source: str = ""  # The file that reports it
    cd: str = ""  # The `cd` that a command about its test needs

    @property
    def blocks(self) -> bool:
        return self.ruling.kind in BLOCKING


class Triage(Struct, frozen=True):
    commit: str
    base: str | None
    jobs: tuple[str, ...]  # All that have reported
    failures: tuple[Triaged, ...]
    retried: tuple[Triaged, ...] = ()  # Failed, and then passed on this very commit
    notes: tuple[str, ...] = ()

    @property
    def blocks(self) -> bool:
        return any(failure.blocks for failure in self.failures)


def short(commit: str) -> str:
    name, plus, edits = commit.partition("+")
    return name[:8] + plus + edits if len(name) >= 40 else commit


class FileDiff(Struct, frozen=True):
    """Of one file. A file that moved is removed in one place and added in another."""

    path: str
    removed: str = ""  # The lines
    added: str = ""
    is_deleted: bool = False


class Push(Struct, frozen=True):
    """An earlier commit on trunk that has results."""

    paths: frozenset[str]  # That changed since the push before it
    at: float  # When its first job reported
    jobs: dict[str, float]  # When each first reported


class RecentJobs(Struct, frozen=True):
    """Which jobs have run lately."""

    pushes: tuple[Push, ...] = ()  # Newest first
    other_changes: tuple[frozenset[str], ...] = ()  # The jobs of each
    with_tests: frozenset[str] = frozenset()


class MissingTests(Struct, frozen=True):
    """Tests that a job reported on an earlier commit, and does not report now."""

    job: str
    commit: str
    tests: tuple[str, ...]
    edits: tuple[FileDiff, ...] | None  # Since that commit; None if git lacks it


class ChangeFacts(Struct, frozen=True):
    edits: tuple[FileDiff, ...] | None = None  # Since the base; None if they are not known
    recent_jobs: RecentJobs = RecentJobs()
    lost: tuple[MissingTests, ...] = ()
    broken: dict[str, str] = {}  # By test, the exception with which a diagnosis always saw it fail
    may_set_rules: bool = False  # Whether the settings and the quarantine could be its own
