"""Record the values and side effects of a loop's body, or of the cases that it became."""

from __future__ import annotations

import enum
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from os.path import abspath, basename, dirname
from types import FrameType, ModuleType
from typing import Any

from ..instrument import Instrument
from ..own_code import OwnCode
from ..state.digests import Digest, digest, global_generators
from ..state.introspection import Absent, identity, is_a, is_atom, module_dict, module_of, show
from ..syscalls import WRITING
from ..varying.seeds import UserSeeds

MOST_ITERATIONS = 5001  # One more than `whyred split` accepts
LONGEST_LABEL = 60
FILE_EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir")
SUSPENDS = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR
UNITTEST_OWN = re.compile(r"_(outcome|subtest|cleanups|test[A-Z]|type_equality|asyncio)")


class Cases(Instrument):
    """Watch the body of a loop by tracing it, so that the code stays as it is."""

    def __init__(
        self, body: dict[str, Any], own: OwnCode, send: Callable[[str, Any], None]
    ) -> None:
        self.body, self.own, self.send = body, own, send
        self.seeds = UserSeeds(own)
        self.body_trace: BodyTrace | None = None
        sys.addaudithook(self._on_audit)

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        self.seeds.begin_test()
        body_trace, earlier = BodyTrace(self.body, self.own, self.seeds), sys.gettrace()
        self.body_trace, known = body_trace, set(sys.modules)
        sys.settrace(body_trace.on_call)
        try:
            yield
        finally:
            sys.settrace(earlier)
            self.body_trace = None
        self.send(
            "watched", [{"test": test, "imported": self._imported(known), **body_trace.report()}]
        )

    around_victim = around_earlier

    def _on_audit(self, event: str, arguments: Any) -> None:
        if event in FILE_EVENTS and self.body_trace and not isinstance(arguments[0], int | None):
            flags = arguments[2] if event == "open" else os.O_TRUNC if event == "os.mkdir" else 0
            with suppress(Exception):  # The real call reports bad arguments.
                self.body_trace.on_file(abspath(os.fsdecode(arguments[0])), flags)

    def _imported(self, known: set[str]) -> list[str]:
        new = [(n, m) for n, m in list(sys.modules.items()) if n not in known]
        files = ((n, module_dict(m).get("__file__")) for n, m in new if is_a(m, ModuleType))
        return [name for name, file in files if type(file) is str and not self.own.file(file)]


class BodyTrace:
    """One test's runs through the loop's body."""

    def __init__(self, body: dict[str, Any], own: OwnCode, seeds: UserSeeds) -> None:
        self.body, self.own, self.seeds = body, own, seeds
        self.variables = {*body["targets"], *body["assigned"]}
        self.frame: FrameType | None = None
        self.has_begun = self.is_running = self.is_inside = self.changes_its_values = False
        self.calls = self.line = 0
        self.turns: list[tuple[str, dict[str, int], dict[str, int]]] = []
        self.labels: set[str] = set()
        self.first: dict[str, Digest] = {}  # What is shared, as the loop found it
        self.changed: dict[int, Any] = {}  # The cases' own values that an iteration changed
        self.files: dict[str, set[int]] = {}  # The iterations that wrote it, or wrote in it
        self.dependence: dict[str, Any] | None = None
        self.suspect: Digest | None = None  # The changed value's digest, until its line is found

    def report(self) -> dict[str, Any]:
        names = ("calls", "turns", "changes_its_values", "dependence")
        return {name: getattr(self, name) for name in names} | {"labels": sorted(self.labels)}

    def on_call(self, frame: FrameType, *_: Any) -> Any:
        code = frame.f_code
        if self.is_inside and frame.f_back is self.frame:
            frame.f_trace_lines = False
            is_plain = not code.co_flags & SUSPENDS and code.co_name[0] != "<"
            return self._on_callee if is_plain and self.own.path(frame) else None
        if code.co_name == self.body["test"] and not self.has_begun:
            self.has_begun = True
            self.seeds.set_for("test")
        if code.co_name == self.body["function"] and self._holds_body(frame):
            if frame is not self.frame:  # A coroutine is called again after each `await`.
                self.frame, self.calls, self.is_inside = frame, self.calls + 1, False
            return self._on_event
        return None

    def on_file(self, path: str, flags: int) -> None:
        """Note a dependence if this reads another iteration's file, or lists its folder."""
        turn = len(self.turns) if self.is_inside else 0
        if not self.is_running or "__pycache__" in path:
            return
        is_from_others = self.files.get(path, {turn}) != {turn}
        if is_from_others and not flags & os.O_TRUNC and not self.dependence:
            self.dependence = {"kind": "file", "name": basename(path), "line": self.line}
        if turn and flags & (WRITING | os.O_TRUNC):
            self.files[path] = {turn}
            self.files.setdefault(dirname(path), set()).add(turn)

    def _holds_body(self, frame: FrameType) -> bool:
        lines = (line for _, _, line in frame.f_code.co_lines() if line)
        is_there = self.own.path(frame) == self.body["path"]
        return is_there and any(self.body["first"] <= n <= self.body["last"] for n in lines)

    def _on_callee(self, frame: FrameType, event: str, result: Any) -> Any:
        """Digest a helper's result, since it may never be stored in a variable."""
        if event == "return":
            values, name = self.turns[-1][2], f"{frame.f_code.co_name}()"
            values[name] = hash((values.get(name, 0), digest(result, self.variables).whole))
        return self._on_callee

    def _on_event(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "exception":
            return self._on_event
        if self.suspect and self.is_inside:
            self._look_for_line(frame)
        is_inside = self.body["first"] <= (frame.f_lineno or 0) <= self.body["last"]
        if self.is_inside and (event == "return" or not is_inside):
            self._end(frame)  # At an `await` too, since we cannot tell it from the last return
        elif is_inside and not self.is_inside and event == "line":
            if len(self.turns) == MOST_ITERATIONS:
                return None
            self._begin(frame)
        self.is_running = event == "line"
        if event == "line":
            self.is_inside, self.line = is_inside, frame.f_lineno
        return self._on_event

    def _begin(self, frame: FrameType) -> None:
        variables = frame.f_locals
        self.targets = {name: variables.get(name) for name in self.body["targets"]}
        self.marks = {name: identity(variables.get(name, Absent)) for name in self.body["assigned"]}
        if not self.turns:
            self.seeds.reseeded.clear()
            self.first = {name: self._digest(value) for name, value in self._shared(frame).items()}
        for name, value in self.targets.items():
            self.labels.add(_label(value))
            if identity(value) in self.changed and not self.dependence:
                self.dependence = {"kind": "shared", "name": name, "line": 0}
        targets = {name: self._digest(value).whole for name, value in self.targets.items()}
        case = ", ".join(f"{name}={show(value, 1)}" for name, value in self.targets.items())
        local = {n: d.whole for n, d in self.first.items() if n.partition(".")[0] in variables}
        self.turns.append((case[: 2 * LONGEST_LABEL], targets, local))
        self.seeds.set_for("iteration")

    def _end(self, frame: FrameType) -> None:
        variables, (_, targets, values) = frame.f_locals, self.turns[-1]
        for name, mark in self.marks.items():
            if identity(value := variables.get(name, Absent)) != mark:
                values[name] = self._digest(value).whole
        for name, value in self.targets.items():
            if not is_atom(value) and self._digest(value).whole != targets[name]:
                self.changes_its_values = True
                self.changed[identity(value)] = value
        for name, value in () if self.dependence else self._shared(frame).items():
            before, now = self.first.get(name), self._digest(value)
            if before and before != now:
                kind = "state" if before.generators == now.generators else "seed"
                self.dependence, self.suspect = {"kind": kind, "name": name, "line": 0}, now
                break

    def _look_for_line(self, frame: FrameType) -> None:
        assert self.dependence
        if self._digest(self._shared(frame).get(self.dependence["name"])) != self.suspect:
            self.dependence["line"], self.suspect = self.line, None

    def _digest(self, value: Any) -> Digest:
        return digest(value, self.variables)

    def _shared(self, frame: FrameType) -> dict[str, Any]:
        variables, found = frame.f_locals, dict[str, Any]()
        for dotted in self.body["shared"]:
            name, *path = dotted.split(".")
            value = variables.get(name, frame.f_globals.get(name, Absent))
            if name == "self" and name in variables:
                members = getattr(value, "__dict__", {})
                found |= {f"self.{k}": v for k, v in members.items() if not UNITTEST_OWN.match(k)}
                value = Absent if path[:1] and path[0] in members else type(value)
            while path and self._is_own_namespace(value):
                step = path.pop(0)
                name, value = f"{name}.{step}", _member(value, step)
            # A dictionary that outlives the test and that only functions fill is a cache.
            is_cache = is_a(value, dict) and dotted in self.body["passed_on"]
            if value is not Absent and (name in variables or not is_cache):
                found[name] = value
        generators = global_generators()
        seeded = (self.seeds.seeded - self.seeds.reseeded) & generators.keys()
        return found | {f"the global generator of {m}": generators[m] for m in sorted(seeded)}

    def _is_own_namespace(self, value: Any) -> bool:
        module = sys.modules.get(module_of(value)) if is_a(value, type) else value
        file = vars(module).get("__file__") if is_a(module, ModuleType) else None
        return bool(type(file) is str and self.own.file(file))


def _member(namespace: Any, name: str) -> Any:
    spaces = namespace.__mro__ if is_a(namespace, type) else [namespace]
    return next((vars(space)[name] for space in spaces if name in vars(space)), Absent)


def _label(value: Any) -> str:
    """Return the value's `whyred.trials.model.splits.Label`."""
    if isinstance(value, str | bytes):
        return "pytest" if len(value) <= LONGEST_LABEL else "long"
    if value is None or isinstance(value, int | float | complex | enum.Enum | re.Pattern):
        return "pytest"
    with suppress(Exception):
        if isinstance(getattr(value, "__name__", None), str):
            return "named"
        is_array = hasattr(value, "__array__") and hasattr(value, "__len__")
        # The text must hold no address and no set.
        if not is_array and re.fullmatch(rf"[^<{{\n]{{1,{LONGEST_LABEL}}}", str(value)):
            return "text"
    return "none"
