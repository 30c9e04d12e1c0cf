"""Exceptions that we expect. A failing test is data, and our own bug keeps its traceback."""

RESET_HINT = "pass --reset with a command that returns the server to its starting state"


class UsageError(Exception):
    """The input is bad. It is shown as one message and a next step, with exit status 2."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class OutOfBudget(Exception):
    """The time for trials is spent; the caller reports its best lead."""


class ConnectionRefused(Exception):
    """An altered trial tried to reach a server that outlives it. Its argument names the server."""
