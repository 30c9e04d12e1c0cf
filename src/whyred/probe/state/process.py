"""State that belongs to the process: settings kept in C, threads, and garbage."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from .. import import_hidden, libc
from .graph import MACHINERY
from .holders import WHOLE, Change, Holder
from .introspection import Absent, bases_of, class_dict, is_a, module_dict, module_of, name_of, show
from .places import Place, Root, top
from .values import Accessor, ByIdentity, Value

LIMITS = ("NOFILE", "AS", "DATA", "STACK", "CORE", "FSIZE", "NPROC", "CPU")
DECIMAL = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
# Each setting's module, an expression that reads it, a statement that sets it to `saved`, and a
# name if the expression will not do. Fixes quote the same code.
SETTINGS: list[tuple[str, ...]] = [
    ("os", "os.getcwd()", "os.chdir(saved)", "cwd"),
    ("os", "(mask := os.umask(0o022), os.umask(mask))[0]", "os.umask(saved)", "umask"),
    ("sys", "sys.getrecursionlimit()", "sys.setrecursionlimit(saved)"),
    ("sys", "sys.getswitchinterval()", "sys.setswitchinterval(saved)"),
    ("sys", "sys.get_int_max_str_digits()", "sys.set_int_max_str_digits(saved)"),
    ("gc", "gc.get_threshold()", "gc.set_threshold(*saved)"),
    (
        "locale",
        "locale.setlocale(locale.LC_ALL)",
        "locale.setlocale(locale.LC_ALL, saved)",
        "locale",
    ),
    ("time", "time.localtime(0).tm_zone", "time.tzset()", "time zone (time.tzset)"),
    ("socket", "socket.getdefaulttimeout()", "socket.setdefaulttimeout(saved)"),
    ("csv", "csv.field_size_limit()", "csv.field_size_limit(saved)"),
    *(
        ("decimal", f"decimal.getcontext().{name}", f"decimal.getcontext().{name} = saved")
        for name in DECIMAL
    ),
    (
        "decimal",
        "dict(decimal.getcontext().traps)",
        "decimal.getcontext().traps = saved",
        "decimal.getcontext().traps",
    ),
    *(
        (
            "resource",
            f"resource.getrlimit(resource.RLIMIT_{name})",
            f"resource.setrlimit(resource.RLIMIT_{name}, saved)",
        )
        for name in LIMITS
    ),
    *(
        ("signal", f"signal.getsignal(signal.{n.name})", f"signal.signal(signal.{n.name}, saved)")
        for n in signal.Signals
    ),
    ("numpy", "numpy.geterr()", "numpy.seterr(**saved)"),
    ("numpy", "numpy.get_printoptions()", "numpy.set_printoptions(**saved)"),
    ("torch", "torch.get_default_dtype()", "torch.set_default_dtype(saved)"),
    ("torch", "torch.is_grad_enabled()", "torch.set_grad_enabled(saved)"),
    ("torch", "torch.get_rng_state()", "torch.set_rng_state(saved)"),
]


class SettingValue(ByIdentity):
    """A setting's value: plain data, a handler, or torch's generator state."""

    def __eq__(self, other: object) -> bool:
        if super().__eq__(other):
            return True
        if not isinstance(other, SettingValue) or type(self.value) is not type(other.value):
            return False
        if name_of(type(self.value)) == "Tensor":
            return bool(self.value.equal(other.value))
        return type(self.value) in (tuple, dict) and bool(self.value == other.value)

    __hash__ = None


def _place(name: str) -> Place:
    return top(Root("process", name, "standard"))


def settings(module: str) -> Iterator[Holder]:
    """Yield a holder for each setting of the module, if it is loaded."""
    found = (
        import_hidden(module)
        if module == "resource" and os.name == "posix"
        else sys.modules.get(module)
    )
    rows = [row for row in SETTINGS if row[0] == module]
    if not (found and rows):
        return
    # A copy of its functions as they are now, since a test may leave them patched
    scope = {module: SimpleNamespace(**module_dict(found))}
    for _, getter, setter, *name in rows:
        yield _setting(scope, getter, setter, name[0] if name else getter)


def _setting(scope: dict[str, Any], getter: str, setter: str, name: str) -> Holder:
    code = compile(getter, "<setting>", "eval")
    access = Accessor(
        "setting",
        lambda _: SettingValue(eval(code, dict(scope))),
        lambda _, saved: exec(setter, {**scope, "saved": saved.value}),
        lambda now: oct(now.value) if name == "umask" else _show_setting(now.value),
        {"root": next(iter(scope)), "getter": getter, "setter": setter},
    )
    return Value(None, _place(name), access)


def _show_setting(value: Any) -> str:
    if name_of(type(value)) == "Tensor":
        return f"<state {hash(bytes(value.tolist())) & 0xFFFF:04x}>"
    return repr(value) if module_of(type(value)) == "torch" else show(value)


MODULES_WITH_SETTINGS = frozenset(row[0] for row in SETTINGS)


class Threads(Holder):
    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(threading.enumerate, _place("threads"))

    def read(self) -> list[threading.Thread]:
        return list(self.target())

    def is_unchanged(self) -> bool:
        return False

    def changes(self) -> Iterator[Change]:
        for thread in self.read():
            if not any(thread is old for old in self.saved):
                details = {
                    "name": f"thread {thread.name}",
                    "after": "running",
                    "after_literal": None,
                }
                yield Change(self, "thread", WHOLE, Absent, None, _stopper(thread), details)

    def watcher(self, key: Any) -> Callable[[], object]:
        known: set[int] = set()  # It only grows: a thread's end is no write.

        def count() -> int:
            known.update(map(object.__hash__, self.read()))
            return len(known)

        return count


def _stopper(thread: threading.Thread) -> Callable[[], None]:
    def stop() -> None:
        """Make the thread exit at its next line of Python, and hide it from `threading` now."""
        ctypes = libc.ctypes()
        ident = ctypes.c_ulong(thread.ident)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
        thread.join(0.2)
        if thread.is_alive():
            vars(thread)["_delete"] = lambda: None
            threading._active.pop(thread.ident, None)  # type: ignore[attr-defined]

    return stop


class Garbage(Holder):
    """Uncollected garbage. Looking would finalise it, so it is only named when collected."""

    __slots__ = ()

    def __init__(self, note_allocation: Callable[[Any], bool]) -> None:
        super().__init__(note_allocation, _place("garbage"))

    def read(self) -> None:
        return None

    def is_unchanged(self) -> bool:
        return False

    def changes(self) -> Iterator[Change]:
        details = {"before": "none", "after": "not yet finalised"}
        yield Change(
            self, "garbage", WHOLE, Absent, Absent, lambda: self._collect(details), details
        )

    def _collect(self, details: dict[str, str]) -> None:
        flags, hook, known = gc.get_debug(), sys.unraisablehook, len(gc.garbage)
        gc.set_debug(gc.DEBUG_SAVEALL)
        sys.unraisablehook = lambda _: None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            gc.collect()
        gc.set_debug(flags)
        sys.unraisablehook = hook
        found, gc.garbage[known:] = gc.garbage[known:], []
        final = [each for each in found if _has_finaliser(type(each))]
        final += [warning.source for warning in caught]  # A warning brings its object back to life.
        with suppress(Exception):
            any(map(self.target, final))
        classes = (each if is_a(each, type) else type(each) for each in found)
        kinds = dict.fromkeys(name_of(kind) for kind in classes if _is_of_interest(kind))
        said = [str(warning.message).partition(" <")[0] for warning in caught[:1]]
        details["name"] = f"garbage: {', '.join([*list(kinds)[:2], *said]) or 'objects in a cycle'}"


def _has_finaliser(kind: type) -> bool:
    return any("__del__" in class_dict(base) for base in bases_of(kind))


def _is_of_interest(kind: type) -> bool:
    module = module_of(kind).partition(".")[0]
    return module not in sys.stdlib_module_names and module not in (*MACHINERY, "")
