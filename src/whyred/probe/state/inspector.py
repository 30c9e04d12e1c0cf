"""A pytest plugin that compares the state before and after a culprit, and undoes changes."""

from __future__ import annotations

import ast
import gc
import importlib._bootstrap as bootstrap
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import Any

from .. import session_fixtures
from ..guest import Guest
from ..hooks import hookimpl
from ..link import scratch_path
from ..own_code import project_path
from . import captures, leftovers, process
from .databases.holder import Databases
from .databases.pieces import KINDS
from .django_cache import DjangoCache
from .files import Files
from .fixtures import LiveFixtures, compared_to
from .graph import Graph
from .holders import WHOLE, Change, Holder
from .introspection import is_a
from .places import ATTRIBUTE, Root, route, top
from .temporary import Temporary
from .writers import Writers

MOST_CHANGES = 10_000
_clock = time.perf_counter
Wrapper = Generator[None, Any, None]


class Inspector:
    """Call `begin` before the culprit, `end` after it, and `intervene` before the next test."""

    def __init__(self, guest: Guest, request: dict[str, Any]) -> None:
        self.guest, self.request = guest, request
        self.journal_size = os.path.getsize(guest.journal)
        self.graph: Graph | None = None
        self.changes: list[Change] | None = None
        self.fixtures: dict[str, dict[str, Any]] = {}
        self.live = LiveFixtures()
        self.culprit: Any = None
        self.victim: Any = None
        self.imports = 0
        self.seconds = 0.0

    def begin(self, root: str, culprit: Any = None, victim: Any = None) -> None:
        self.root, self.culprit, self.victim = root, culprit, victim
        began = _clock()
        with self._looking():
            self.graph = graph = Graph(root)
            self.writers = Writers(root)
            self.unwatched = list(self.request["watch"])
            self.temporary = Temporary(root, culprit, self.guest.audit.temporary)
            journal = self.guest.journal, self.journal_size
            self.files = Files(self.guest.overlay, *journal, root, self.temporary)
            garbage = leftovers.Garbage(self.writers.note_allocation)
            counter = scratch_path({"scratch": os.path.dirname(journal[0])}, "statements")
            self.databases = Databases(self.guest.link, counter, self.files.name_of)
            graph.holders += [
                leftovers.Threads(),
                self.files,
                garbage,
                self.databases,
                DjangoCache(),
            ]
            self.known_settings: set[str] = set()
            graph.add_modules(list(sys.modules.items()))
            for item in filter(None, (culprit, victim)):
                self._add_item(item)
            self._extend()
        self.seconds = _clock() - began
        self.find_and_load = bootstrap._find_and_load  # type: ignore[attr-defined]
        bootstrap._find_and_load = self._on_import  # type: ignore[attr-defined]
        if self.request["watch"]:
            self.writers.start()

    def end(self) -> None:
        assert self.graph
        bootstrap._find_and_load = self.find_and_load  # type: ignore[attr-defined]
        if self.request["watch"]:
            self.writers.stop()
        with self._looking():
            self.changes, self.databases.is_active = [], False
            for holder in self._changed():
                with suppress(Exception):  # A test may have left what we use patched.
                    self.changes += holder.changes()
            self.changes = [c for c in self.changes if not self._is_our_own(c)][:MOST_CHANGES]
            if self.request["import_again"]:
                self.changes += captures.find(self.request["import_again"], self.root)
            self.descriptions = self._describe(self.changes)
            self.graph.visits.clear()  # A cycle, which would count as the culprit's garbage
        self.graph = None

    def intervene(self, request: dict[str, Any]) -> None:
        """Undo the requested changes and report the findings.

        It acts only once after each `end`.
        """
        if self.changes is None:
            return
        changes, self.changes = self.changes, None
        with self._looking():
            chosen = [self._find(wanted) for wanted in request["put_back"]]
            found = sorted(index for index in chosen if index is not None)
            authors = [*request["ends"], *(self.descriptions[index]["fixture"] for index in found)]
            self.live.end(dict.fromkeys(authors), dict.fromkeys(each.holder for each in changes))
            for index in found:
                with suppress(Exception):
                    changes[index].put_back()
                self.descriptions[index] |= changes[index].details
            wanted = range(len(changes)) if request["listing"] else found
            findings = {
                "changes": [self.descriptions[index] for index in wanted],
                "missing": chosen.count(None),
                "writes": self.writers.writes,
                "fixtures": self.fixtures,
                "culprit": _location(self.culprit, self.root),
                "victim": _location(self.victim, self.root),
                "seconds": self.seconds,
            }
            self.guest.link.send("findings", findings)
            del changes

    @hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Wrapper:
        """Keep apart what a wider fixture sets up, if it will still live when the victim runs."""
        is_live = (
            self.graph
            and self.victim
            and fixturedef.scope != "function"
            and any(node is request.node for node in self.victim.listchain())
        )
        if not is_live:
            yield
            return
        with self._looking():
            earlier = {holder: holder.read() for holder in self._changed()}
        began = _clock()
        outcome = yield
        seconds = _clock() - began
        with self._looking():
            assert self.graph
            is_shared = fixturedef.argname in (
                *getattr(self.victim, "fixturenames", ()),
                *session_fixtures.of(self.victim),
            )
            for holder in self._changed():
                before = earlier.get(holder, holder.saved)
                if is_shared:  # The victim would get it as set up, so start from that.
                    with compared_to(holder, holder.read()):
                        self.graph.add_children(holder)
                    holder.accept_changes_since(before)
                else:
                    self.live.note(fixturedef, request, holder, before)
            if is_shared and not outcome.excinfo:
                self._add_fixture(fixturedef, outcome.get_result(), seconds)
            self._extend()

    def _on_import(self, name: str, importer: Any) -> Any:
        """Start to watch a module's state when its import ends."""
        self.imports += 1
        try:
            module = self.find_and_load(name, importer)
        finally:
            self.imports -= 1
        graph = self.graph
        if graph and object.__hash__(module) not in graph.seen:
            members = vars(module) if type(module) is type(sys) else {}
            if project_path(str(members.get("__file__")), self.root) or not self.imports:
                with self._looking():
                    modules = list(sys.modules.items())
                    graph.add_modules((n, m) for n, m in modules if not _is_loading(m))
                    self._extend()
        return module

    def _add_item(self, item: Any) -> None:
        assert self.graph
        with suppress(AttributeError):
            self.graph.add_modules([(item.module.__name__, item.module)])
        for name, value in getattr(getattr(item, "callspec", None), "params", {}).items():
            self.graph.add(value, top(Root("parameter", name, "project")))
        fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
        for definitions in fixtures.values():
            if cached := definitions[-1].cached_result:
                self._add_fixture(definitions[-1], cached[0], None)
        if not hasattr(item, "config"):  # Only pytest has one.
            return
        config = top(Root("fixture", "pytestconfig", "library"))
        self.graph.add(item.config.option, (config, ATTRIBUTE, "option"))
        self.graph.add(item.config.stash._storage, (config, ATTRIBUTE, "stash"))
        self.graph.add(vars(item.config), (config, ATTRIBUTE, "__dict__"))

    def _add_fixture(self, definition: Any, value: Any, seconds: float | None) -> None:
        assert self.graph
        self.graph.add(value, top(Root("fixture", definition.argname, "project")))
        self.temporary.note_fixture(definition.argname, value)
        code = getattr(definition.func, "__code__", None)
        if code and (path := project_path(code.co_filename, self.root)):
            place = {"path": path, "line": code.co_firstlineno, "seconds": seconds}
            self.fixtures[definition.argname] = place

    def _extend(self) -> None:
        assert self.graph
        known = len(self.graph.holders) if self.known_settings else 0
        for module in sorted(process.MODULES_WITH_SETTINGS - self.known_settings):
            if found := list(process.settings(module)):
                self.known_settings.add(module)
                self.graph.holders += found
        self.graph.walk()
        for holder in self.graph.holders[known:] if "_sqlite3" in sys.modules else ():
            if holder.place[0] is not None and is_a(
                holder.target, sys.modules["_sqlite3"].Connection
            ):
                self.databases.add_connection(holder.target)
        for wanted in list(self.unwatched):
            if self._watch(wanted, self.graph.holders[known:]):
                self.unwatched.remove(wanted)

    def _watch(self, wanted: dict[str, Any], holders: list[Holder]) -> bool:
        if wanted["kind"] == "garbage":
            self.writers.watch_allocations()
            return True
        if wanted["kind"] in KINDS:
            self.databases.watch(self.writers)
            return True
        if wanted["kind"] == "file":
            self.writers.watch(wanted["name"], self.files.watcher(wanted))
            return True
        key = ast.literal_eval(wanted["key"]) if wanted["key"] else WHOLE
        key = wanted["name"] if wanted["kind"] == "thread" else key
        owner = wanted["owner"]
        for holder in holders:
            step, label = holder.place[1:]
            if step == ATTRIBUTE and type(label) is str and not owner.endswith(label):
                continue  # Spelling out every route would take longer than the walk.
            root, path, _ = route(holder.place)
            if root.name + path == owner and holder.has(wanted["kind"], key):
                self.writers.watch(wanted["name"], holder.watcher(key))
                return True
        return False

    def _changed(self) -> Iterator[Holder]:
        assert self.graph
        for holder in list(self.graph.holders):
            try:
                is_unchanged = holder.is_unchanged()
            except Exception:
                continue
            if not is_unchanged:
                yield holder

    def _is_our_own(self, change: Change) -> bool:
        key = change.key if type(change.key) is str else ""
        return key in ("_find_and_load", "_trace_hook", "last_type", "last_traceback")

    def _describe(self, changes: list[Change]) -> list[dict[str, Any]]:
        ordinals: Counter[str] = Counter()
        descriptions = [change.describe() for change in changes]
        self.index: dict[tuple[str, Any], list[int]] = defaultdict(list)
        for index, description in enumerate(descriptions):
            description["ordinal"] = ordinals[description["owner"]]
            description["fixture"] = self.live.author_of(description)
            ordinals[description["owner"]] += 1
            for label in (description["name"], description["ordinal"]):
                self.index[description["owner"], label].append(index)
            if description["kind"] == "file":
                description["constant"] = self._constant_for(description["file"])
        wholes = {d.get("file", ""): d for d in descriptions if d["kind"] in ("file", "database")}
        for each in descriptions:
            if each["owner"] == "sqlite":
                each["whole"] = wholes.get(each["database"])
        return descriptions

    def _constant_for(self, file: str) -> tuple[str, str, bool] | None:
        """Find a constant with this path, and return its module, name and whether it is a `str`."""
        for name, module in list(sys.modules.items()):
            members = vars(module) if type(module) is type(sys) else {}
            if project_path(str(members.get("__file__")), self.root):
                for key, value in members.items():
                    is_path = type(value) is str or is_a(value, PurePath)
                    with suppress(ValueError, OSError):
                        if is_path and os.path.realpath(value) == file:
                            return name, key, type(value) is str
        return None

    def _find(self, wanted: dict[str, Any]) -> int | None:
        """Find a change by name, or by position if the name differs from run to run."""
        named = self.index[wanted["owner"], wanted["name"]]
        found = named if len(named) == 1 else self.index[wanted["owner"], wanted["ordinal"]]
        return found[0] if found else None

    @contextmanager
    def _looking(self) -> Iterator[None]:
        """Suspend tracing and garbage collection."""
        collecting, tracing = gc.isenabled(), sys.gettrace()
        gc.disable()
        sys.settrace(None)
        try:
            yield
        finally:
            sys.settrace(tracing)
            if collecting:
                gc.enable()


def _is_loading(module: Any) -> bool:
    spec = vars(module).get("__spec__") if type(module) is type(sys) else None
    return bool(getattr(spec, "_initializing", False))


def _location(item: Any, root: str) -> dict[str, Any] | None:
    """Return where the test's function is defined."""
    with suppress(Exception):
        file, line, _ = item.reportinfo()
        if path := project_path(os.fspath(file), root):
            return {"path": path, "line": line + 1, "is_unittest": hasattr(item, "_testcase")}
    return None
