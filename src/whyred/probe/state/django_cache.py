"""The entries of Django's cache in memory, each of which is spread over two dictionaries."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .holders import WHOLE, Change, Holder
from .introspection import Absent, show
from .places import Root, top

MODULE = "django.core.cache.backends.locmem"
NAMES_A_CLASS = 0x93  # In a pickle. Loading such a one would run the project's code.

Entries = dict[tuple[str, str], tuple[bytes, Any]]  # By cache and key, the pickle and its expiry


class DjangoCache(Holder):
    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(None, top(Root("process", "django cache", "project")))

    def read(self) -> Entries:
        module = sys.modules.get(MODULE)
        return {
            (name, key): (value, module._expire_info.get(name, {}).get(key))  # type: ignore[union-attr]
            for name, cache in list(getattr(module, "_caches", {}).items())
            for key, value in list(cache.items())
        }

    def is_unchanged(self) -> bool:
        return bool(self.read() == self.saved)

    def changes(self) -> Iterator[Change]:
        now = self.read()
        for place in {**self.saved, **now}:
            if (before := self.saved.get(place)) != (after := now.get(place)):
                key = place[1].removeprefix(":1:")  # Django adds that by default.
                details = {"name": f"django cache {key}", "key": repr(key)}
                details |= {"before": _show(before), "after": _show(after)}
                yield Change(
                    self, "cached", WHOLE, Absent, Absent, partial(_put, place, before), details
                )

    def watcher(self, key: Any) -> Callable[[], object]:
        return lambda: [entry for place, entry in self.read().items() if place[1].endswith(key)]


def _put(place: tuple[str, str], entry: tuple[bytes, Any] | None) -> None:
    name, key = place
    module: Any = sys.modules[MODULE]
    for at, store in enumerate((module._caches[name], module._expire_info[name])):
        store.update({key: entry[at]}) if entry else store.pop(key, None)


def _show(entry: tuple[bytes, Any] | None) -> str:
    if entry and NAMES_A_CLASS in entry[0]:
        return f"<{len(entry[0]):,} bytes>"
    return show(sys.modules["pickle"].loads(entry[0]) if entry else Absent)
