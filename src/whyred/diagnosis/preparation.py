"""Set up trials as the logged run was set up, and say what still differs."""

import os
from collections.abc import Iterator
from threading import Event

from msgspec.structs import replace

from whyred.core.secrets.arguments import restored
from whyred.diagnosis.model import Difference
from whyred.diagnosis.scope import logged_files, subproject
from whyred.reports import Report
from whyred.reports.model import Toolchain
from whyred.trials.budget import Budget
from whyred.trials.choosing import choose_runner
from whyred.trials.executor import Progress, TrialExecutor
from whyred.trials.model.suite import Setup


def executor_for(
    setup: Setup, report: Report | None, test: str | None, progress: Progress, cancel: Event | None
) -> TrialExecutor:
    setup = _as_it_ran(setup, report) if report else setup
    setup = with_runner(setup, test, report)
    paths, note = _scope(setup, report, test)
    setup = replace(setup, arguments=(*paths, *setup.arguments))
    executor = TrialExecutor(setup, progress, Budget(setup.budget, cancel))
    executor.notes += [note] if note else []
    return executor


def _scope(setup: Setup, report: Report | None, test: str | None) -> tuple[tuple[str, ...], str]:
    """Return the paths to collect, if not the usual ones, and a note for the user."""
    if report and (files := logged_files(report, setup.arguments, test)):
        return files, "Only the files that the log ran were collected, and used to check a patch."
    is_open = setup.runner == "pytest" and not (report and report.format == "run")
    if not (is_open and (found := subproject(report, setup.arguments, test))):
        return (), ""
    folder, is_used = found
    if is_used:
        note = f"Only {folder} was collected, with its own pytest settings."
        return (os.path.join(".", folder),), note
    return (), (
        f"The pytest settings in {folder} were not used. If you ran pytest on that folder, end the "
        f"command with -- {folder}"
    )


def with_runner(setup: Setup, test: str | None = None, report: Report | None = None) -> Setup:
    return (
        setup
        if setup.is_runner_named
        else replace(setup, runner=choose_runner(setup, test, report))
    )


def differences(logged: Toolchain, local: Toolchain) -> Iterator[Difference]:
    pairs = {
        "Python": (logged.python, local.python),
        "pytest": (logged.pytest, local.pytest),
        "platform": (logged.platform, local.platform),
    }
    if logged.plugins is not None and local.plugins is not None:
        for name in sorted(logged.plugins | local.plugins):
            versions = (plugins.get(name, "absent") for plugins in (logged.plugins, local.plugins))
            pairs[f"plugin {name}"] = (next(versions), next(versions))
    for name, (theirs, ours) in pairs.items():
        if theirs and ours and theirs != ours:
            yield Difference(name, theirs, ours)


def _as_it_ran(setup: Setup, report: Report) -> Setup:
    session = report.main
    return replace(
        setup,
        shuffle=session.shuffle,
        hash_seed=session.hash_seed,
        arguments=restored(session.arguments, setup.arguments, report.name),
        memory_limit=setup.memory_limit or session.memory_limit,
    )
