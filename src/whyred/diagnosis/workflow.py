"""From the user's request to a diagnosis."""

import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.secrets.arguments import restored
from whyred.core.settings import own_folder
from whyred.diagnosis.causes import not_reproduced
from whyred.diagnosis.engine.case import Inquiry
from whyred.diagnosis.engine.processes import follow_processes, recall_processes
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.engine.reasoning import checked_against_log, reach_verdict
from whyred.diagnosis.fixes.verifier import Mender, name_the_state
from whyred.diagnosis.model import STOPS, Diagnosis, Difference, Stop, Verdict, why_stopped
from whyred.diagnosis.scope import logged_files
from whyred.performance.profile.test import Accountant
from whyred.reports import Report, guess_victim, read_report, recall
from whyred.reports.model import Recollection, Toolchain
from whyred.reports.recordings import LAST_RUN
from whyred.trials.executor import Lab, Pending, Progress
from whyred.trials.finding import find_test, from_rootdir
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial
from whyred.trials.resources.servers.drift import ServerChanged
from whyred.trials.runners.pytest.outcomes import DEADLOCK


def diagnose(
    setup: Setup,
    test: str | None,
    source: Path | None,
    progress: Progress,
    *,
    quick: bool,
    fix: bool,
) -> Diagnosis:
    """`source` is a file from the failing run. Ctrl-C and the budget end it with the best lead."""
    report = read_report(source) if source else None
    if not (test or source):
        report, test = _last_run(setup)
    setup = _as_it_ran(setup, report) if report else setup
    files = logged_files(report, setup.arguments, test) if report else ()
    lab = Lab(replace(setup, arguments=(*files, *setup.arguments)), progress)
    if files:
        lab.notes.append(
            "Only the files that the log ran were collected, and used to check a patch."
        )
    inquiry, told = None, None
    accountant: Accountant | None = None
    stopped: Stop | None = None
    verdict = Verdict("inconclusive", proof="The suite had not been collected yet.")
    with lab:
        try:
            told, alone = _open_case(lab, test, report)
            name = "the given order" if report else "the default order"
            inquiry = Inquiry(lab, told, alone, order_name=name, quick=quick)
            inquiry.lead = reach_verdict(inquiry)
            follow_processes(inquiry)
            verdict = inquiry.lead
            if not verdict.confirmed:  # Whoever asks again wants new trials.
                lab.forget_saved_trials()
            elif fix or not quick:
                inquiry.lead = verdict = checked_against_log(inquiry, verdict)
                _go_deeper(inquiry, fix=fix)
                verdict = inquiry.lead
            if not quick and _runs_out(verdict):
                accountant = Accountant(lab, inquiry.victim)
                if accountant.nests or verdict.symptom != "hang":  # Else there is only the wait.
                    accountant.run()
        except STOPS as stop:
            stopped = why_stopped(stop)
            if inquiry:
                if isinstance(stop, ServerChanged):
                    inquiry.saw_server_change(stop)
                not_reproduced.withdraw_if_it_failed(inquiry)
                recall_processes(inquiry)
                verdict = inquiry.lead
    if inquiry:
        if verdict.cause == "not-reproduced":
            verdict = replace(verdict, proof=not_reproduced.explain(inquiry).proof)
        not_reproduced.note_the_uncontrolled(inquiry, verdict)
    local = lab.configuration.toolchain if inquiry else Toolchain()
    return Diagnosis(
        test=told.victim if told else test or (report and guess_victim(report)) or "",
        verdict=checked_against_log(inquiry, verdict) if inquiry else verdict,
        evidence=inquiry.evidence if inquiry else (),
        differences=tuple(_differences(report.toolchain, local)) if report else (),
        notes=(*(told.notes if told else ()), *(inquiry.notes if inquiry else ()), *lab.notes),
        logged=told.failure if told else None,
        knows_order=bool(told and told.exact),
        other_findings=tuple(inquiry.findings) if inquiry else (),
        needs_reset=bool(lab.servers.refusals or lab.servers.reached),
        stopped=stopped,
        account=accountant.result if accountant else None,
        fixing=fix,
        trials=lab.trials,
        saved_trials=lab.saved_trials,
        seconds=time.monotonic() - lab.began,
    )


def with_fix_applied(diagnosis: Diagnosis) -> Diagnosis:
    """Only a verified fix is written."""
    from whyred.core.code.patching import apply_fix

    if not ((fix := diagnosis.verdict.fix) and fix.verified):
        return diagnosis
    return replace(diagnosis, verdict=replace(diagnosis.verdict, fix=apply_fix(fix)))


def _last_run(setup: Setup) -> tuple[Report, str]:
    """And its first failure, of those that failed it if there are any."""
    path = own_folder(setup.project, make=False) / LAST_RUN
    hint = "name the test, or pass --from with the log of the failing run"
    if not path.exists():
        raise UsageError("which test?", hint)
    report = replace(read_report(path), name="the last run")
    failures = [attempt for session in report.sessions for attempt in session.failures]
    if not failures:
        raise UsageError("the last `whyred run` has no test that ran and failed", hint)
    return report, min(failures, key=lambda attempt: attempt.outcome != "failed").test


def _as_it_ran(setup: Setup, report: Report) -> Setup:
    session = report.main
    return replace(
        setup,
        shuffle=session.shuffle,
        hash_seed=session.hash_seed,
        arguments=restored(session.arguments, setup.arguments, report.name),
        memory_limit=setup.memory_limit or session.memory_limit,
    )


def _runs_out(verdict: Verdict) -> bool:
    """Of time or of memory, by itself. A deadlock or a hung child is no matter of cost."""
    failure = verdict.failure
    if not failure or verdict.cause not in ("broken", "inconclusive") or verdict.culprits:
        return False
    has_hung_child = any(each.hung and not each.is_pytest for each in verdict.processes)
    is_stuck = failure.message == DEADLOCK or has_hung_child
    return failure.symptom in ("hang", "out-of-memory") and not is_stuck


def _go_deeper(inquiry: Inquiry, *, fix: bool) -> None:
    if not inquiry.lead.confirmed:
        return
    name_the_state(inquiry)
    if fix and inquiry.lead.effects:
        Mender(inquiry).mend()
    elif fix and inquiry.lead.confirmed:
        inquiry.note("There is no patch for this cause: the fix is a decision about your code.")


def _open_case(lab: Lab, test: str | None, report: Report | None) -> tuple[Recollection, Pending]:
    """Collect the suite, while a plain `pytest VICTIM` already runs."""
    guess = test or (report and guess_victim(report))
    early: dict[str, Pending] = {}

    def run_alone(victim: str) -> Pending:
        if victim not in early:
            early[victim] = lab.submit(plain_trial(lab, Trial((victim,))))
        return early[victim]

    def on_configured() -> None:
        if guess and "::" in guess and not early:
            run_alone(from_rootdir(guess, lab))
            lab.warm_up()

    lab.warm_up()
    suite = lab.collect(on_configured, whole=False)
    while early and suite.options is not None:  # It began with a plugin that retries.
        early.popitem()[1].cancel()
    victim = find_test(test, lab) if test else None
    if report:
        lab.require_collected([guess] if guess and not test else [])
        told = recall(report, suite.tests, victim, unstable=lab.unstable_ids)
    else:
        assert victim
        told = Recollection(victim, suite.tests[: suite.tests.index(victim)], exact=False)
    return told, run_alone(told.victim)


def _differences(logged: Toolchain, local: Toolchain) -> Iterator[Difference]:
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
