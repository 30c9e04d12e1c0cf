"""The user's mistakes, kept apart from failing tests (data) and our own bugs (tracebacks)."""


class UsageError(Exception):
    """Bad input: one message, the next step, and exit status 2."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class OutOfBudget(Exception):
    """The time for trials is spent; the caller reports its best lead."""
