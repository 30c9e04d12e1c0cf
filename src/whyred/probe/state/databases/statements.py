"""Pick, among the statements that the culprit sent, the one that wrote a piece of state."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .pieces import KEY, ROWS, SCHEMA, SEQUENCE, Piece, cut, rows_of

ADDS, UPDATES, REMOVES = "insert|copy|replace|merge", "update|replace|merge", "delete|truncate"
ANY_WRITE = rf"{ADDS}|{UPDATES}|{REMOVES}|call|do|create|alter|drop"
LONGEST = 120
_LITERAL = re.compile(r"\b[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|\$(\w*)\$.*?\$\1\$", re.S)


class Statement(NamedTuple):
    database: object  # Its `log_name`
    text: str
    keys: Sequence[bytes] | None = None  # That a Redis command may write; with none, any
    write: dict[str, Any] | None = None  # The lines that sent it


def author(log: Sequence[Statement], before: Piece | None, after: Piece | None) -> Statement | None:
    """Take the last that fits best. A trigger or a function may write a table that none names."""
    piece = after or before
    assert piece
    if piece.kind == KEY:
        writes = [each for each in log if each.keys is not None]
        naming = [each for each in writes if piece.handle in (each.keys or ())]
        fitting = naming or [each for each in writes if not each.keys] or writes
        return fitting[-1] if fitting else None
    if not piece.words:
        return log[-1] if log else None
    names = "|".join(map(re.escape, piece.words))
    verbs = {SEQUENCE: rf"{ADDS}|nextval|setval|restart", SCHEMA: "create|alter|drop"}
    verb = _verb_of(before, after) if piece.kind == ROWS else verbs[piece.kind]
    as_target = rf"\b({verb})\b(\W+(into|from|table|only|or|ignore|\w+(?=\W*\.)))*\W+({names})\b"
    patterns = as_target, rf"\b({verb})\b.*\b({names})\b", rf"^\W*({ANY_WRITE})\b", r"\w\("
    for pattern in (re.compile(each, re.I | re.S) for each in patterns):
        if fitting := [each for each in log if pattern.search(each.text[:4000])]:
            return fitting[-1]
    return None


def shown(statement: Statement) -> str:
    """Leave out the values, as nothing in a statement tells which of them are secrets."""
    text = " ".join(_LITERAL.sub("'...'", statement.text[:100_000]).split())
    return cut(re.sub(r"(?i)\b(values) ?\(.*", r"\1 ...", text), LONGEST)


def _verb_of(before: Piece | None, after: Piece | None) -> str:
    old, new = rows_of(before), rows_of(after)
    if new - old and old - new:
        return f"{UPDATES}|{ADDS}"
    return ADDS if new - old else REMOVES
