"""The verdicts that all pages share. The field names of `Commit` and `Breakage` are JSON keys."""

from typing import Literal, get_args

from msgspec import Struct

State = Literal["failed", "infra", "unknown", "cancelled", "pending", "flaky", "excused", "passed"]
STATES: tuple[State, ...] = get_args(State)  # Worst first
DECISIVE: tuple[State, ...] = ("failed", "flaky", "excused", "passed")  # These judge the code.


class Commit(Struct, frozen=True):
    """A commit. Without git, only its id may be known."""

    commit: str
    subject: str = ""
    author: str = ""
    at: float | None = None


class JobVerdict(Struct, frozen=True):
    state: State
    tests: tuple[str, ...] = ()  # Those that give it that state; "" is the job's own failure.
    errors: tuple[str, ...] = ()  # One for each of those
    new: tuple[str, ...] = ()  # On trunk, those that the commit before did not have
    old: tuple[str, ...] = ()  # Those that triage has also found on an earlier commit of trunk
    unproven: tuple[str, ...] = ()  # Known flakes that never passed on this commit
    at: float | None = None  # When it first reported, if it has
    is_partial: bool = False  # It, or one of its shards, may not have run all its tests.


class Verdict(Struct, frozen=True):
    """A commit's triage in short."""

    state: State
    headline: str
    blocks: bool
    base: str | None
    jobs: dict[str, JobVerdict]
    waiting: tuple[str, ...] = ()
    red_at: float | None = None  # When a job that is red first reported a failure


class Breakage(Struct, frozen=True):
    """The tests of a job that are failing now, and have been since the same commit."""

    job: str
    since: str
    good: str | None  # The job's last commit without them, if that is in the grid
    suspects: tuple[str, ...]  # The commits after `good`, up to `since`, oldest first
    commits: int  # On which the job has shown them
    tests: tuple[str, ...]
    count: int
    error: str  # The first test's
    is_exact: bool = True  # False if git lacks commits that may be suspects too
    cause: str | None = None  # Of the first test, if it has been diagnosed
    guilty: str | None = None  # The suspect that this diagnosis blames


Grid = dict[str, dict[str, JobVerdict]]  # By commit, newest first, and by job
