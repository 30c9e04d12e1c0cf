"""Commits by jobs, as the dashboard shows them. Its JSON has these names."""

from typing import Literal, get_args

from msgspec import Struct

State = Literal["failed", "infra", "unknown", "cancelled", "pending", "flaky", "excused", "passed"]
STATES: tuple[State, ...] = get_args(State)  # Of several, the first speaks for all.
VERDICTS: tuple[State, ...] = ("failed", "flaky", "excused", "passed")  # These say how the code is.


class Commit(Struct, frozen=True):
    """Without git, only its name is known."""

    commit: str
    subject: str = ""
    author: str = ""
    at: float | None = None


class Cell(Struct, frozen=True):
    state: State
    tests: tuple[str, ...] = ()  # That failed, if only at first
    error: str = ""


class Breakage(Struct, frozen=True):
    """A job whose latest verdict is a failure."""

    job: str
    since: str
    good: str | None  # The commit before, if it is in view
    commits: int
    tests: tuple[str, ...]
    error: str


Grid = dict[str, dict[str, Cell]]  # By commit, newest first, and by job
