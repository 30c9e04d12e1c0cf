"""The tests that a pull request adds or edits."""

import ast
import os
from pathlib import Path

from whyred import git
from whyred.model.trial import Order, file_of, function_of
from whyred.search.scopes import Scope
from whyred.trials.lab import Lab


def changed_tests(lab: Lab, lines: git.ChangedLines) -> Order:
    root, suite = lab.configuration.root, lab.suite
    modules: dict[str, Scope | None] = {}

    def is_changed(test: str) -> bool:
        definition = suite.definitions.get(function_of(test))
        path = definition.path if definition else file_of(test)
        own = lines.get(os.path.realpath(Path(root, file_of(test))), ())
        spans = lines.get(os.path.realpath(Path(root, path)), ())
        if not (definition and spans) or git.WHOLE_FILE in own:
            return bool(spans or git.WHOLE_FILE in own)
        if path not in modules:
            modules[path] = _parsed(Path(root, path))
        scope = (module := modules[path]) and module.of_line(definition.line)
        last = getattr(scope and scope.node, "end_lineno", None) or git.WHOLE_FILE[1]
        return any(first <= last and definition.line <= end for first, end in spans)

    return tuple(filter(is_changed, dict.fromkeys(suite.tests)))


def _parsed(path: Path) -> Scope | None:
    try:
        return Scope(ast.parse(path.read_bytes()))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
