"""The user's mistakes, kept apart from failing tests (data) and our own bugs (tracebacks)."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` imports this module, and must stay quick.
    from whyred.model.trial import Failure, Order

RESET_HINT = "pass --reset with a command that returns the server to its starting state"


class UsageError(Exception):
    """Bad input: one message, the next step, and exit status 2."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class OutOfBudget(Exception):
    """The time for trials is spent; the caller reports its best lead."""


class ServerChanged(Exception):
    """A trial that uses a server has begun to give another result, so no more may run."""

    def __init__(self, message: str, failure: Failure | None, suspects: Order) -> None:
        """`suspects` ran between the two results."""
        super().__init__(message)
        self.failure, self.suspects = failure, suspects


class ConnectionRefused(Exception):
    """An altered trial tried to reach a server that outlives it. Its argument names the server."""
