"""The processes of one trial, and how each ended."""

from msgspec import Struct


class Descendant(Struct, frozen=True):
    """pytest's own process, or one that the victim started."""

    command: str
    exit_code: int | None = None  # Negative for a signal
    hung: bool = False


class Ending(Struct, frozen=True):
    """One of the ways in which the victim and its processes end."""

    outcome: str
    runs: int
