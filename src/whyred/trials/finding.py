"""Match a test's id as a person typed it to the one that pytest collected."""

import os
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.core.ids import file_of, function_of
from whyred.core.secrets.aliases import AliasResolver
from whyred.core.suggestions import nearest
from whyred.trials.executor import TrialExecutor


def from_rootdir(test: str, executor: TrialExecutor) -> str:
    """People type ids from where they are; pytest's own start at its rootdir."""
    path, separator, rest = test.partition("::")
    if os.path.exists(path):
        path = os.path.relpath(path, executor.configuration.root)
    return path.replace(os.sep, "/") + separator + rest


def find_test(test: str, executor: TrialExecutor) -> str:
    tests, wanted = executor.suite.tests, from_rootdir(test, executor)
    if exact := next((name for name in (wanted, test) if name in tests), None):
        return exact
    if len(masked := AliasResolver(tests).find(wanted)) == 1:
        return masked[0]
    executor.require_collected([wanted])
    cases = [name for name in tests if function_of(name) == function_of(wanted)]
    if len(cases) == 1 and (wanted == function_of(wanted) or cases[0] in executor.unstable_ids()):
        return cases[0]
    if len(cases) > 1 and wanted != function_of(wanted):
        changing = executor.unstable_ids().intersection(cases)
        if alike := nearest(wanted, sorted(changing)):
            executor.notes.append(f"This test's ids change at each collection; we took {alike[0]}.")
            return alike[0]
    if cases and wanted == function_of(wanted):
        raise UsageError(f"{test} has {len(cases):,} cases", f"name one, such as {cases[0]}")
    file = file_of(wanted)
    if file not in executor.suite.files and Path(executor.configuration.root, file).is_file():
        hint = (
            f"name what to collect: end the command with -- {os.path.dirname(file_of(test)) or '.'}"
        )
        raise UsageError(f"pytest does not collect {file} with these arguments", hint)
    if not tests:
        hint = "run whyred where you run pytest, and put pytest's arguments after --"
        raise UsageError("pytest collected no tests", hint)
    names = "".join(f"\n  {name}" for name in nearest(wanted, tests))
    hint = f"did you mean:{names}" if names else "`pytest --collect-only -q` lists the ids"
    raise UsageError(f"{test} is not among the {len(tests):,} tests that pytest collected", hint)
