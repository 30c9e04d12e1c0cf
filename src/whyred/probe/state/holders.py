"""Holders wrap the objects that hold state. Each keeps a shallow copy, and can restore it."""

from __future__ import annotations

import os
import sys
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import is_
from types import ModuleType
from typing import Any
from weakref import ReferenceType

from .introspection import (
    LONGEST_TEXT,
    MOST_ITEMS,
    Absent,
    identity,
    is_a,
    is_atom,
    is_same,
    literal,
    module_dict,
    show,
)
from .places import ATTRIBUTE, ITEM, Place, route, spell

MOST_KEYS = 2000  # Past this, the changes to one holder count as one.
REMARKS = {  # By the kind of root, or by a name that few people would know
    "fixture": "fixture",
    "parameter": "parameter",
    "variable": "variable",
    "random._inst": "the global generator",
    "numpy.random.mtrand._rand": "the global generator",
    "logging.Logger.manager._disable": "logging.disable",
}
WHOLE = object()  # In place of a key


@dataclass
class Change:
    holder: Holder
    kind: str
    key: Any
    before: Any
    after: Any
    put_back: Callable[[], object]
    details: dict[str, Any] = field(default_factory=dict)  # Overrides and extras for `describe`

    def describe(self) -> dict[str, Any]:
        root, path, remark = route(self.holder.place)
        last = "" if self.key is WHOLE else spell(self.holder.step, self.key)
        remark = remark or REMARKS.get(root.name + path + last) or REMARKS.get(root.kind, "")
        return {
            "name": root.name + path + last + (f" ({remark})" if remark else ""),
            "owner": root.name + path,
            "kind": self.kind,
            "root_kind": root.kind,
            "root": root.name,
            "origin": root.origin,
            "path": path,
            "key": None if self.key is WHOLE else literal(self.key),
            "is_weak": is_a(self.key, ReferenceType),
            "before": _show_beside(self.before, self.after),
            "after": _show_beside(self.after, self.before),
            "before_literal": literal(self.before),
            "after_literal": literal(self.after),
            **self.details,
        }


def _show_beside(value: Any, other: Any) -> str:
    """Show a value. If both are long dictionaries, show only the items that differ."""
    if not (type(value) is type(other) is dict and max(len(value), len(other)) > MOST_ITEMS):
        return show(value)
    theirs = {*zip(_marks(other), _marks(other.values()), strict=True)}
    marked = zip(value.items(), _marks(value), _marks(value.values()), strict=True)
    own = [pair for pair, *marks in marked if tuple(marks) not in theirs]
    parts = [f"{show(key, 1)}: {show(item, 1)}" for key, item in own[-MOST_ITEMS:]]
    return "{" + ", ".join(["...", *parts] if len(parts) < len(value) else parts) + "}"


class Holder:
    __slots__ = ("place", "saved", "target")
    step = ITEM

    def __init__(self, target: Any, place: Place) -> None:
        self.target, self.place = target, place
        self.saved = self.read()

    def read(self) -> Any:
        raise NotImplementedError

    def is_unchanged(self) -> bool:
        raise NotImplementedError

    def changes(self) -> Iterator[Change]:
        raise NotImplementedError

    def accept_changes_since(self, reading: Any) -> None:
        """Stop counting changes since that reading.

        Earlier ones stay, if they can be told apart.
        """
        saved, self.saved = self.saved, reading
        self.saved = saved if self.is_unchanged() else self.read()

    def children(self) -> Any:
        """Return the saved pairs of a key and a value."""
        return ()

    def has(self, kind: str, key: Any) -> bool:
        """Check if this holder covers such a change, since one object can have several holders."""
        return True

    def watcher(self, key: Any) -> Callable[[], object]:
        """Return a cheap function whose result changes once the key, or the whole, is written."""
        return self.read


def _marks(values: Any) -> list[Any]:
    """Return stand-ins that can be compared and hashed without calling the objects' methods."""
    return [value if is_atom(value) else (identity(value),) for value in values]


def _by_mark(keys: list[Any], values: list[Any]) -> dict[Any, tuple[Any, Any]]:
    return dict(zip(_marks(keys), zip(keys, values, strict=True), strict=True))


class Items(Holder):
    """A dictionary."""

    __slots__ = ()
    kind = "item"

    def views(self) -> tuple[Any, Any]:
        return dict.keys(self.target), dict.values(self.target)

    def read(self) -> tuple[list[Any], list[Any]]:
        keys, values = self.views()
        return list(keys), list(values)

    def write(self, key: Any, value: Any) -> None:
        base: Any = OrderedDict if is_a(self.target, OrderedDict) else dict
        if value is Absent:
            base.pop(self.target, key, None)
        else:
            base.__setitem__(self.target, key, value)

    def children(self) -> Any:
        return zip(*self.saved, strict=False)

    def is_unchanged(self) -> bool:
        (keys, values), (old_keys, old_values) = self.views(), self.saved
        same_size = len(keys) == len(old_keys)
        return same_size and all(map(is_, values, old_values)) and all(map(is_, keys, old_keys))

    def changes(self) -> Iterator[Change]:
        old, new = _by_mark(*self.saved), _by_mark(*self.read())
        found = []
        for mark, (key, _) in (old | new).items():
            before, after = (side.get(mark, (key, Absent))[1] for side in (old, new))
            if not is_same(before, after) and self.counts(key, before, after):
                found.append(self.change(key, before, after))
        reordered = not found and self.kind == "item" and list(old) != list(new)
        if len(found) > MOST_KEYS or reordered:
            sizes = {"before": f"{len(old):,} keys", "after": f"{len(new):,} keys"}
            sizes["after"] += ", in another order" if reordered else ""
            yield Change(self, "dict", WHOLE, Absent, Absent, self.put_all_back, sizes)
        else:
            yield from found

    def accept_changes_since(self, reading: Any) -> None:
        kept, old, new = (_by_mark(*each) for each in (self.saved, reading, self.read()))
        for mark in old.keys() - new.keys():
            kept.pop(mark, None)
        for mark, pair in new.items():
            if mark not in old or not is_same(old[mark][1], pair[1]):
                kept[mark] = pair
        self.saved = [key for key, _ in kept.values()], [value for _, value in kept.values()]

    def has(self, kind: str, key: Any) -> bool:
        return kind in (self.kind, "dict")

    def counts(self, key: Any, before: Any, after: Any) -> bool:
        return True

    def change(self, key: Any, before: Any, after: Any) -> Change:
        return Change(self, self.kind, key, before, after, partial(self.write, key, before))

    def put_all_back(self) -> None:
        for key in self.read()[0]:
            self.write(key, Absent)
        for key, value in self.children():
            self.write(key, value)

    def look_up(self, key: Any) -> Any:
        return dict.get(self.target, key, Absent)

    def watcher(self, key: Any) -> Callable[[], object]:
        if key is WHOLE:
            return lambda: [_marks(view) for view in self.views()]
        return lambda: _marks([self.look_up(key)])


class Attributes(Items):
    """The `__dict__` of a module, a function or an instance."""

    __slots__ = ()
    step = kind = ATTRIBUTE

    def counts(self, key: Any, before: Any, after: Any) -> bool:
        if type(key) is str and key in ("__warningregistry__", "last_value", "last_exc"):
            return False  # pytest sets these.
        # A submodule is bound on its package when imported; `Modules` answers for both.
        return not (before is Absent and _submodule_name(self.target, key) == _module_name(after))


class LoggerAttributes(Attributes):
    """The attributes of a logger or its manager. A write clears their caches of levels."""

    __slots__ = ()

    def children(self) -> Any:
        return ((key, value) for key, value in super().children() if key != "_cache")

    def write(self, key: Any, value: Any) -> None:
        super().write(key, value)
        sys.modules["logging"].root.manager._clear_cache()


class ClassAttributes(Items):
    __slots__ = ()
    step = kind = ATTRIBUTE

    def views(self) -> tuple[Any, Any]:
        return self.target[1].keys(), self.target[1].values()

    def look_up(self, key: Any) -> Any:
        return self.target[1].get(key, Absent)

    def write(self, key: Any, value: Any) -> None:
        if value is Absent:
            type.__delattr__(self.target[0], key)
        else:
            type.__setattr__(self.target[0], key, value)

    def change(self, key: Any, before: Any, after: Any) -> Change:
        change = super().change(key, before, after)
        is_descriptor = any("__get__" in vars(base) for base in type.mro(type(before)))
        change.details["is_descriptor"] = is_descriptor and not callable(before)
        return change


class Slots(Items):
    """Attributes in native descriptors. The target is the object and its descriptors by name."""

    __slots__ = ()
    step = kind = ATTRIBUTE

    def views(self) -> tuple[Any, Any]:
        return self.target[1], [self.look_up(name) for name in self.target[1]]

    def has(self, kind: str, key: Any) -> bool:
        return key in self.target[1]

    def look_up(self, key: Any) -> Any:
        try:
            return self.target[1][key].__get__(self.target[0])
        except (AttributeError, ValueError):
            return Absent

    def write(self, key: Any, value: Any) -> None:
        if value is Absent:
            self.target[1][key].__delete__(self.target[0])
        else:
            self.target[1][key].__set__(self.target[0], value)


class Modules(Items):
    __slots__ = ("known",)
    kind = "module"
    known: set[int]  # The module objects that there were before the culprit

    def change(self, key: Any, before: Any, after: Any) -> Change:
        is_new = identity(after) not in self.known

        def put_back() -> None:
            package, _, name = key.rpartition(".")
            with suppress(KeyError, TypeError):  # Importing also bound it on its package.
                members = module_dict(self.target[package])
                if is_new and members.get(name) is after:
                    Attributes(members, self.place).write(name, before)
            self.write(key, before)

        return Change(self, self.kind, key, before, after, put_back)


class Environment(Items):
    __slots__ = ()
    kind = "environment"

    def views(self) -> tuple[Any, Any]:
        data = self.target._data
        return [*map(os.fsdecode, data)], [*map(os.fsdecode, data.values())]

    def look_up(self, key: Any) -> Any:
        return self.target._data.get(self.target.encodekey(key), Absent)

    def counts(self, key: Any, before: Any, after: Any) -> bool:
        return bool(key != "PYTEST_CURRENT_TEST")

    def write(self, key: Any, value: Any) -> None:
        if value is Absent:
            self.target.pop(key, None)
        else:
            self.target[key] = value
        if key == "TZ" and hasattr(time, "tzset"):
            time.tzset()


class Collection(Holder):
    """A list, a deque or a set. The target is the object and its built-in type."""

    __slots__ = ()

    def read(self) -> list[Any]:
        return list(self.target[1].__iter__(self.target[0]))

    def children(self) -> Any:
        return enumerate(self.saved) if self.target[1] is not set else ()

    def is_unchanged(self) -> bool:
        now = self.read()
        return len(now) == len(self.saved) and all(map(is_, now, self.saved))

    def changes(self) -> Iterator[Change]:
        now, base = self.read(), self.target[1]
        arrange: Any = set if base is set else list
        if arrange(_marks(now)) != arrange(_marks(self.saved)):
            shown = {"before": self.saved, "after": now}
            details: dict[str, Any] = {}
            if base is not list:
                details = {f"{side}_literal": None for side in shown}
            if base is set or len(show(now)) > LONGEST_TEXT:  # Leave out what they share.
                both = set(_marks(now)) & set(_marks(self.saved))
                for side, items in shown.items():
                    own = [
                        x for x, mark in zip(items, _marks(items), strict=True) if mark not in both
                    ]
                    parts = filter(None, ["..." if both else "", show(own)[1:-1]])
                    details[side] = ("{%s}" if base is set else "[%s]") % ", ".join(parts)
            yield Change(self, base.__name__, WHOLE, self.saved, now, self.put_back, details)

    def has(self, kind: str, key: Any) -> bool:
        return bool(kind == self.target[1].__name__)

    def put_back(self) -> None:
        collection, base = self.target
        base.clear(collection)
        (base.update if base is set else base.extend)(collection, self.saved)

    def watcher(self, key: Any) -> Callable[[], object]:
        return lambda: _marks(self.read())


COLLECTIONS = (list, deque, set)


def _submodule_name(members: dict[Any, Any], key: Any) -> str:
    package = dict.get(members, "__name__")
    return f"{package}.{key}" if type(package) is type(key) is str else ""


def _module_name(value: Any) -> str | None:
    name = module_dict(value).get("__name__") if is_a(value, ModuleType) else None
    return name if type(name) is str else None
