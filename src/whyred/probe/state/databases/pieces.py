"""The pieces of a database that can be named and put back one at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

KINDS = ROWS, SEQUENCE, SCHEMA, KEY, TRANSACTION = (
    "rows",
    "sequence",
    "schema",
    "key",
    "transaction",
)
MOST_BYTES = 32 << 20  # Of one database's rows. Its largest tables are left out.
MOST_ROWS, MOST_COLUMNS, LONGEST_VALUE = 3, 6, 40  # That are shown

Row = Sequence[tuple[str, str]]  # Each column's name, and its value as SQL would spell it


class Piece(NamedTuple):
    kind: str
    value: Any  # What is compared. For rows, a Counter; for a schema object, its SQL.
    words: tuple[str, ...] = ()  # A statement that writes it has one of these names.
    parent: str = ""  # The schema object without which it does not exist
    handle: Any = None  # Whatever its database needs to put it back


Contents = dict[str, Piece]  # By name, in an order in which they can be created


class Database:
    label = ""  # Such as "postgres shop"
    file = ""  # If it is in one
    log_name: object = None  # By which its statements are known
    version: Callable[[], object]  # Its result changes whenever the contents may have.

    def read(self, *, at_start: bool = False) -> Contents | None:
        """Return None if it cannot be read. `at_start` asks for it as the trial first found it."""
        raise NotImplementedError

    def put_back(self, before: Piece | None, after: Piece | None) -> None:
        raise NotImplementedError

    def describe(self, before: Piece | None, after: Piece | None) -> dict[str, Any]:
        """Return fields of a `whyred.trials.model.state.Change`."""
        piece = after or before
        assert piece
        if piece.kind != ROWS:
            drop = piece.handle if piece.kind == SCHEMA else ""
            return {"before": self.show(before), "after": self.show(after), "setter": drop}
        old, new = rows_of(before), rows_of(after)
        added = [self.spell(piece, row) for row in _first(new - old)]
        removed = [self.spell(before or piece, row) for row in _first(old - new)]
        more = ", ..." if max((new - old).total(), (old - new).total()) > MOST_ROWS else ""
        return {
            "before": _count(old),
            "after": f"{_count(new)}: {', '.join(_differences(removed, added))}{more}",
            "added": [] if more or removed else [list(row) for row in added],
        }

    def show(self, piece: Piece | None) -> str:
        return "<absent>" if piece is None else cut(" ".join(str(piece.value).split()), 100)

    def spell(self, table: Piece, row: Any) -> Row:
        raise NotImplementedError


def rows_of(piece: Piece | None) -> Counter[Any]:
    return piece.value if piece else Counter()


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most].rpartition(' ')[0]} ..."


def quoted(text: str, quote: str = "'") -> str:
    return quote + text.replace(quote, quote * 2) + quote


def _first(rows: Counter[Any]) -> list[Any]:
    return [row for _, row in zip(range(MOST_ROWS), rows.elements(), strict=False)]


def _count(rows: Counter[Any]) -> str:
    return f"{rows.total():,} row{'s' * (rows.total() != 1)}"


def _differences(removed: list[Row], added: list[Row]) -> Iterable[str]:
    """Rows whose first column is the same count as one that was updated."""
    earlier = {row[0]: row for row in removed if row[1:]}
    for row in added:
        if row and (old := earlier.pop(row[0], None)):
            removed = [each for each in removed if each is not old]
            changed = _shown([row[0], *(pair for pair in row if pair not in old)])
            yield f"{_shown([row[0], *(pair for pair in old if pair not in row)])} became {changed}"
        else:
            yield f"+ {_shown(row)}"
    yield from (f"- {_shown(row)}" for row in removed)


def _shown(row: Row) -> str:
    """A long value is left out whole, as a part of a secret might not be recognised."""
    parts = [
        f"{name}={value if len(value) <= LONGEST_VALUE else f'<{len(value):,} characters>'}"
        for name, value in row[:MOST_COLUMNS]
    ]
    return f"({', '.join(parts + ['...'] * (len(row) > MOST_COLUMNS))})"
