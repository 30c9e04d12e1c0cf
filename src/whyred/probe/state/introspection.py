"""Look at objects without running any of the user's code: no property, `__eq__` or `repr`."""

from __future__ import annotations

from collections import deque
from itertools import islice
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

identity = object.__hash__  # As unique as `id`, which raises an audit event at every call
class_dict = type.__dict__["__dict__"].__get__
bases_of = type.__dict__["__mro__"].__get__
name_of = type.__dict__["__name__"].__get__
module_dict = class_dict(ModuleType)["__dict__"].__get__

ATOMS = frozenset(map(identity, (str, bytes, int, float, complex, bool, type(None))))
SAFE_REPRS = ("datetime", "_datetime", "decimal", "fractions", "pathlib", "re", "uuid", "zoneinfo")
LONGEST_TEXT, MOST_ITEMS, DEEPEST = 80, 6, 2
BRACKETS = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", deque: "[]"}


class Absent:
    """Stands for the value of a key that is not there."""


def is_a(value: object, kind: Any) -> bool:
    """Do what `isinstance` does, without reading the object's `__class__`."""
    return type.__subclasscheck__(kind, type(value))


def is_atom(value: object) -> bool:
    return identity(type(value)) in ATOMS


def is_same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) and is_atom(one) and one == other)


def module_of(kind: type) -> str:
    try:
        module = type.__dict__["__module__"].__get__(kind)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def literal(value: Any, depth: int = 0) -> str | None:
    """Return source code for an equal value, if the value is short and simple."""
    kind = type(value)
    if is_atom(value):
        text = show(value)
        return None if text.endswith("...") or text in ("nan", "inf", "-inf") else text
    if any(kind is known for known in (list, tuple, dict)) and len(value) <= MOST_ITEMS:
        parts = [*value, *value.values()] if kind is dict else value
        if depth < DEEPEST and all(literal(part, depth + 1) for part in parts):
            return repr(value)
    return None


def show(value: Any, depth: int = 0) -> str:
    kind = type(value)
    if value is Absent:
        return "<absent>"
    if kind is int and value.bit_length() > 200:
        return "<int>..."
    if (kind is str or kind is bytes) and len(value) > LONGEST_TEXT:
        return f"{value[:LONGEST_TEXT]!r}..."
    if is_atom(value):
        return repr(value)
    if is_a(value, dict) and depth < DEEPEST:
        pairs = islice(reversed(dict.items(value)), MOST_ITEMS)
        shown = [f"{show(key, depth + 1)}: {show(item, depth + 1)}" for key, item in pairs]
        return _bracketed("{}", shown[::-1], dict.__len__(value))
    for container, brackets in BRACKETS.items():
        if is_a(value, container) and depth < DEEPEST:
            size = container.__len__(value)  # type: ignore[attr-defined]
            last = deque(container.__iter__(value), MOST_ITEMS)  # type: ignore[attr-defined]
            return _bracketed(brackets, [show(item, depth + 1) for item in last], size)
    if is_a(value, type):
        return f"<class {name_of(value)}>"
    if kind is FunctionType or kind is BuiltinFunctionType:
        return f"<function {value.__qualname__}>"
    if is_a(value, ModuleType):
        return f"<module {show(module_dict(value).get('__name__'))}>"
    if module_of(kind).partition(".")[0] in SAFE_REPRS and not getattr(value, "tzinfo", None):
        return repr(value)[:LONGEST_TEXT]
    if any(module_of(base) == "enum" for base in bases_of(kind)):
        return f"{name_of(kind)}.{object.__getattribute__(value, '_name_')}"
    return f"<{name_of(kind)}>"


def _bracketed(brackets: str, last_items: list[str], size: int) -> str:
    more = [f"<{size - len(last_items)} more>"] if size > len(last_items) else []
    return brackets[0] + ", ".join(more + last_items) + brackets[1]
