"""The tests that a pull request adds or edits."""

import os
from functools import cache
from pathlib import Path

from whyred.core import git
from whyred.core.ids import Order, file_of, function_of
from whyred.performance.profile.single import read_module
from whyred.trials.executor import TrialExecutor


def changed_tests(executor: TrialExecutor, lines: git.ChangedLines) -> Order:
    root, suite = executor.configuration.root, executor.suite
    read = cache(lambda path: read_module(executor, path))

    def is_changed(test: str) -> bool:
        definition = suite.definitions.get(function_of(test))
        path = definition.path if definition else file_of(test)
        own = lines.get(os.path.realpath(Path(root, file_of(test))), ())
        spans = lines.get(os.path.realpath(Path(root, path)), ())
        if not (definition and spans) or git.WHOLE_FILE in own:
            return bool(spans or git.WHOLE_FILE in own)
        scope = (found := read(path)) and found[1].of_line(definition.line)
        last = getattr(scope and scope.node, "end_lineno", None) or git.WHOLE_FILE[1]
        return any(first <= last and definition.line <= end for first, end in spans)

    return tuple(filter(is_changed, dict.fromkeys(suite.tests)))
