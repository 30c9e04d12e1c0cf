"""Give each trial a memory layout of its own.

Objects hashed by address come out of a set in the order of their addresses. Forks would all repeat
one layout, which any earlier test shifts, so chance would look like that test's doing.
"""

from __future__ import annotations

from os import urandom

SIZES = range(16, 513, 16)  # Of the blocks that Python's allocator keeps in pools
BYTES_OVERHEAD = 33

_kept: list[object] = []


def shuffle() -> None:
    """Take some blocks of each size, and free some of those in a random sequence."""
    for size in SIZES:
        draws = urandom(16 + urandom(1)[0] % 32)
        blocks = [_block(size) for _ in draws]
        for draw in draws:
            blocks[draw % len(blocks)] = None
        _kept.extend(blocks)


def _block(size: int) -> object:
    """None of these counts toward the next garbage collection."""
    if size > BYTES_OVERHEAD:
        return bytes(size - BYTES_OVERHEAD)
    return object() if size == 16 else float(size)
