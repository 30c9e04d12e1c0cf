"""Build the runner's command line for a trial, and the shell commands that we print."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from whyred.core.ids import file_of
from whyred.trials import locales
from whyred.trials.model.conditions import Conditions, Variables
from whyred.trials.model.suite import Configuration
from whyred.trials.model.trial import Trial
from whyred.trials.runners.python import unittest_commands

SET_BY_SHELL = {
    "files",
    "hash_seed",
    "randomly_seed",
    "after_itself",
    "zone",
    "locale",
    "variables",
    "in_worker",
}
PLAIN_ON_WINDOWS = re.compile(r"[\w ./\\:=+\[\]-]+")


def argument(test: str, configuration: Configuration) -> str:
    """Turn an id or a file relative to the rootdir into one relative to the working folder."""
    path, separator, rest = test.partition("::")
    relative = os.path.relpath(os.path.join(configuration.root, path))
    return f"./{relative}{separator}{rest}" if relative[0] in "-@" else relative + separator + rest


def plain_arguments(
    tests: tuple[str, ...], files: tuple[str, ...], configuration: Configuration
) -> tuple[str, ...]:
    """Return arguments that run only these tests, and collect any files in that order."""
    if configuration.runner != "pytest":
        return unittest_commands.plain_arguments(tests, files, configuration)
    arguments, deselected = [], []
    for file in files:
        if file == file_of(tests[-1]):
            arguments += [argument(test, configuration) for test in tests]
        else:
            arguments.append(argument(file, configuration))
            deselected.append(f"--deselect={file}")
    if not files:
        arguments = [argument(test, configuration) for test in tests]
    return (*arguments, *deselected)


def runner_arguments(
    trial: Trial, given: tuple[str, ...], configuration: Configuration
) -> list[str]:
    if configuration.runner != "pytest":
        return unittest_commands.for_trial(trial, given, configuration)
    files, in_worker = trial.conditions.files, trial.conditions.in_worker
    if trial.conditions.overlap:  # The probe's plugin is `probe/varying/overlap.py`.
        tests = [argument(test, configuration) for test in trial.order]
        arguments = [*tests, *configuration.options, "-n2", "-p", "_whyred_overlap"]
    elif in_worker:
        tests = [argument(test, configuration) for test in trial.order]
        arguments = [*tests, *(each for each in configuration.options if each != "-n0"), "-n1"]
    elif trial.plain is not None:
        arguments = [*trial.plain, *configuration.options]
    elif files is not None:
        arguments = [*(argument(file, configuration) for file in files), *configuration.options]
    else:
        arguments = [*given, *configuration.flags]
    seed = trial.conditions.randomly_seed
    return arguments if seed is None else [*arguments, f"--randomly-seed={seed}"]


def variables(conditions: Conditions, workspace: Path) -> Variables:
    """Return the changes to the environment that set those conditions."""
    found = {"PYTHONHASHSEED": conditions.hash_seed, "TZ": conditions.zone}
    if conditions.locale:
        found |= locales.variables(conditions.locale, workspace) or {}
    return (*(item for item in found.items() if item[1] is not None), *conditions.variables)


def needs_probe(conditions: Conditions) -> bool:
    """Check for a condition that no shell command sets, so that only `whyred replay` can."""
    return not SET_BY_SHELL.issuperset(conditions.changes)


def shell_command(
    python: Path,
    configuration: Configuration,
    arguments: list[str],
    conditions: Conditions,
    workspace: Path,
) -> str | None:
    """Use `python -m pytest`, which puts the working folder on `sys.path` as in the trials.

    Return None on Windows if cmd and PowerShell would not both read the command rightly.
    """
    on_path = shutil.which("python")
    is_default = on_path and Path(os.path.abspath(on_path)).parent == python.parent
    is_default = is_default and os.path.samefile(str(on_path), python)
    words = ["python" if is_default else short_path(python), *configuration.program, *arguments]
    command = quoted(words)
    if folders := [os.path.relpath(Path(configuration.root, f)) for f in configuration.import_path]:
        folders += filter(None, [os.environ.get("PYTHONPATH")])
        command = f"PYTHONPATH={shlex.quote(os.pathsep.join(folders))} {command}"
    for name, value in reversed(variables(conditions, workspace)):
        if value is None:
            command = f"env -u {shlex.quote(name)} {command}"
        else:
            shown = short_path(Path(value)) if name == "LOCPATH" else value
            command = f"{name}={shlex.quote(shown)} {command}"
    command = f"{command}; {command}" if conditions.after_itself else command
    is_simple = command == quoted(words) and all(map(PLAIN_ON_WINDOWS.fullmatch, words))
    is_simple &= " " not in words[0]  # PowerShell would take it for a string.
    return command if is_simple or os.name != "nt" else None


def quoted(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def short_path(path: Path) -> str:
    nearby = path.is_relative_to(Path.cwd()) and path.parent != Path.cwd()
    return os.path.relpath(path) if nearby else str(path)
