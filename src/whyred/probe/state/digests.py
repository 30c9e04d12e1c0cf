"""Compute a digest of a value and all that it holds, which is the same in any process."""

from __future__ import annotations

import _random
import io
import re
import sys
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from types import (
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from .. import import_hidden
from .graph import MACHINERY
from .introspection import bases_of, class_dict, identity, is_a, is_atom, module_of, name_of

crc32: Callable[..., int] = import_hidden("binascii").crc32

DEEPEST, MOST_OBJECTS, MOST_ITEMS, MOST_ELEMENTS = 12, 20_000, 2_000, 1 << 20
# These hold process-wide state, which changes whatever a test does.
OPAQUE = {*MACHINERY, "logging", "asyncio", "threading", "_thread", "weakref", "_weakrefset"}
OPAQUE_CLASSES = {"TestCase", "frame", "traceback", "code", "module"}
GENERATORS = {"Random", "BitGenerator", "RandomState", "Generator"}
ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}")
TEMPORARY = re.compile(r"pytest-of-[^/\\]+[/\\]pytest-\d+[/\\][^/\\]+")  # Named after the test


class Digest(NamedTuple):
    whole: int
    generators: int  # The digest of only the random generators in it


def digest(value: Any, variables: Collection[str] = ()) -> Digest:
    """Digest a value, leaving the named variables out of closures."""
    walk = _Walk(variables)
    return Digest(walk.number(value, 0), walk.generators)


def global_generators() -> dict[str, Any]:
    """Return the global random generators, by the module whose functions draw from each."""
    names = {
        "random": ("random", "_inst"),
        "numpy.random": ("numpy.random.mtrand", "_rand"),
        "torch": ("torch", "default_generator"),
    }
    found = {key: getattr(sys.modules.get(m), name, None) for key, (m, name) in names.items()}
    return {key: generator for key, generator in found.items() if generator is not None}


class _Walk:
    def __init__(self, variables: Collection[str]) -> None:
        self.variables = variables
        self.generators = 0
        self.known: dict[int, tuple[int, Any]] = {}  # The object is kept, so that its id is.
        self.globals = set(map(identity, global_generators().values()))

    def number(self, value: Any, depth: int) -> int:
        if is_atom(value):
            return _of_atom(value)
        if (mark := identity(value)) in self.known:
            return self.known[mark][0]
        number = crc32(name_of(type(value)).encode())
        if depth > DEEPEST or len(self.known) > MOST_OBJECTS or (depth and mark in self.globals):
            return number
        self.known[mark] = number, value
        with suppress(Exception):
            for part in self._parts(value, depth):
                number = crc32(self.number(part, depth + 1).to_bytes(4, "big"), number)
        self.known[mark] = number, value
        if any(name_of(base) in GENERATORS for base in bases_of(type(value))):
            self.generators ^= number
        return number

    def _parts(self, value: Any, depth: int) -> Iterator[Any]:
        kind = type(value)
        bases = bases_of(kind)
        if module_of(kind).partition(".")[0] in OPAQUE or OPAQUE_CLASSES & {*map(name_of, bases)}:
            return
        if is_a(value, type):
            yield name_of(value)
        elif kind is FunctionType:
            yield value.__name__
            if "<locals>" in value.__qualname__:
                yield from self._closure(value)
        elif kind is MethodType:
            yield from (value.__func__, value.__self__)
        elif kind is GeneratorType:
            yield value.gi_frame and (value.gi_frame.f_lasti, dict(value.gi_frame.f_locals))
        elif is_a(value, set) or is_a(value, frozenset):
            yield sum(self.number(item, depth + 1) for item in islice(value, 50 * MOST_ITEMS))
        else:
            yield from _contents(value, bases)
            yield from _attributes(value, bases)

    def _closure(self, function: FunctionType) -> Iterator[Any]:
        yield function.__defaults__
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # Not bound yet
                yield None if name in self.variables else cell.cell_contents


def _of_atom(value: Any) -> int:
    if type(value) is bytes:
        return crc32(value)
    text = hex(value) if type(value) is int else value if type(value) is str else repr(value)
    if type(value) is str:
        text = TEMPORARY.sub("", ADDRESS.sub("", text))
    return crc32(text.encode(errors="surrogatepass"), type(value) is str)


def _contents(value: Any, bases: tuple[type, ...]) -> Iterable[Any]:
    """Return what the value's built-in base class holds."""
    for base in bases:
        if base is dict:
            return chain(_ends(dict, dict.keys(value)), _ends(dict, dict.values(value)))
        if base is list or base is tuple or base is deque:
            return _ends(base, value)
        if reader := READERS.get(f"{module_of(base).partition('.')[0]}.{name_of(base)}"):
            return reader(value)
        if "__slots__" not in class_dict(base) and _is_native(base):
            return _native(value, base)
    return ()


def _ends(base: Any, items: Any) -> Iterator[Any]:
    kind = type(items) if base is dict else base
    yield (size := kind.__len__(items))
    yield from islice(kind.__iter__(items), MOST_ITEMS // 2)
    last = reversed(items) if base is tuple else kind.__reversed__(items)
    yield from islice(last, min(max(size - MOST_ITEMS // 2, 0), MOST_ITEMS // 2))


def _is_native(kind: type) -> bool:
    members = class_dict(kind)
    methods = (members.get(name) for name in ("__reduce__", "__repr__", "__next__", "__call__"))
    return kind is not object and any(m and type(m) is not FunctionType for m in methods)


def _native(value: Any, base: Any) -> Iterator[Any]:
    if callable(value) and base is not partial:
        owner = getattr(value, "__self__", None)
        yield from (getattr(value, "__name__", None), None if is_a(owner, ModuleType) else owner)
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            state = base.__reduce__(value) if "__reduce__" in class_dict(base) else None
        except Exception:
            state = None
        state = state or list(_fields(value, base))
    yield state


def _fields(value: Any, base: Any) -> Iterator[Any]:
    """Yield the public fields and the repr of an object that cannot be pickled."""
    for name, member in class_dict(base).items():
        with suppress(Exception):
            if name == "__repr__":
                yield member(value)
            elif type(member) in (GetSetDescriptorType, MemberDescriptorType) and name[0] != "_":
                yield member.__get__(value)


def _attributes(value: Any, bases: tuple[type, ...]) -> Iterator[Any]:
    if any(module_of(base).startswith("pathlib") for base in bases):  # A path's are caches.
        return
    with suppress(AttributeError):
        yield object.__getattribute__(value, "__dict__") or None
    for base in bases:
        members = class_dict(base)
        for slot in members.values() if "__slots__" in members else ():
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError):
                    yield slot.__get__(value)


def _array(value: Any) -> Iterator[Any]:
    array = sys.modules["numpy"].asarray(value)
    yield from (array.shape, str(array.dtype))
    # The bytes of these hold addresses or padding.
    is_plain = array.dtype.kind not in "OVT" and array.dtype.char not in "gG"
    most = MOST_ELEMENTS if is_plain else MOST_ITEMS
    sample = array.flat[:: -(-array.size // most) or 1]
    if is_plain:
        yield sample.tobytes()
    else:
        yield list(map(str, sample)) if array.dtype.char in "gG" else sample.tolist()


def _tensor(value: Any) -> Iterator[Any]:
    torch = sys.modules["torch"]
    yield from (tuple(value.shape), str(value.dtype))
    yield value.grad if value.is_leaf else None
    flat = value.detach().to_dense().resolve_conj().resolve_neg().reshape(-1)
    sample = flat[:: -(-len(flat) // MOST_ELEMENTS) or 1].cpu().contiguous()
    if "numpy" in sys.modules:
        yield sample.view(torch.uint8).numpy().tobytes()
    else:
        yield sample[:: -(-len(sample) // MOST_ITEMS) or 1].tolist()


def _stream(value: Any) -> Iterator[Any]:
    yield value.closed or value.tell()
    yield value.getvalue() if is_a(value, io.StringIO) or is_a(value, io.BytesIO) else None


READERS: dict[str, Callable[[Any], Iterable[Any]]] = {
    "numpy.ndarray": _array,
    "numpy.generic": _array,
    "numpy.dtype": lambda value: [repr(value)],
    "numpy.BitGenerator": lambda value: [value.state],
    "numpy.Generator": lambda value: [value.bit_generator],
    "numpy.RandomState": lambda value: [value.get_state(legacy=False)],
    "torch.Tensor": _tensor,
    "torch.Generator": lambda value: [value.get_state()],
    "_random.Random": lambda value: [hash(_random.Random.getstate(value))],
    "pathlib.PurePath": lambda value: [str(value)],
    "sqlite3.Connection": lambda value: [value.total_changes],
    "builtins.memoryview": lambda value: [value.tobytes()],
    "builtins.bytearray": lambda value: [bytes(value)],
    **dict.fromkeys(
        (f"_io.{name}" for name in ("StringIO", "BytesIO", "TextIOWrapper", "FileIO", "_IOBase")),
        _stream,
    ),
}
