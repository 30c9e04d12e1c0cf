"""Match a test's id as a person typed it to the one that pytest collected."""

import os
import re
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.core.ids import file_of, function_of
from whyred.core.secrets.aliases import AliasResolver
from whyred.core.suggestions import nearest
from whyred.trials.choosing import is_dotted
from whyred.trials.executor import TrialExecutor


def from_rootdir(test: str, executor: TrialExecutor) -> str:
    """People type ids from where they are; pytest's own start at its rootdir."""
    path, separator, rest = with_path(test, executor).partition("::")
    if os.path.exists(path):
        path = os.path.relpath(path, executor.configuration.root)
    return path.replace(os.sep, "/") + separator + rest


def with_path(test: str, executor: TrialExecutor) -> str:
    """Turn a dotted name, as unittest prints it, into an id. Return any other as it is."""
    if found := re.fullmatch(r"(\w+) \(([\w.]+)\)", test):
        test = f"{found[2].removesuffix(f'.{found[1]}')}.{found[1]}"
    if not is_dotted(test):
        return test
    dotted, bracket, parameters = test.partition("[")
    words, suite = dotted.split("."), getattr(executor, "suite", None)
    known = [*suite.files, *suite.uncollected] if suite else []
    for count in range(len(words), 0, -1):
        file = "/".join(words[:count]) + ".py"
        fitting = [each for each in known if f"/{each}".endswith(f"/{file}")]
        if os.path.isfile(file) or len(fitting) == 1:
            path = file if os.path.isfile(file) else fitting[0]
            return "::".join([path, *words[count:]]) + bracket + parameters
    return test


def find_test(test: str, executor: TrialExecutor) -> str:
    tests, wanted = executor.suite.tests, from_rootdir(test, executor)
    spelled = executor.configuration.spelled
    if exact := next((name for name in (wanted, test) if name in tests), None):
        return exact
    if own := next((name for name in tests if spelled(name) == test), None):
        return own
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
    file, runner = file_of(wanted), executor.setup.runner
    if file not in executor.suite.files and Path(executor.configuration.root, file).is_file():
        what = os.path.dirname(file_of(test)) or "." if runner == "pytest" else spelled(file)
        hint = f"name what to collect: end the command with -- {what}"
        raise UsageError(f"{runner} does not collect {file} with these arguments", hint)
    if not tests:
        raise no_tests(runner)
    names = "".join(f"\n  {spelled(name)}" for name in nearest(wanted, tests))
    listing = "`pytest --collect-only -q`" if runner == "pytest" else "a verbose run"
    hint = f"did you mean:{names}" if names else f"{listing} lists the ids"
    name = spelled(test) if "::" in test else test
    raise UsageError(f"{name} is not among the {len(tests):,} tests that {runner} collected", hint)


def no_tests(runner: str) -> UsageError:
    hint = f"run whyred where you run {runner}, and put {runner}'s arguments after --"
    return UsageError(f"{runner} collected no tests", hint)
