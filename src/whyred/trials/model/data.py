"""Data that the user's databases hold before any trial runs."""

from msgspec import Struct


class Stored(Struct, frozen=True):
    """A table, a sequence or a key that a trial has used."""

    name: str  # As in a diagnosis: "postgres DATABASE.TABLE" or "redis KEY"
    kind: str  # "rows", "sequence" or "key"
    count: int = 1  # Of a table's rows
    values: tuple[str, ...] = ()  # A table's newest rows as JSON, the newest first, or one value


class Removal(Struct, frozen=True):
    """Leave that out of a trial's copy. A sequence goes back to its start."""

    name: str
    rows: tuple[int, ...] | None = None  # Places in `Stored.values`; None is all of them.
