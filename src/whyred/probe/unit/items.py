"""Give unittest's tests ids like pytest's, and run them in any sequence."""

from __future__ import annotations

import os
import sys
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from ..footprint import code_of_test
from ..orders import Address
from ..own_code import project_path

Report = Callable[[str, str, BaseException | None], None]  # A status, its phase, and its error
STATUSES = {  # By the method of unittest's result
    "addError": "failed",
    "addFailure": "failed",
    "addSubTest": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


class Item:
    """It has those attributes of pytest's items that the rest of the probe reads."""

    def __init__(self, test: Any, root: str) -> None:
        self._testcase, words = test, test.id().split(".")
        names = (".".join(words[:count]) for count in range(len(words) - 1, 0, -1))
        self.module_name = next((n for n in names if n in sys.modules), type(test).__module__)
        self.module = sys.modules[self.module_name]
        self.file = file_of(self.module, root)
        rest = test.id().removeprefix(f"{self.module_name}.")
        self.nodeid = f"{self.file}::{rest.replace('.', '::', 1)}"
        self.name = self.originalname = getattr(test, "_testMethodName", "")
        self.parent = SimpleNamespace(_obj=type(test))

    def reportinfo(self) -> tuple[str, int, str]:
        code = code_of_test(self)
        assert code
        return code.co_filename, code.co_firstlineno - 1, self.name


class UnitItems:
    """See `Items` for what its methods do."""

    def __init__(self, suite: Any, result: Any, root: str, recorder: Recorder) -> None:
        self.all = [Item(test, root) for test in tests_in(suite) if not is_error(test)]
        self.by_id = {item.nodeid: item for item in reversed(self.all)}
        self.suite: Any = (
            unittest.TestSuite()
        )  # Its methods run the fixtures of classes and modules.
        self.result, self.recorder = result, recorder
        self.has_class = False  # Whether the last test's class is still set up
        self.set_up_error: tuple[str, str, BaseException | None] | None = None
        result.failfast, result._previousTestClass = False, None

    def find(self, addresses: list[Address]) -> list[Item | None]:
        return [self.by_id.get(test) for test, _, _ in addresses]

    def as_chosen(self, order: list[Item]) -> list[Item] | str:
        is_same = [item.nodeid for item in self.all] == [item.nodeid for item in order]
        return self.all if is_same else "the runner chose another order"

    def register(self, plugin: object) -> None:
        self.recorder.plugins.append(plugin)

    def prepare(self, item: Item) -> list[str]:
        return []  # Django has done that before we paused.

    def keep_prepared(self) -> None:
        """Do nothing, as nothing was prepared."""

    def tear_down_for(self, item: Item | None) -> None:
        result, kind = self.result, type(item._testcase) if item else None
        if not (earlier := result._previousTestClass):
            return
        if self.has_class and kind is not earlier:
            self.has_class = False
            self.suite._tearDownPreviousClass(None, result)
        if not kind or kind.__module__ != earlier.__module__:
            self.suite._handleModuleTearDown(result)
            result._previousTestClass = None

    def has_live_fixtures(self) -> bool:
        return self.result._previousTestClass is not None

    def run(self, item: Item, following: Item | None) -> None:
        result, test = self.result, unused_copy(item._testcase)
        with self.recorder.recording(test, result):
            is_new_module = not result._previousTestClass
            self.suite._handleModuleFixture(test, result)
            if not self.has_class and (is_new_module or not result._moduleSetUpFailed):
                result._previousTestClass = None  # Or unittest would skip a class that ran before.
                self.suite._handleClassSetUp(test, result)
                self.set_up_error = self.recorder.last
            elif self.set_up_error:  # unittest reports it once for a whole class or module.
                self.recorder.report(*self.set_up_error)
            result._previousTestClass, self.has_class = type(test), True
            if not (getattr(test, "_classSetupFailed", False) or result._moduleSetUpFailed):
                test(result)
            elif not self.set_up_error:
                self.recorder.report("skipped", "setup", None)
            self.recorder.phase = "teardown"
            self.tear_down_for(following)

    def should_stop(self) -> bool:
        return False


class Recorder:
    """Reports each outcome that a test gives to the runner's own result, with its phase."""

    def __init__(self, report: Report, on_phase: Callable[[str], None]) -> None:
        self.report, self.on_phase = report, on_phase
        self.phase = "setup"
        self.last: tuple[str, str, BaseException | None] | None = None
        self.plugins: list[object] = []

    @contextmanager
    def recording(self, test: Any, result: Any) -> Iterator[None]:
        self.phase, self.last = "setup", None
        wrappers = {name: self._noting(name) for name in STATUSES}
        vars(result).update(wrappers)
        steps = {"_callTestMethod": "call", "_callTearDown": "teardown"}
        steps = {name: phase for name, phase in steps.items() if hasattr(test, name)}
        vars(test).update({n: self._entering(p, getattr(test, n)) for n, p in steps.items()})
        try:
            yield
        finally:
            for owner, names in ((result, wrappers), (test, steps)):
                for name in names:
                    vars(owner).pop(name, None)

    def _entering(self, phase: str, step: Callable[..., Any]) -> Callable[..., Any]:
        def enter(*arguments: Any) -> Any:
            self.phase = phase
            self.on_phase(phase)
            self._tell("on_call") if phase == "call" else None
            return step(*arguments)

        return enter

    def _noting(self, name: str) -> Callable[..., None]:
        """The result does not get it, as formatting a traceback takes longer than most tests."""

        def note(test: Any, *details: Any) -> None:
            raised = details[-1] if details else None
            is_subtest = hasattr(test, "test_case")
            if (name == "addSubTest" and not raised) or (name == "addSkip" and is_subtest):
                return
            error = raised[1] if isinstance(raised, tuple) else None
            if self.phase == "setup":  # An error holds its frames, and so the test's objects.
                self.last = STATUSES[name], self.phase, error
            self._tell("on_error", error) if error else None
            self.report(STATUSES[name], self.phase, error)

        return note

    def _tell(self, hook: str, *arguments: Any) -> None:
        for plugin in self.plugins:
            getattr(plugin, hook, lambda *_: None)(*arguments)


def tests_in(suite: Any) -> Iterator[Any]:
    for each in suite:
        yield from tests_in(each) if isinstance(each, unittest.BaseTestSuite) else [each]


def is_error(test: Any) -> bool:
    """unittest puts such a test in the place of what it cannot load."""
    return bool(type(test).__module__ == "unittest.loader")


def file_of(module: Any, root: str) -> str:
    path = project_path(os.path.abspath(getattr(module, "__file__", None) or os.sep), root)
    return path or f"{module.__name__.replace('.', '/')}.py"


def unused_copy(test: Any) -> Any:
    """unittest runs each instance once, and then lets go of it."""
    copy = object.__new__(type(test))
    vars(copy).update(vars(test))
    return copy
