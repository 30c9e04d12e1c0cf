"""Shorten a command's JSON to what an agent can act on."""

from typing import Any

MOST_ITEMS, LONGEST_TEXT, LONGEST_DIFF = 20, 1500, 20_000
LEFT_OUT = {
    *("format", "evidence", "portable_replay", "call_path", "rates", "profile", "suspects"),
    *("saved_trials", "trials", "logged_failure", "jobs", "commits"),
}
WHOLE = {"diff", "undo", "replay"}  # A part of one is useless.


def shortened(value: Any, key: str = "") -> Any:
    """Drop what is empty or is only detail, and say where a list or a text is cut."""
    if isinstance(value, dict):
        kept = (
            (k, v) for k, v in value.items() if k not in LEFT_OUT and v not in (None, "", [], {})
        )
        return {k: shortened(v, k) for k, v in kept}
    if isinstance(value, list):
        more = [f"and {len(value) - MOST_ITEMS:,} more"] if value[MOST_ITEMS:] else []
        return [*map(shortened, value[:MOST_ITEMS]), *more]
    if isinstance(value, str) and key in WHOLE:
        return value if len(value) <= LONGEST_DIFF else "It is too long; run the command to see it."
    if isinstance(value, str) and value[LONGEST_TEXT:]:
        return f"{value[:LONGEST_TEXT]}..."
    return value
