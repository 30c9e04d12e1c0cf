"""Read and write a trial's copy of a Redis database, through whyred."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .pieces import KEY, LONGEST_VALUE, Contents, Database, Piece

SCRATCH = b"whyred:shown"  # Holds a dumped value for a moment, so that the server decodes it
SIZES = {
    b"hash": b"HLEN",
    b"list": b"LLEN",
    b"set": b"SCARD",
    b"zset": b"ZCARD",
    b"stream": b"XLEN",
}
MOST_DECODED = 200


class Redis(Database):
    label = "redis"

    def __init__(self, name: str, query: Callable[..., Any], statements: Callable[[], int]) -> None:
        self.query, self.version = query, statements
        self.decoded = 0

    def read(self, *, at_start: bool = False) -> Contents | None:
        if not isinstance(dumps := self.query(None, at_start), dict):
            return None
        return {name: Piece(KEY, dump, handle=key) for name, (key, dump) in dumps.items()}

    def put_back(self, before: Piece | None, after: Piece | None) -> None:
        if before:
            self.query([(b"RESTORE", before.handle, b"0", before.value, b"REPLACE")], False)
        elif after:
            self.query([(b"DEL", after.handle)], False)

    def describe(self, before: Piece | None, after: Piece | None) -> dict[str, Any]:
        piece = after or before
        assert piece
        key = piece.handle.decode() if piece.handle.isascii() else piece.handle
        return super().describe(before, after) | {"key": repr(key)}

    def show(self, piece: Piece | None) -> str:
        self.decoded += 1
        if not piece or self.decoded > MOST_DECODED:
            return "<a value>" if piece else super().show(None)
        restore, remove = (b"RESTORE", SCRATCH, b"0", piece.value, b"REPLACE"), (b"DEL", SCRATCH)
        _, kind, _ = self.query([restore, (b"TYPE", SCRATCH), remove], False)
        if kind not in (b"string", *SIZES):
            return f"<{kind.decode()}>"
        _, value, _ = self.query([restore, (SIZES.get(kind, b"GET"), SCRATCH), remove], False)
        if kind in SIZES:
            return f"<{kind.decode()} of {int(value):,}>"
        is_text = len(value) <= LONGEST_VALUE and value.isascii() and value.decode().isprintable()
        return repr(value.decode()) if is_text else f"<{len(value):,} bytes>"
