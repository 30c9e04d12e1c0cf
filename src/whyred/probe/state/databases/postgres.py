"""Read and write a trial's copy of a PostgreSQL database, through whyred."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from .pieces import (
    MOST_BYTES,
    ROWS,
    SCHEMA,
    SEQUENCE,
    TRANSACTION,
    Contents,
    Database,
    Piece,
    Row,
    quoted,
    rows_of,
)
from .postgres_objects import OBJECTS

# The same text must come from the client's own session as from ours.
READING = "SET LOCAL search_path = ''; SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; "

Query = Callable[..., Any]  # A request, and whether it is about the start


class Postgres(Database):
    def __init__(self, name: str, query: Query, statements: Callable[[], int]) -> None:
        self.label, self.query, self.version = f"postgres {name}", query, statements

    def read(self, *, at_start: bool = False) -> Contents | None:
        objects = self.query(("read", READING + OBJECTS), at_start)
        if not isinstance(objects, list):
            return {} if objects is None else None
        contents: Contents = {}
        selects, room = [], MOST_BYTES
        for kind, label, word, parent, first, second in objects:
            name, words = f"{self.label}.{label}", tuple(word.split("/"))
            if kind == "value":
                select = f"last_value::text, is_called::text FROM {first}"
                contents[name] = Piece(SEQUENCE, None, words, f"{name} (sequence)", first)
            elif kind == "rows":
                if (room := room - int(first)) < 0:  # They come from the smallest to the largest.
                    continue
                select = f"ctid::text, row_to_json(t.*)::text FROM ONLY {parent} t"
                contents[name] = Piece(
                    ROWS, Counter(), words, f"{name} (table)", (parent, second, {})
                )
            else:
                owner = f"{self.label}.{parent} (table)" if parent else ""
                contents[f"{name} ({kind})"] = Piece(SCHEMA, first, words, owner, second)
                continue
            selects.append(f"SELECT {_literal(name)}, {select}")
        values = self.query(("read", READING + "; ".join(selects)), at_start)
        if not isinstance(values, list):
            return None
        for name, first, second in values:
            if (piece := contents[name]).kind == ROWS:
                piece.value[second] += 1
                piece.handle[2][first] = second
            else:
                contents[name] = piece._replace(value=int(first) - (second != "true"))
        if not at_start and self.query(("has failed",), False):
            contents[f"{self.label} (transaction)"] = Piece(TRANSACTION, "failed, and left open")
        return contents

    def put_back(self, before: Piece | None, after: Piece | None) -> None:
        piece = after or before
        assert piece
        if piece.kind == TRANSACTION:
            self.query(("roll back",), False)
        elif piece.kind == ROWS:
            self._put_back_rows(before, after)
        elif piece.kind == SEQUENCE:
            self._write(f"SELECT setval({_literal(piece.handle)}, {_next(before)}, false)")
        else:
            is_replaced = before and before.value.startswith("CREATE OR REPLACE")
            self._write(
                after.handle if after and not is_replaced else "", before.value if before else ""
            )

    def describe(self, before: Piece | None, after: Piece | None) -> dict[str, Any]:
        piece, found = after or before, super().describe(before, after)
        assert piece
        if piece.kind == SEQUENCE:
            return found | {"before": str(_next(before) - 1), "table": piece.handle}
        return found | ({"table": piece.handle[0]} if piece.kind == ROWS else {})

    def spell(self, table: Piece, row: str) -> Row:
        values = json.loads(row, parse_float=_Number)
        return [(name, _as_sql(value)) for name, value in values.items()]

    def _put_back_rows(self, before: Piece | None, after: Piece | None) -> None:
        old, new, statements = rows_of(before), rows_of(after), []
        if after and (extra := new - old):
            places = defaultdict(list)
            for place, row in after.handle[2].items():
                places[row].append(place)
            chosen = (quoted(each) for row, count in extra.items() for each in places[row][-count:])
            statements.append(
                f"DELETE FROM ONLY {after.handle[0]} WHERE ctid IN ({', '.join(chosen)})"
            )
        if before and (missing := old - new):
            table, columns, _ = before.handle
            rows = _literal(f"[{','.join(missing.elements())}]")
            statements.append(
                f"INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE "
                f"SELECT {columns} FROM json_populate_recordset(NULL::{table}, {rows})"
            )
        piece = after or before
        assert piece
        self._write(*statements, table=piece.handle[0])

    def _write(self, *statements: str, table: str = "") -> None:
        self.query(("write", "; ".join(statements), table), False)


class _Number(str):
    """A decimal as the database has spelled it."""


def _next(sequence: Piece | None) -> int:
    return int(sequence.value) + 1 if sequence else 1


def _as_sql(value: Any) -> str:
    if isinstance(value, dict | list):
        return quoted(json.dumps(value))
    if isinstance(value, str):
        return value if isinstance(value, _Number) else quoted(value)
    return "NULL" if value is None else str(value).lower()


def _literal(text: str) -> str:
    return "E" + quoted(text.replace("\\", "\\\\"))
