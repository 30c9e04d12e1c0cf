"""Tell the user why pytest cannot start, or cannot collect their tests."""

from collections.abc import Sequence

from whyred.core.errors import UsageError
from whyred.core.ids import affects
from whyred.trials.interpreter import HINT
from whyred.trials.model.suite import Configuration, Setup
from whyred.trials.processes.probe import Process
from whyred.trials.runners.python import commands, unittest_commands

ERROR_LINES = 12


def collection_error(errors: Sequence[tuple[str, str]], configuration: Configuration) -> UsageError:
    name, text = errors[0]
    more = f" and {len(errors) - 1} more" if errors[1:] else ""
    hint = "fix that, or leave it out: end the command with -- "
    hint += commands.quoted([f"--ignore={commands.argument(name, configuration)}"])
    runner = configuration.runner
    if runner != "pytest":
        hint = f"fix that, or name the tests to run after --, as {runner} takes them"
    elif more or affects(name, "") or name.endswith("conftest.py"):
        hint = "set the variables that your tests need, and give pytest's arguments after --"
    return UsageError(f"{runner} cannot collect {name or 'the suite'}{more}\n{_end_of(text)}", hint)


def startup_error(setup: Setup, kind: str, value: object, process: Process) -> UsageError:
    """`kind` and `value` are the event that came in place of the suite."""
    python = commands.short_path(setup.python)
    if kind == "no-pytest":
        hint = f"install pytest 7.4 or later there, or {HINT}, or pass --runner unittest"
        return UsageError(f"{python} cannot run pytest ({value})", hint)
    printed = _end_of(process.printed())
    if process.pid is None:
        return UsageError(f"{python} is not a working Python 3.10 or later\n{printed}", HINT)
    only = ["--collect-only"] if setup.runner == "pytest" else []
    command = commands.quoted([python, *unittest_commands.program(setup), *only, *setup.arguments])
    message = f"{setup.runner} ended before it had collected the tests (status {value})\n{printed}"
    return UsageError(message, f"make this work first: {command}")


def _end_of(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-ERROR_LINES:])
