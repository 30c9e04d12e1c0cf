"""The function that is to be split, and all the tests that it defines."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.core.ids import Order, function_of
from whyred.performance.loops import finding
from whyred.performance.loops.scopes import Function, Scope, name_of
from whyred.performance.split.rewriting.dialects import USAGE_PATTERNS
from whyred.performance.split.rewriting.text import with_bodies_on_own_lines
from whyred.trials.executor import TrialExecutor
from whyred.trials.finding import find_test, from_rootdir
from whyred.trials.model.conditions import Line
from whyred.trials.model.state import Definition

LARGEST_FILE = 16 << 20


@dataclass
class Subject:
    executor: TrialExecutor
    name: str  # Its id, without parameters
    definition: Definition

    def __post_init__(self) -> None:
        self.path, known = self.definition.path, self.executor.suite.definitions
        self.tests: Order = tuple(
            test
            for test in self.executor.suite.tests
            if known.get(function_of(test)) == self.definition
        )
        file = Path(self.executor.configuration.root, self.path)
        if file.stat().st_size > LARGEST_FILE:
            raise UsageError(
                f"{self.path} is larger than 16 MiB", "move the test to a smaller file"
            )
        self.original = file.read_bytes()
        scope = self._parse(self.original, self.definition.line)
        functions = [nest.scope.node for nest in finding.nests(scope)]
        self.source, self.broken_lines = with_bodies_on_own_lines(self.original, functions)
        line = self.definition.line + sum(each < self.definition.line for each in self.broken_lines)
        self.scope = self._parse(self.source, line) if self.broken_lines else scope

    @property
    def function(self) -> Function:
        assert isinstance(self.scope.node, Function)
        return self.scope.node

    def line(self, number: int, code: str = "") -> Line:
        """Map a line number in `source` to the line in the user's file."""
        number -= sum(line + index < number for index, line in enumerate(self.broken_lines))
        lines, _ = finding.decoded(self.original)
        return Line(self.path, number, code or lines[number - 1].strip())

    def callers_of(self, helper: str) -> Order:
        """Return the other tests that mention the helper, or a function that does."""
        mentions = self.executor.suite.mentions
        names = {helper, *(name for name, used in mentions.helpers.items() if helper in used)}
        return tuple(
            test
            for test in self.executor.suite.tests
            if test not in self.tests and not names.isdisjoint(mentions.tests[function_of(test)])
        )

    def use_elsewhere(self) -> int | None:
        """Return a line at which other code calls the test by name, if there is one."""
        kind = ast.Attribute if self.scope.owner else ast.Name
        nodes = (node for node in ast.walk(self.scope.module.node) if isinstance(node, ast.Call))
        calls = (node.func for node in nodes if isinstance(node.func, kind))
        return next((node.lineno for node in calls if name_of(node) == self.function.name), None)

    def importers(self) -> list[str]:
        """Return uncollected test files that may inherit the test or call its helper."""
        names = {name_of(each.node) for each in (self.scope.owner, self.scope) if each}
        names |= {name_of(nest.scope.node) for nest in finding.nests(self.scope)}
        stem = re.escape(Path(self.path).stem)
        module = re.compile(rf"^\s*(from|import)\b[^\n]*\b{stem}\b".encode(), re.M)
        member = re.compile(rf"\b({'|'.join(names)})\b".encode())
        known = {
            Path(self.executor.configuration.root, f)
            for f in (self.path, *self.executor.suite.files)
        }
        return [
            str(path)
            for path, text in self._test_files()
            if path not in known and module.search(text) and member.search(text)
        ]

    @cached_property
    def dialects(self) -> list[str]:
        """The dialects to try. For unittest, those that the file or the project uses come first."""
        if not self.definition.is_unittest:
            return ["pytest"]
        used = [name for name, pattern in USAGE_PATTERNS.items() if pattern.search(self.source)]
        if not used and b"class for_each:" not in self.source:
            found = {
                n
                for _, text in self._test_files()
                for n, s in USAGE_PATTERNS.items()
                if s.search(text)
            }
            used = [name for name in USAGE_PATTERNS if name in found]
        return [*used, "plain"]

    def _test_files(self) -> Iterator[tuple[Path, bytes]]:
        for name, (size, _) in self.executor.project_files().items():
            path = Path(name)
            if re.fullmatch(r"test.*\.py|.*_tests?\.py", path.name) and size <= LARGEST_FILE:
                try:
                    yield path, path.read_bytes()
                except OSError:
                    continue

    def _parse(self, source: bytes, line: int) -> Scope:
        try:
            scope = Scope(ast.parse(source)).of_line(line)
        except (SyntaxError, ValueError, RecursionError) as error:
            hint = "install whyred with a Python as new as that of your tests"
            raise UsageError(f"cannot read {self.path}: {error}", hint) from None
        if not scope:
            raise _not_a_function(self.name)
        return scope


def find_subject(test: str, executor: TrialExecutor) -> Subject:
    """Find the function for a test id, a case's id, or a method that generates cases."""
    wanted, known = function_of(from_rootdir(test, executor)), executor.suite.definitions
    generated = {known[name] for name in known if name.startswith(f"{wanted}_")}
    if wanted not in known and len(generated) == 1:
        subject = Subject(executor, wanted, generated.pop())
        if wanted.endswith(f"::{subject.function.name}"):
            return subject
    name = wanted if wanted in known else function_of(find_test(test, executor))
    if name not in known:
        raise _not_a_function(name)
    return Subject(executor, name, known[name])


def _not_a_function(test: str) -> UsageError:
    message = f"{test} is not a Python function in this project"
    return UsageError(message, "name a test whose code is under pytest's rootdir")
