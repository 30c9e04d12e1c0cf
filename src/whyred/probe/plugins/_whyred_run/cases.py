"""Identify a case by its values, since an id such as `case7` can differ between processes."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, WrapperDescriptorType
from typing import Any

import pytest

DEPTH = 6
SCALARS = (str, bytes, int, float, complex, bool, type(None))
_ADDRESS = re.compile(r"0x[\da-fA-F]+|\b(?:owner|fd)=\d+")
_NUMBERED_NAME = re.compile(r"_\d+(?=_|$)")


class CaseDigester:
    """Digests values without calling the user's methods, which could change what the tests do."""

    def __init__(self) -> None:
        self.known: dict[tuple[int, int], tuple[object, str]] = {}

    def case(self, item: pytest.Item) -> tuple[str, bool]:
        """Return a digest of the case's values, and whether its id may only count its position."""
        function, _, label = item.nodeid.partition("[")
        values = dict(getattr(getattr(item, "callspec", None), "params", {}))
        for value in values.values():
            if type(value) in SCALARS:
                with suppress(ValueError):  # Python refuses to print a huge integer.
                    label = label.replace(repr(value).strip("'"), "", 1)
        is_numbered = bool(re.search(r"\d[-\]]", label))
        # Libraries such as parameterized and ddt make a numbered function for each case.
        path, _, name = function.rpartition("::")
        body = getattr(item, "function", None) if _NUMBERED_NAME.search(name) else None
        if type(body) is FunctionType and (body.__closure__ or body.__defaults__):
            function = f"{path}::{_NUMBERED_NAME.sub('', name)}"
            values[""], is_numbered = body, True
        if not values:
            return "", False
        parts = (f"{name}={self._digest(value, DEPTH)}" for name, value in values.items())
        return _hashed([function, *sorted(parts)]), is_numbered

    def _digest(self, value: object, depth: int) -> str:
        if type(value) in SCALARS:
            return hex(value) if type(value) is int else repr(value)
        if (id(value), depth) not in self.known:
            parts = [type(value).__qualname__]
            with suppress(Exception):
                parts.extend(self._parts(value, depth - 1) if depth else ())
            # The value is kept so that no other can take its address.
            self.known[id(value), depth] = value, _hashed(parts)
        return self.known[id(value), depth][1]

    def _parts(self, value: Any, depth: int) -> Iterable[str]:
        kind, digest = type(value), partial(self._digest, depth=depth)
        logger = getattr(sys.modules.get("logging"), "Logger", ())
        if issubclass(kind, (type, ModuleType)):
            yield type.__repr__(value) if issubclass(kind, type) else value.__name__
        elif issubclass(kind, logger):  # It leads to every other logger of the process.
            yield value.name
        elif kind is FunctionType:
            code, cells = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
            yield f"{code.co_filename}:{code.co_firstlineno} {code.co_code!r} {code.co_names}"
            yield from map(
                digest, (code.co_consts, value.__defaults__, value.__kwdefaults__, *cells)
            )
        elif kind is MethodType:
            yield from map(digest, (value.__func__, value.__self__))
        else:
            yield from self._contents(value, depth)
            for name, attribute in sorted(_attributes(value).items()):
                yield f"{name}={digest(attribute)}"

    def _contents(self, value: Any, depth: int) -> Iterable[str]:
        """Return what the built-in part of a value holds."""
        kind, digest = type(value), partial(self._digest, depth=depth)
        if issubclass(kind, dict):
            return sorted(f"{digest(key)}:{digest(each)}" for key, each in dict.items(value))
        for base, arranged in ((list, list), (tuple, list), (set, sorted), (frozenset, sorted)):
            if issubclass(kind, base):
                return arranged(map(digest, base.__iter__(value)))
        with suppress(TypeError, ValueError):
            if (view := memoryview(value)).format != "O":  # An array's repr leaves most of it out.
                return [f"{view.shape} {view.format}", blake2b(view.tobytes()).hexdigest()]
        reprs = (vars(base).get("__repr__") for base in kind.__mro__)
        built_in = next(each for each in reprs if type(each) is WrapperDescriptorType)
        return [_ADDRESS.sub("", built_in(value))]


def _attributes(value: object) -> dict[str, object]:
    found = {}
    with suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def _hashed(parts: Iterable[str]) -> str:
    return blake2b("\0".join(parts).encode(errors="surrogatepass"), digest_size=10).hexdigest()
