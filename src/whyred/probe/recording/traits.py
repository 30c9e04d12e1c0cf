"""Record what each test of a suite uses and changes, cheaply enough to do it in one run."""

from __future__ import annotations

import re
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from time import monotonic
from types import ModuleType
from typing import Any

from ..footprint import Footprint
from ..guest import Guest
from ..hooks import hookimpl
from ..instrument import Instrument
from ..own_code import OwnCode
from ..state import process
from ..state.graph import Graph
from ..state.holders import Attributes, Holder
from ..state.introspection import identity, is_a, module_dict
from ..state.places import Root, top
from .touches import Touches

MOST_EVENTS = 4000  # Per test
MOST_CHANGES = 8  # How many are named per holder
ALLOWANCE, SHARE = 0.005, 0.15  # Time for state checks: seconds per test, plus a share of its time
LONG_KEY = re.compile(r"\[[^]]{27,}]")  # It may be a secret, and these names are saved.
PATCHED = ("builtins", "sys", "os", "time", "datetime", "socket", "logging")


class Traits(Instrument):
    def __init__(self, own: OwnCode, guest: Guest, scratch: str) -> None:
        self.own, self.guest = own, guest
        self.touches, self.footprint = Touches(own), Footprint(own.root, guest, scratch)
        self.state: SuiteState | None = None
        self.waiting: list[dict[str, Any]] = []  # The tests since the last check
        self.credit = 1.0  # Seconds

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        self.state = self.state or SuiteState(self.own)
        footprint, began = self.footprint, monotonic()
        footprint.reset(MOST_EVENTS)
        with self.touches.around_earlier(test), footprint.following():
            yield
        touches, self.touches.found = self.touches.found, []
        self.waiting.append({"test": test, "footprint": footprint.brief(), "touches": touches})
        self.credit += ALLOWANCE + SHARE * (monotonic() - began)
        if self.credit > 0:  # If checks are slow, several quick tests share one.
            self._look()

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        with self.around_earlier(test):
            yield
        self._look()

    @hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        outcome = yield
        if self.state and fixturedef.scope != "function" and not outcome.excinfo:
            place = top(Root("fixture", fixturedef.argname, "project"))
            self.state.graph.add(outcome.get_result(), place)
            self.state.graph.walk()

    def _look(self) -> None:
        assert self.state
        began, changes = monotonic(), self.state.changes()
        self.guest.link.send("traits", [each | {"changes": changes} for each in self.waiting])
        self.waiting, self.credit = [], min(self.credit, 1.0) - (monotonic() - began)


class SuiteState:
    """Watches the project's state, the process's settings, and its libraries' top-level names."""

    def __init__(self, own: OwnCode) -> None:
        self.own, self.graph = own, Graph(own.root)
        self.libraries: dict[int, tuple[str, Any]] = {}
        for module in sorted(process.MODULES_WITH_SETTINGS):
            self.graph.holders += process.settings(module)
        self._add_modules()
        self._hold_libraries([sys.modules.get(name) for name in PATCHED])
        if logging := sys.modules.get("logging"):
            self.graph.add(logging.root.manager, top(Root("module", "logging", "standard")))
        self.graph.walk()

    def changes(self) -> dict[str, list[str]]:
        """Return the names of what changed since the last call, by owner."""
        found = {}
        for holder in list(self.graph.holders):
            try:
                if not holder.is_unchanged():
                    found.update(self._take(holder))
            except Exception:  # A test may have left what we use patched.
                continue
        if "sys.modules" in found:
            with suppress(Exception):
                self._add_modules()
        self.graph.walk()
        return found

    def _take(self, holder: Holder) -> dict[str, list[str]]:
        changes = [change.describe() for change in islice(holder.changes(), MOST_CHANGES)]
        holder.saved = holder.read()
        self.graph.add_children(holder)
        # A cache that only had hits, or that shows nothing, reads the same on both sides.
        real = [c for c in changes if "cache" not in c["kind"] or c["before"] != c["after"]]
        names = [LONG_KEY.sub("[...]", change["name"]) for change in real]
        return {LONG_KEY.sub("[...]", real[0]["owner"]): names} if real else {}

    def _add_modules(self) -> None:
        own = []
        for name, module in list(sys.modules.items()):
            if is_a(module, ModuleType) and identity(module) not in self.graph.seen:
                file = module_dict(module).get("__file__")
                if type(file) is str and self.own.file(file):
                    own.append((name, module))
                else:
                    self.graph.seen[identity(module)] = module
                    self.libraries[identity(module)] = name, module
        self.graph.add_modules(own)
        self._hold_libraries([v for _, module in own for v in module_dict(module).values()])

    def _hold_libraries(self, values: list[Any]) -> None:
        for value in values:
            name, module = self.libraries.pop(identity(value), ("", None))
            if module:
                place = top(Root("module", name, "library"))
                self.graph.holders.append(Attributes(module_dict(module), place))
