"""Render what `sync` stored, as text and as JSON."""

from typing import Any

import msgspec

from whyred.core.text import count, table, wrapped
from whyred.forge.model import SyncSummary


def as_text(done: SyncSummary) -> str:
    new = f"{count(done.jobs, 'job')}, {count(done.files, 'report')} and {done.statuses:,} statuses"
    rows = [("Note", wrapped(note)) for note in done.notes]
    return f"Added {new}.\n{table([*rows, ('Next', ['whyred history'])])}"


def as_document(done: SyncSummary) -> dict[str, Any]:
    return {"format": 1, **msgspec.to_builtins(done)}
