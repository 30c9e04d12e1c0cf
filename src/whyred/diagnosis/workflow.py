"""From the user's request to a diagnosis."""

from collections.abc import Callable
from threading import Event

from msgspec.structs import replace

from whyred.core.code.fix import Fix
from whyred.core.ids import is_file
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.last_run import last_run
from whyred.diagnosis.model import STOPS, Diagnosis, Sources, Verdict, why_stopped
from whyred.diagnosis.one_case import diagnose_case
from whyred.diagnosis.preparation import differences, executor_for
from whyred.diagnosis.spelling import as_the_runner_spells, spelling
from whyred.diagnosis.whole_log.model import LogDiagnosis
from whyred.reports import Report, guess_victim, read_report, recall
from whyred.reports.logged_run import failing_tests
from whyred.reports.model import LoggedRun
from whyred.trials.executor import Pending, Progress, TrialExecutor
from whyred.trials.finding import find_test, from_rootdir, with_path
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial


def diagnose(
    setup: Setup,
    test: str | None,
    sources: Sources,
    progress: Progress,
    *,
    quick: bool,
    fix: bool,
    announce: Callable[[Diagnosis], None] = lambda _: None,
    on_step: Callable[[Diagnosis], None] = lambda _: None,
    cancel: Event | None = None,
) -> Diagnosis | LogDiagnosis:
    """Diagnose a test, or what fails in the red file. A stop ends it with the best lead.

    If that is several tests, `announce` gets each cause once it is proved. Otherwise `on_step` gets
    the diagnosis so far once its cause is confirmed, and whenever a step has added to it. Of a slow
    test, it also gets an earlier one that only says how the test's processes end.
    """
    report = read_report(sources.red_file) if sources.red_file else None
    report = report or (None if test else last_run(setup))
    if report and not test and len(failing_tests(report)) > 1:
        from whyred.diagnosis.whole_log.workflow import diagnose_log

        return diagnose_log(
            setup, report, sources, progress, announce, quick=quick, fix=fix, cancel=cancel
        )
    with executor_for(setup, report, test, progress, cancel) as executor:
        try:
            told, alone = _open_case(executor, test, report, sources)
            name = "the given order" if report else "the default order"
            case = Case(executor, told, alone, order_name=name, quick=quick, sources=sources)
            found = diagnose_case(case, told, fix=fix, on_step=spelling(on_step, executor))
            if report:
                local = executor.configuration.toolchain
                found = replace(found, differences=tuple(differences(report.toolchain, local)))
        except STOPS as stop:
            found = Diagnosis(
                test or (report and guess_victim(report)) or "",
                Verdict("inconclusive", proof="The suite had not been collected yet."),
                evidence=(),
                stopped=why_stopped(stop, executor.budget),
                fixing=fix,
            )
    found = replace(
        found,
        notes=(*found.notes, *executor.notes),
        trials=executor.trials,
        saved_trials=executor.saved_trials,
        seconds=executor.budget.spent,
    )
    return as_the_runner_spells(found, executor)


def with_fix_applied(result: Diagnosis | LogDiagnosis) -> Diagnosis | LogDiagnosis:
    """Only a verified fix is written."""
    from whyred.core.code.patching import apply_fix

    if isinstance(result, Diagnosis):
        fix = result.verdict.fix
        return _with_fix(result, apply_fix(fix)) if fix and fix.verified else result
    if not result.fix:
        return result
    diagnoses = tuple(
        _with_fix(each, replace(each.verdict.fix, applied=True))
        if each.verdict.fix and each.test in result.fixed
        else each
        for each in result.diagnoses
    )
    return replace(result, fix=apply_fix(result.fix), diagnoses=diagnoses)


def _with_fix(diagnosis: Diagnosis, fix: Fix) -> Diagnosis:
    return replace(diagnosis, verdict=replace(diagnosis.verdict, fix=fix))


def _open_case(
    executor: TrialExecutor, test: str | None, report: Report | None, sources: Sources
) -> tuple[LoggedRun, Pending]:
    """Collect the suite, while a plain `pytest VICTIM` already runs."""
    guess = test or (report and guess_victim(report))
    early: dict[str, Pending] = {}

    def run_alone(victim: str) -> Pending:
        if victim not in early:
            early[victim] = executor.submit(plain_trial(executor, Trial((victim,))))
        return early[victim]

    def on_configured() -> None:
        if guess and not early and "::" in (victim := from_rootdir(guess, executor)):
            run_alone(victim)
            executor.warm_up()

    executor.warm_up()
    suite = executor.collect(on_configured, whole=False)
    # It may have begun with a plugin that retries, or without the folders that it imports from.
    while early and (suite.options is not None or suite.import_path):
        early.popitem()[1].cancel()
    test = test and with_path(test, executor)
    if suite.uncollected or is_file(test or "::") or (report and report.main.uncollected):
        from whyred.diagnosis.file_victims import file_victims

        for told in file_victims(executor, test, report, sources)[:1]:
            return told, run_alone(told.victim)
    victim = find_test(test, executor) if test else None
    if report:
        executor.require_collected([with_path(guess, executor)] if guess and not test else [])
        told = recall(report, suite.tests, victim, unstable=executor.unstable_ids)
    else:
        assert victim
        told = LoggedRun(victim, suite.tests[: suite.tests.index(victim)], exact=False)
    return told, run_alone(told.victim)
