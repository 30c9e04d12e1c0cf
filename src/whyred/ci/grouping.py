"""Group items by a key, or by their number."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")
MOST_VALUES = 5000  # In one SQL `IN` list


def grouped(items: Iterable[V], key: Callable[[V], K]) -> defaultdict[K, list[V]]:
    """Return the items by key, in their original order."""
    groups = defaultdict[K, list[V]](list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def chunks(items: Iterable[V]) -> Iterator[list[V]]:
    items = iter(items)
    return iter(lambda: list(islice(items, MOST_VALUES)), [])
