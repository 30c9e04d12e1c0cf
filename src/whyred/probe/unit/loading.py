"""Note the modules that unittest loads, and the exception behind each that it cannot load."""

from __future__ import annotations

import os
import sys
import unittest.loader
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from os.path import abspath, isfile, join
from traceback import format_exception
from typing import Any

from .. import failures
from ..own_code import project_path
from .items import file_of


class Loading:
    """Errors are named as `whyred.core.ids.affects` describes."""

    def __init__(self, root: str, on_error: Callable[[str], None]) -> None:
        self.root, self.on_error = root, on_error
        self.modules: dict[str, str] = {}  # By file, its dotted name
        self.errors: list[tuple[str, str]] = []
        self.failures: dict[str, dict[str, Any]] = {}
        self.has_begun = False

    def install(self) -> None:
        loader: Any = unittest.loader
        load, fail = loader.TestLoader.loadTestsFromModule, loader._make_failed_import_test
        load_named = loader.TestLoader.loadTestsFromName

        def load_module(owner: Any, module: Any, *rest: Any, **named: Any) -> Any:
            self.has_begun = True
            if not str(getattr(module, "__file__", "")).endswith("__init__.py"):
                self.modules[file_of(module, self.root)] = module.__name__
            return load(owner, module, *rest, **named)

        def load_name(owner: Any, name: str, *rest: Any, **named: Any) -> Any:
            self.has_begun, self.name = True, name
            try:
                return load_named(owner, name, *rest, **named)
            except (Exception, SystemExit) as error:  # unittest lets these through.
                self.add_error(self._file_of_name(name), error)
                return unittest.TestSuite()
            finally:
                self.name = ""

        def fail_to_import(name: str, *rest: Any) -> Any:
            if (error := sys.exc_info()[1]) and (file := self._file_of_name(self.name or name)):
                is_a_guess = self.name and getattr(error, "name", None) in _packages(self.name)
                None if is_a_guess else self.add_error(file, error)
            return fail(name, *rest)

        self.name = ""  # The dotted name that is being loaded, unless by discovery
        loader.TestLoader.loadTestsFromModule = load_module
        loader.TestLoader.loadTestsFromName = load_name
        loader._make_failed_import_test = fail_to_import

    def add_error(self, name: str, error: BaseException) -> None:
        if name not in self.failures:
            self.errors.append((name, "".join(format_exception(error))))
            self.failures[name] = failures.of_collection(error, self.root)
            self.on_error(name)

    def _file_of_name(self, name: str) -> str:
        """Return the file of the longest module in a dotted name."""
        for module in reversed(_packages(name)):
            stem = module.replace(".", os.sep)
            for path in (join(top, stem) + end for top in sys.path for end in (".py", INIT)):
                if isfile(path) and (file := project_path(abspath(path), self.root)):
                    self.modules.setdefault(file, module)
                    return file
        return ""


INIT = f"{os.sep}__init__.py"


def around_import(path: str, before: Callable[[], None], after: Callable[[], None]) -> None:
    """Call those functions around the running of that file as a module."""
    run = SourceFileLoader.exec_module

    def exec_module(loader: Any, module: Any) -> None:
        if abspath(loader.path) != abspath(path):
            return run(loader, module)
        before()
        try:
            return run(loader, module)
        finally:
            after()

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]


def _packages(name: str) -> list[str]:
    words = name.split(".")
    return [".".join(words[:count]) for count in range(1, len(words) + 1)]
