"""From a file with several failures to a diagnosis of each cause."""

from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.file_victims import file_victims
from whyred.diagnosis.model import STOPS, Diagnosis, Sources, Stop, why_stopped
from whyred.diagnosis.one_case import diagnose_case
from whyred.diagnosis.preparation import differences, executor_for
from whyred.diagnosis.spelling import as_the_runner_spells, spelling
from whyred.diagnosis.whole_log.diagnoser import LogDiagnoser
from whyred.diagnosis.whole_log.model import LogDiagnosis
from whyred.diagnosis.whole_log.patching import CombinedPatch
from whyred.reports import Report, recall
from whyred.reports.logged_failures import LoggedFailures
from whyred.reports.logged_run import failing_tests
from whyred.reports.model import LoggedRun
from whyred.trials.executor import Progress, TrialExecutor
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial

REASONS = {
    "budget": "the budget ran out",
    "interrupt": "we were interrupted",
    "server": "a server's contents changed",
}


def diagnose_log(
    setup: Setup,
    report: Report,
    sources: Sources,
    progress: Progress,
    announce: Callable[[Diagnosis], None],
    *,
    quick: bool = False,
    fix: bool = False,
    only: Collection[str] | None = None,
    cancel: Event | None = None,
) -> LogDiagnosis:
    """Diagnose the report's failures, or `only` those. `announce` gets each cause once proved."""
    executor = executor_for(setup, report, None, progress, cancel)
    unstable = cache(executor.unstable_ids)
    patch = CombinedPatch(executor)
    files: dict[str, LoggedRun] = {}  # That the run could not collect
    diagnoser: LogDiagnoser | None = None
    stopped: Stop | None = None

    def diagnose(test: str) -> Diagnosis:
        told = files.get(test) or recall(report, executor.suite.tests, test, unstable=unstable)
        alone = executor.submit(plain_trial(executor, Trial((test,))))
        try:
            name = "the given order"
            case = Case(executor, told, alone, order_name=name, quick=quick, sources=sources)
            found = diagnose_case(case, told, fix=fix)
        finally:
            alone.cancel()
        local = executor.configuration.toolchain
        return replace(found, differences=tuple(differences(report.toolchain, local)))

    with executor:
        try:
            executor.warm_up()
            executor.collect(whole=False)
            files |= {each.victim: each for each in file_victims(executor, None, report, sources)}
            logged = LoggedFailures(report, executor.suite.tests, unstable, only)
            logged.add_files(files.values(), Path(executor.configuration.root))
            _require_some(logged, executor)
            diagnoser = LogDiagnoser(executor, logged, diagnose, spelling(announce, executor))
            diagnoser.run()
            if fix and not diagnoser.stopped:
                patch.combine(diagnoser.diagnoses)
        except STOPS as stop:
            stopped = why_stopped(stop, executor.budget)
            if stopped == "server":
                executor.notes.append(str(stop))
    diagnoses = diagnoser.diagnoses if diagnoser else []
    stopped = stopped or (diagnoser.stopped if diagnoser else None)
    stopped = stopped or next((each.stopped for each in diagnoses if each.stopped), None)
    waiting = diagnoser.waiting if diagnoser else failing_tests(report, only)
    undiagnosed = dict.fromkeys(waiting, REASONS[stopped or "budget"])
    result = LogDiagnosis(
        tuple(diagnoses),
        undiagnosed | (diagnoser.refused | diagnoser.logged.unmatched if diagnoser else {}),
        patch.fix,
        tuple(each.test for each in patch.fixed),
        (*patch.notes, *executor.notes),
        stopped,
        executor.trials,
        executor.saved_trials,
        executor.budget.spent,
    )
    return as_the_runner_spells(result, executor)


def _require_some(logged: LoggedFailures, executor: TrialExecutor) -> None:
    if logged.report.format == "cache" and not (logged.found or logged.unmatched):
        raise UsageError("the tests that failed last are gone, or not selected", "run pytest again")
    if logged.found or not logged.unmatched:
        return
    executor.require_collected(logged.unmatched)
    test, reason = next(iter(logged.unmatched.items()))
    raise UsageError(
        f"none of the failures in {logged.report.name} can be run. The first is {test}: {reason}",
        "check out the commit that failed, and run whyred in that project",
    )
