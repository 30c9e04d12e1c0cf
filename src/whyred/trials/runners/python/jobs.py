"""Turn a trial into the plain values that `probe/job.py` carries out."""

import msgspec

from whyred.core.ids import Order, is_file
from whyred.trials.model.suite import Configuration, Setup
from whyred.trials.model.trial import Trial
from whyred.trials.processes.factory import Job
from whyred.trials.runners.python import commands, unittest_commands


def of_trial(trial: Trial, setup: Setup, configuration: Configuration, copy: Job | None) -> Job:
    """The runner adds what depends on its own state, such as the tests that are left to run."""
    arguments = commands.runner_arguments(
        trial, unittest_commands.for_the_suite(setup), configuration
    )
    if (
        copy and setup.runner == "pytest"
    ):  # Another version may lack the file that makes it the rootdir.
        arguments = [f"--rootdir={configuration.root}", *arguments]
    mode = "worker" if trial.conditions.in_worker else "plain" if trial.plain else "ordered"
    return {
        "mode": "overlap" if trial.conditions.overlap else mode,
        "arguments": arguments,
        "root": configuration.root,
        "runner": setup.runner,
        "program": configuration.program,
        "import_path": configuration.import_path,
        "after_itself": trial.conditions.after_itself,
        "footprint": trial.footprint,
        "conditions": msgspec.to_builtins(trial.conditions),
        "refuses_programs": trial.conditions.may_lose_a_setting,
        "reports_all": trial.reports_all,
        "record": trial.record,
        "switch": msgspec.to_builtins(trial.switch),
        "slices": msgspec.to_builtins(trial.slices),
        "body": msgspec.to_builtins(trial.body),
        "family": trial.family,
        "inspection": msgspec.to_builtins(trial.inspection),
        "copy": copy,
        "is_other_version": bool(copy or trial.conditions.needs_environment),
        "victim_is_a_file": is_file(trial.order[-1]),
    }


def of_listing(setup: Setup, files: Order | None, known: Configuration | None) -> Job:
    """List the suite or, in a copy of the checkout, those files if there are any."""
    root, arguments = setup.project.resolve(), [*unittest_commands.for_the_suite(setup)]
    if files is not None and setup.runner == "pytest":
        arguments = [f"--rootdir={root}", *arguments, *(str(root / file) for file in files)]
    elif files and known:
        arguments = [*map(known.spelled, files), *known.options]
    return {
        "mode": "list",
        "arguments": arguments,
        "root": str(root),
        "runner": setup.runner,
        "program": unittest_commands.program(setup),
        "import_path": known.import_path if known and files else (),
        "shuffle": msgspec.structs.asdict(setup.shuffle),
        "definitions": setup.definitions,
    }
