"""Note what pytest collects, and the exception behind each thing that it cannot collect."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from traceback import format_exception
from typing import Any

import pytest

from . import failures

Wrapper = Generator[None, Any, None]


class Collection:
    """A pytest plugin. Errors are named as `whyred.core.ids.affects` describes."""

    def __init__(self) -> None:
        self.config: pytest.Config
        self.files: dict[str, None] = {}
        self.errors: list[tuple[str, str]] = []  # Each name, and what pytest would print
        self.failures: dict[str, dict[str, Any]] = {}  # By name
        self.has_begun = self.is_aborted = False
        self.on_error: Callable[[str], None] = lambda _: None

    @property
    def root(self) -> str:
        return str(getattr(self.config, "_rootpath", None) or os.getcwd())

    @property
    def conftests(self) -> list[str]:
        loaded = getattr(self.config.pluginmanager, "_conftest_plugins", ())
        return sorted(self.relative(plugin.__file__) for plugin in loaded)

    def relative(self, path: str | os.PathLike[str]) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_parse(self, pluginmanager: pytest.PytestPluginManager) -> Wrapper:
        self.config = pluginmanager.get_plugin("pytestconfig")  # type: ignore[assignment]
        if raised := (yield).excinfo:
            self._abort_if_the_project_raised(raised[1])

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if not self.has_begun:  # For one, pytest-django imports the models as it is configured.
            self._abort_if_the_project_raised(excinfo.value)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.has_begun = True
        if isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package):
            self.files[self.relative(collector.path)] = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        outcome = yield
        if outcome.excinfo:
            if isinstance(error := outcome.excinfo[1], SystemExit):
                self.is_aborted = True
                self._add(collector.nodeid, error)
        elif (report := outcome.get_result()).failed:
            raised = getattr(getattr(report, "call", None), "excinfo", None)
            error = raised.value if raised else collector.CollectError(report.longreprtext)
            self._add(report.nodeid, error, report.longreprtext)

    def _abort_if_the_project_raised(self, error: BaseException) -> None:
        """Anything else, such as an unknown flag, is a mistake in the command."""
        is_own = failures.of_collection(error, self.root)["frames"]
        if (is_own or _conftest_of(error)) and not isinstance(error, pytest.UsageError):
            self.is_aborted = True
            self._add("", error)

    def _add(self, name: str, error: BaseException, printed: str = "") -> None:
        if conftest := _conftest_of(error):
            name = self.relative(conftest)
        self.errors.append((name, printed or "".join(format_exception(failures.unwrapped(error)))))
        self.failures.setdefault(name, failures.of_collection(error, self.root))
        self.on_error(name)


def _conftest_of(error: BaseException) -> Any:
    return type(error).__name__ == "ConftestImportFailure" and getattr(error, "path", None)
