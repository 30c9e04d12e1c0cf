"""The dashboard's grid of commits by jobs. The field names are its JSON keys."""

from typing import Literal, get_args

from msgspec import Struct

State = Literal["failed", "infra", "unknown", "cancelled", "pending", "flaky", "excused", "passed"]
STATES: tuple[State, ...] = get_args(State)  # Worst first
VERDICTS: tuple[State, ...] = ("failed", "flaky", "excused", "passed")  # These judge the code.


class Commit(Struct, frozen=True):
    """A commit. Without git, only its id is known."""

    commit: str
    subject: str = ""
    author: str = ""
    at: float | None = None


class Cell(Struct, frozen=True):
    state: State
    tests: tuple[str, ...] = ()  # Those that failed in any attempt
    error: str = ""


class Breakage(Struct, frozen=True):
    """A job whose latest verdict is a failure."""

    job: str
    since: str
    good: str | None  # The last good commit, if it is in the grid
    commits: int
    tests: tuple[str, ...]
    error: str


Grid = dict[str, dict[str, Cell]]  # By commit, newest first, and by job
