"""The processes of one trial, and how each ended."""

from msgspec import Struct

from whyred.trials.model.conditions import Line

THE_TEST = "the test"


class Place(Struct, frozen=True):
    """Where one thread was."""

    lines: tuple[Line, ...] = ()  # In the user's code, innermost first
    waits: str | None = None  # Such as "waits for a lock" or "is busy"
    native: str | None = None  # The innermost named function of a native library


class Descendant(Struct, frozen=True, omit_defaults=True):
    """pytest's own process, or one that the victim started."""

    command: str
    exit_code: int | None = None  # Negative for a signal; None if it ran on, or we missed its end
    hung: bool = False  # It was waited for, and never ended by itself.
    explanation: str = ""
    is_pytest: bool = False
    running: bool = False  # When the victim had ended
    killed_by: str | None = None  # THE_TEST, or another descendant's command
    died_first: bool = False  # For certain, of several that ended badly
    error: str | None = None  # The exception that ended it
    places: tuple[Place, ...] = ()  # The thread that crashed, or the main one, comes first.
    stack: str | None = None
    opaque: bool = False  # It hung in Python, where native frames could say more.

    @property
    def died(self) -> bool:
        """Whether it ended badly, without being stopped by another of the trial's processes."""
        is_bad = self.exit_code is not None if self.is_pytest else bool(self.exit_code)
        return is_bad and not self.killed_by


class Ending(Struct, frozen=True):
    """One of the ways in which the victim and its processes end."""

    outcome: str
    runs: int
    out_of: int
    process: Descendant | None = None  # The first that died, else the first that hung
