"""The evidence for triage, and its results."""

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
    """The commits that do not contain the change. It is empty if there is no base."""

    before: tuple[str, ...] = ()  # The base, then its first parents
    after: tuple[str, ...] = ()  # Trunk since the base, oldest first, until the change landed
    unplaced: tuple[str, ...] = ()  # Trunk commits whose ancestry git lacks, newest first
    reverted: tuple[frozenset[str], ...] = ()  # Each from a landing until just before its revert
    corrected: frozenset[str] = frozenset()  # Reverted or reworked by the very next commit

    @property
    def base(self) -> str | None:
        return self.before[0] if self.before else None

    @property
    def commits(self) -> tuple[str, ...]:
        """Return all the commits, roughly nearest to the base first."""
        return (*self.before[:1], *self.after, *self.before[1:], *self.unplaced)


class RerunResults(Struct, frozen=True):
    """The runs of one test on one version of the code."""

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
    obstacle: str = ""  # Why the rerun proves nothing
    on_both_sides: str = ""  # A changed file that may have reached the environment of both


class Reruns(Struct, frozen=True):
    by_test: dict[str, Rerun]
    notes: tuple[str, ...] = ()


class Ruling(Struct, frozen=True):
    kind: Class
    evidence: str
    step: Step
    commits: tuple[str, ...] = ()  # The commits that the evidence comes from


class Triaged(Struct, frozen=True):
    """A test's failure in a job, or the job's own failure if `test` is None."""

    job: str
    test: str | None
    error: str
    ruling: Ruling
    source: str = ""  # The file that reports it
    cd: str = ""  # The prefix that leads a command to its test's project

    @property
    def blocks(self) -> bool:
        return self.ruling.kind in BLOCKING


class Triage(Struct, frozen=True):
    commit: str
    base: str | None
    jobs: tuple[str, ...]  # All jobs that have reported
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
    """The edits to one file. A moved file appears as one deletion and one addition."""

    path: str
    removed: str = ""  # The lines
    added: str = ""
    is_deleted: bool = False


class Push(Struct, frozen=True):
    """An earlier commit on trunk that has results."""

    paths: frozenset[str]  # Changed since the previous push
    at: float  # When its first job reported
    jobs: dict[str, float]  # When each job first reported


class RecentJobs(Struct, frozen=True):
    """The jobs that have run lately, on trunk and on other changes."""

    pushes: tuple[Push, ...] = ()  # Newest first
    other_changes: tuple[frozenset[str], ...] = ()  # The jobs of each other change
    with_tests: frozenset[str] = frozenset()


class MissingTests(Struct, frozen=True):
    """Tests that a job reported on an earlier commit, and does not report now."""

    job: str
    commit: str
    tests: tuple[str, ...]
    edits: tuple[FileDiff, ...] | None  # Since that commit; None if git lacks it


class ChangeFacts(Struct, frozen=True):
    """What git and the history say about a change, apart from its results."""

    edits: tuple[FileDiff, ...] | None = None  # Since the base; None if they are not known
    recent_jobs: RecentJobs = RecentJobs()
    lost: tuple[MissingTests, ...] = ()
    broken: dict[str, str] = {}  # By test, the exception with which a diagnosis always saw it fail
    may_set_rules: bool = False  # The change may have edited the settings or the quarantine.
