"""Give each trial a memory layout of its own.

Objects hashed by address come out of a set in the order of their addresses. Forks would all repeat
one layout, which any earlier test shifts, so chance would look like that test's doing.
"""

from __future__ import annotations

from os import urandom

SIZES = range(16, 513, 16)  # The block sizes that Python's allocator keeps in pools
BYTES_OVERHEAD = 33

_kept: list[object] = []


def shuffle() -> None:
    """Allocate some blocks of each size, and free some of them in random order."""
    for size in SIZES:
        draws = urandom(16 + urandom(1)[0] % 32)
        blocks = [_block(size) for _ in draws]
        for draw in draws:
            blocks[draw % len(blocks)] = None
        _kept.extend(blocks)


def _block(size: int) -> object:
    """Allocate an object of that size that does not count toward a garbage collection."""
    if size > BYTES_OVERHEAD:
        return bytes(size - BYTES_OVERHEAD)
    return object() if size == 16 else float(size)
