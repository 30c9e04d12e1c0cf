"""The names that the victim's code and the other tests' code mention, for ranking suspects."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import pytest

from .failures import project_path
from .state.looking import bases_of, class_dict

MOST_CALLS = 300_000  # Tracing slows the victim, and by then it has shown what it uses.
LONGEST_NAME = 60
STANDARD_LIBRARY = os.path.dirname(os.__file__)
MACHINERY = (f"{os.sep}_pytest{os.sep}", f"{os.sep}pluggy{os.sep}", os.path.dirname(__file__))


class Footprint:
    def __init__(self, root: str, shared: set[str]) -> None:
        self.root, self.shared = root, shared
        self.called: dict[int, CodeType] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        called, calls = self.called, iter(range(MOST_CALLS))

        def on_call(frame: FrameType, *_: Any) -> None:
            code = frame.f_code
            called[hash(code)] = code
            if next(calls, None) is None:
                sys.settrace(None)

        earlier = sys.gettrace()
        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(earlier)

    def report(self) -> dict[str, Any]:
        ran = [code for code in self.called.values() if _is_of_interest(code.co_filename)]
        own = [code for code in ran if project_path(code.co_filename, self.root)]
        return {
            "names": sorted({name for code in own for name in (code.co_name, *_names(code))}),
            "started": ["process"] if "process" in self.shared else [],
            "library_names": sorted({name for code in ran for name in code.co_names}),
        }


def names_by_test(items: list[pytest.Item]) -> dict[str, tuple[str, ...]]:
    tests: dict[str, tuple[str, ...]] = {}
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # Large suites repeat themselves.
    for item in items:
        if (function := item.nodeid.partition("[")[0]) not in tests:
            names = tuple(sorted(_names_of_test(item)))
            tests[function] = shared.setdefault(names, names)
    return tests


def names_by_helper(root: str) -> dict[str, tuple[str, ...]]:
    """By bare name, what the project's other functions and fixtures mention."""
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


def _is_of_interest(filename: str) -> bool:
    standard = filename.startswith((STANDARD_LIBRARY, "<")) and "-packages" not in filename
    plugin = f"-packages{os.sep}pytest_" in filename
    return not (standard or plugin or any(part in filename for part in MACHINERY))


def _code(value: Any) -> CodeType | None:
    """The innermost function's code, found without running any of the user's."""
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


def _names_of_test(item: Any) -> set[str]:
    owner = getattr(item.parent, "_obj", None)
    code = _code(getattr(item, "_obj", None))
    if code is None and isinstance(owner, type):
        name = getattr(item, "originalname", "")
        code = next(
            filter(None, (_code(class_dict(base).get(name)) for base in bases_of(owner))), None
        )
    return {*getattr(item, "fixturenames", ()), *(_names(code) if code else ())}
