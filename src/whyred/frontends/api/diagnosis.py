"""Diagnose a failure, replay it, hunt for flaky tests, and describe the test environment.

Setting `cancel` from another thread ends a search as Ctrl-C does, with what it has found so far.
"""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any, Unpack

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.diagnosis import workflow
from whyred.diagnosis.hunt.model import Hunt
from whyred.diagnosis.model import Diagnosis, Sources
from whyred.diagnosis.render.report import as_document
from whyred.diagnosis.replay import replay as replay_file
from whyred.diagnosis.whole_log.model import LogDiagnosis
from whyred.frontends.api import SILENT, Observer, ignore
from whyred.frontends.api.options import (
    TrialOptions,
    make_setup,
    project_settings,
    setup_for_any_runner,
)
from whyred.frontends.api.sources import find_sources, with_downloads
from whyred.trials.model.trial import Outcome


def diagnose(
    test: str | None = None,
    source: str | None = None,
    *,
    command: str | None = None,
    good: str | None = None,
    quick: bool = False,
    fix: bool = False,
    apply: bool = False,
    db: str | None = None,
    observer: Observer = SILENT,
    on_cause: Callable[[Diagnosis], None] = ignore,
    on_step: Callable[[Diagnosis], None] = ignore,
    on_result: Callable[[Diagnosis | LogDiagnosis], None] = ignore,
    cancel: Event | None = None,
    **options: Unpack[TrialOptions],
) -> Diagnosis | LogDiagnosis:
    """Find why a test fails, and store each diagnosis that is confirmed.

    With no test, and several failures in `source`, the result is a `LogDiagnosis`, and `on_cause`
    gets each cause as soon as it is proved. Otherwise `on_step` gets the diagnosis as it grows.
    `on_result` gets the result before it is stored, and even if its patch cannot be applied.
    A `command` is diagnosed in place of a test, and is not stored, as the history is of tests.
    """
    sources, fix = find_sources(source, good, db), fix or apply
    if command is not None:
        _check_command(command, test, sources, options)
    setup = setup_for_any_runner(options, command)
    result: Diagnosis | LogDiagnosis
    with with_downloads(sources, source, db, observer) as sources, observer.progress() as progress:
        if command:
            from whyred.diagnosis.command import diagnose_command

            result = diagnose_command(setup, sources, progress, quick=quick, fix=fix, cancel=cancel)
        else:
            result = workflow.diagnose(
                setup,
                test,
                sources,
                progress,
                quick=quick,
                fix=fix,
                announce=on_cause,
                on_step=on_step,
                cancel=cancel,
            )
    result = replace(result, notes=(*sources.notes, *result.notes))
    with ExitStack() as steps:  # They run last to first, each even if another has failed.
        if not command:
            steps.callback(lambda: save_diagnoses(db, _documents(result), observer))
        steps.callback(lambda: on_result(result))
        result = workflow.with_fix_applied(result) if apply else result
    return result


def _check_command(command: str, test: str | None, sources: Sources, options: TrialOptions) -> None:
    if not command.strip():
        raise UsageError("--command is empty", "pass the shell command that runs the failing test")
    if test or options.get("pytest_args"):
        hint = 'put the whole command in quotes, as in --command "npm test -- cart"'
        raise UsageError("--command takes no TEST and no arguments after --", hint)
    if sources.red_file or sources.green_file:
        hint = "leave the file out; --good can name a commit"
        raise UsageError("--command cannot use a log or a lock file", hint)


def _documents(result: Diagnosis | LogDiagnosis) -> list[dict[str, Any]]:
    return list(map(as_document, [result] if isinstance(result, Diagnosis) else result.diagnoses))


def replay(
    file: str,
    *,
    observer: Observer = SILENT,
    cancel: Event | None = None,
    **options: Unpack[TrialOptions],
) -> tuple[str, Outcome]:
    """Run a replay, given as a file or as JSON, and return its victim and the outcome."""
    with observer.progress() as progress:
        return replay_file(make_setup(options), file, progress, cancel)


def hunt(
    *,
    changed: str | None = None,
    baseline: Path | None = None,
    update_baseline: bool = False,
    seed: int = 0,
    fix: bool = False,
    apply: bool = False,
    db: str | None = None,
    observer: Observer = SILENT,
    on_finding: Callable[[Diagnosis], None] = ignore,
    on_result: Callable[[Hunt], None] = ignore,
    cancel: Event | None = None,
    **options: Unpack[TrialOptions],
) -> Hunt:
    """Search the suite for flaky tests, and store the findings. `on_result` is as in `diagnose`."""
    from whyred.ci.ingest.diagnoses import findings_of
    from whyred.diagnosis.hunt import render, workflow

    setup = setup_for_any_runner(options | {"outputs": [baseline, *options.get("outputs", ())]})
    request = workflow.Request(seed, fix or apply, changed, baseline, update_baseline)
    with observer.progress() as progress:
        result = workflow.hunt(setup, request, progress, on_finding, cancel)
    with ExitStack() as steps:
        steps.callback(
            lambda: save_diagnoses(db, findings_of(render.as_document(result)), observer)
        )
        steps.callback(lambda: on_result(result))
        result = workflow.with_fix_applied(result) if apply else result
    return result


def save_diagnoses(db: str | None, documents: list[dict[str, Any]], observer: Observer) -> None:
    """Add diagnoses to the history. If it cannot be reached, only warn."""
    from whyred.ci.ingest.diagnoses import store_diagnoses

    project, settings = project_settings(db)
    try:
        store_diagnoses(project, settings.db, documents)
    except (UsageError, OSError) as error:
        observer.warn(UsageError(f"the diagnosis was not kept: {error}"))


def environment(python: str | None = None) -> dict[str, Any]:
    """Describe the machine and the Python that runs the tests, without secrets."""
    from whyred.core.settings import usable_cores
    from whyred.trials.environment import describe

    return describe(make_setup({"python": python}).python, usable_cores())
