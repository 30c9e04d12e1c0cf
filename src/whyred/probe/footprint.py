"""Record what the victim calls, and list the names that each test's code mentions."""

from __future__ import annotations

import os
import sys
import threading
from _thread import get_ident
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dis import get_instructions, opmap
from functools import cache
from inspect import CO_OPTIMIZED
from os.path import join, normpath
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from .audit import LOOPBACK, OWN_PORT
from .guest import Guest
from .instrument import Instrument
from .own_code import project_path
from .recording.child_calls import ChildCalls
from .recording.library_clocks import clock_call
from .state.introspection import bases_of, class_dict, identity, is_a, module_of, name_of

MOST_EVENTS = 400_000  # Tracing slows the victim, and by then it has shown what it uses.
LONGEST_NAME = 60
SET_OPERATIONS = {opmap["BUILD_SET"], opmap["SET_ADD"]}
HASHING = {"set", "frozenset", "hash"}
PYTEST_PACKAGES = ("_pytest", "_pytest.config", "_pytest.mark", "_pytest._code", "pluggy")
STARTERS = {
    "thread": {
        "threading.start",
        "concurrent.futures.thread.submit",
        "concurrent.futures._base.map",
    },
    "process": {"subprocess.__init__", "multiprocessing.process.start", "posix.fork"},
}
STANDARD_LIBRARY = os.path.dirname(os.__file__)
MACHINERY = (f"{os.sep}_pytest{os.sep}", f"{os.sep}pluggy{os.sep}", os.path.dirname(__file__))


class Footprint(Instrument):
    def __init__(self, root: str, guest: Guest, scratch: str) -> None:
        self.root, self.guest, self.folder = root, guest, os.getcwd()
        self.children = ChildCalls(root, scratch)
        # By identity: the code, and if it is the user's own, its names and its values' classes
        self.seen: dict[int, tuple[CodeType, set[str], set[str]]] = {}
        self.hosts: dict[str, None] = {}
        self.opened: set[str] = set()
        self.serves = False
        self.reset(MOST_EVENTS)

    def reset(self, most_events: int) -> None:
        """Clear the record for another test."""
        self.called: dict[int, CodeType] = {}
        # The caller's file and the name called, by the caller's globals and what it called
        self.calls: dict[tuple[Any, Any], tuple[str, str]] = {}
        self.events = iter(range(most_events))
        self.threads: set[int] = set()

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        self.threads.update(sys._current_frames())
        sys.addaudithook(self._on_audit)
        with self.following():
            yield
        self.guest.link.send("footprint", self._report() | self._code_used())

    @contextmanager
    def following(self) -> Iterator[None]:
        earlier = sys.getprofile()
        with self.children.following():
            threading.setprofile(self._on_event)
            sys.setprofile(self._on_event)
            try:
                yield
            finally:
                sys.setprofile(earlier)
                threading.setprofile(None)
                self.events = iter(())

    def brief(self) -> dict[str, Any]:
        """Return a report on one test of many, without large or process-wide facts."""
        report = self._report(libraries=False)
        report["calls"] = [name for name in report["calls"] if name != "socket.socket"]
        started = {"task"}.intersection(report["started"])
        started |= {kind for kind, calls in STARTERS.items() if calls.intersection(report["calls"])}
        return report | {"started": sorted(started)}

    def _on_event(self, frame: FrameType, event: str, function: Any) -> None:
        # Reading `f_code` raises an audit event, which is slow, so a caller is told by its globals.
        if event not in ("call", "c_call") or frame.f_globals.get("__package__") in PYTEST_PACKAGES:
            return
        if event == "call":
            code, caller = frame.f_code, frame.f_back or frame
            key: tuple[int, Any] = identity(caller.f_globals), identity(code)
            if key not in self.calls:
                if identity(code) not in self.called:
                    self._on_first_call(frame)
                self._note_call(key, caller, f"{frame.f_globals.get('__name__')}.{code.co_name}")
        else:
            owner, name = function.__module__, function.__qualname__
            if (key := (identity(frame.f_globals), (owner, name))) not in self.calls:
                self._note_call(key, frame, f"{owner}.{name}" if owner else name)
        if next(self.events, None) is None:
            sys.setprofile(None)

    def _note_call(self, key: tuple[int, Any], caller: FrameType, name: str) -> None:
        file = caller.f_code.co_filename
        # Generated code, such as a dataclass's, borrows a module's globals.
        is_the_modules = file == caller.f_globals.get("__file__")
        self.calls[key if is_the_modules else (file, key[1])] = file, name

    def _on_first_call(self, frame: FrameType) -> None:
        code = self.called[identity(frame.f_code)] = frame.f_code
        self.threads.add(get_ident())
        if identity(code) in self.seen:
            return
        names, kinds = set[str](), set[str]()
        self.seen[identity(code)] = code, names, kinds
        if project_path(code.co_filename, self.root):
            values = [frame.f_globals.get(name) for name in code.co_names]
            values += frame.f_locals.values() if code.co_flags & CO_OPTIMIZED else ()
            for holder in [value for value in values if _is_own(value, self.root)]:
                values += map(_attributes(holder).get, code.co_names)
            kinds.update((name_of(type(value)) for value in values), _hashing(code))
            names.update([code.co_name], _names(code))

    def _on_audit(self, event: str, arguments: Any) -> None:
        if event == "socket.getaddrinfo" and arguments[0] not in LOOPBACK:
            self.hosts[str(arguments[0])] = None
        elif event == "open" and type(arguments[0]) is str:
            self.opened.add(arguments[0])
        elif event == "socket.bind":
            self.serves = True
        elif event == "socket.connect" and type(address := arguments[1]) is tuple:
            is_own_server = self.serves or "process" in self.guest.audit.shared
            if not (self.hosts or (address[0] in LOOPBACK and is_own_server)):
                self.hosts[":".join(map(str, address[:2]))] = None

    def _code_used(self) -> dict[str, Any]:
        def own(paths: Iterable[str]) -> set[str]:
            return set(filter(None, (project_path(path, self.root) for path in paths)))

        files = {
            name: str(vars(module).get("__file__"))
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType
        }
        return {
            "functions": [
                (path, code.co_firstlineno, max(line or 0 for _, _, line in code.co_lines()))
                for code in list(self.called.values())
                if (path := project_path(code.co_filename, self.root))
            ],
            "opened": own(normpath(join(self.folder, path)) for path in list(self.opened)),
            "modules": own(files.values()),
            "packages": {n.partition(".")[0] for n, file in files.items() if "-packages" in file},
        }

    def _report(self, *, libraries: bool = True) -> dict[str, Any]:
        ran = [code for code in list(self.called.values()) if _is_of_interest(code.co_filename)]
        seen = [self.seen[mark] for mark in map(identity, ran) if mark in self.seen]
        listed = ran if libraries else []
        calls = list(self.calls.values())
        everything = {name for _, name in calls}
        noted = {name if _is_of_interest(file) else clock_call(file, name) for file, name in calls}
        sockets = {"socket.socket"} if {"socket", OWN_PORT} & self.guest.audit.shared else set()
        draws = {"Random"} if {"Random.random", "Random.getrandbits"} & everything else set()
        started = {
            "thread": len(self.threads) > 1 or "threading.start" in everything,
            "process": "process" in self.guest.audit.shared,
            "task": any(name.endswith(".create_task") for name in everything),
        }
        return {
            "names": sorted(self.children.names.union(*(names for _, names, _ in seen))),
            "library_names": sorted({name for code in listed for name in code.co_names}),
            "calls": sorted({*filter(None, noted), *sockets, *draws, *self.children.calls}),
            "kinds": sorted(set[str]().union(*(kinds for _, _, kinds in seen))),
            "started": [name for name, did in started.items() if did],
            "hosts": list(self.hosts),
        }


class ImportFootprint(Footprint):
    """Follows only the project's code, as importing one large package would use up the events."""

    def __init__(self, root: str, guest: Guest, scratch: str) -> None:
        super().__init__(root, guest, scratch)
        self.is_own = cache(lambda file: bool(project_path(str(file), root)))
        self.packages: set[str] = set()

    def _on_event(self, frame: FrameType, event: str, function: Any) -> None:
        file, caller = frame.f_globals.get("__file__"), event == "call" and frame.f_back
        if self.is_own(file) or (caller and self.is_own(caller.f_globals.get("__file__"))):
            super()._on_event(frame, event, function)
        elif caller and "-packages" in str(file):
            self.packages.add(str(frame.f_globals.get("__name__")))

    def _code_used(self) -> dict[str, Any]:
        """Python forgets the modules whose import failed, which matter most."""
        used = super()._code_used()
        used["modules"] |= {path for path, _, _ in used["functions"]}
        used["modules"] |= {path for path in used["opened"] if path.endswith(".py")}
        used["packages"] |= {name.partition(".")[0] for name in list(self.packages)}
        return used


def _hashing(code: CodeType) -> Iterator[str]:
    """Yield the ways in which the code hashes. It reads opcodes, so `event.set()` is not a set."""
    if not SET_OPERATIONS.isdisjoint(code.co_code[::2]):
        yield "set"
    if not HASHING.isdisjoint(code.co_names):
        loads = (each.argval for each in get_instructions(code) if each.opname == "LOAD_GLOBAL")
        yield from HASHING.intersection(loads)


def _is_own(value: Any, root: str) -> bool:
    """Check if it is one of the project's modules, classes or instances."""
    if type(value) is ModuleType:
        module: Any = value
    else:
        module = sys.modules.get(module_of(value if is_a(value, type) else type(value)))
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return bool(project_path(str(file), root))


def _attributes(value: Any) -> dict[str, Any]:
    if is_a(value, type):
        return dict(class_dict(value))
    members = dict(class_dict(type(value)))
    with suppress(AttributeError):
        members |= object.__getattribute__(value, "__dict__")
    return members


def names_by_test(items: list[Any]) -> dict[str, tuple[str, ...]]:
    tests: dict[str, tuple[str, ...]] = {}
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # Large suites repeat themselves.
    for item in items:
        if (function := item.nodeid.partition("[")[0]) not in tests:
            names = tuple(sorted(_names_of_test(item)))
            tests[function] = shared.setdefault(names, names)
    return tests


def names_by_helper(root: str) -> dict[str, tuple[str, ...]]:
    """Map the names of the project's helpers and fixtures to the names that they mention."""
    helpers: dict[str, set[str]] = {}
    for module in list(sys.modules.values()):
        members = module.__dict__ if type(module) is ModuleType else {}
        if not project_path(str(members.get("__file__")), root):
            continue
        for name, value in list(members.items()):
            found = {name: value}
            if issubclass(type(value), type):
                found = {**class_dict(value), name: class_dict(value).get("__init__")}
            for label, member in found.items():
                if not str(label).startswith(("test", "__")) and (code := _code(member)):
                    helpers.setdefault(str(label), set()).update(_names(code))
    return {name: tuple(sorted(names)) for name, names in helpers.items()}


@cache
def _is_of_interest(filename: str) -> bool:
    standard = filename.startswith((STANDARD_LIBRARY, "<")) and "-packages" not in filename
    plugin = f"-packages{os.sep}pytest_" in filename
    return not (standard or plugin or any(part in filename for part in MACHINERY))


def _code(value: Any) -> CodeType | None:
    """Return the code of the innermost wrapped function, without running any user code."""
    code = None
    for _ in range(10):
        if type(value) in (MethodType, staticmethod, classmethod):
            value = value.__func__
        elif type(value) is FunctionType:
            code, value = value.__code__, getattr(value, "__wrapped__", None)
        elif type(value).__name__ == "FixtureFunctionDefinition":
            value = vars(value).get("__wrapped__")
        else:
            break
    return code


def _names(code: CodeType) -> set[str]:
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _names(constant)
        elif isinstance(constant, str) and len(constant) <= LONGEST_NAME and " " not in constant:
            names.update(constant.split("."))
    return {name for name in names if name and not name.startswith(("@", "%"))}


def code_of_test(item: Any) -> CodeType | None:
    owner = getattr(item.parent, "_obj", None)
    code = _code(getattr(item, "_obj", None))
    if code is None and isinstance(owner, type):
        name = getattr(item, "originalname", "")
        code = next(
            filter(None, (_code(class_dict(base).get(name)) for base in bases_of(owner))), None
        )
    return code


def _names_of_test(item: Any) -> set[str]:
    code = code_of_test(item)
    return {*getattr(item, "fixturenames", ()), *(_names(code) if code else ())}
