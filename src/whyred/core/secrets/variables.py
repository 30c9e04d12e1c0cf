"""Read a token from the environment."""

import os

from whyred.core.errors import UsageError


def secret(*names: str) -> str | None:
    """Return the value of the first of these variables that is set."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            if not (value.isascii() and value.isprintable()):
                raise UsageError(
                    f"{name} holds a character that is not printable ASCII", "set it again"
                )
            return value
    return None
