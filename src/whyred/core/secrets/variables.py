"""Read a token from the environment."""

import os

from whyred.core.errors import UsageError


def secret(*names: str) -> str | None:
    """The first that is set."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            if not (value.isascii() and value.isprintable()):
                raise UsageError(f"{name} has odd characters in it", "set it again")
            return value
    return None
