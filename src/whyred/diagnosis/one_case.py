"""Take one victim's case from its first trial to a diagnosis."""

import os
from collections.abc import Callable

from msgspec.structs import replace

from whyred.diagnosis.engine import not_reproduced
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.loop import checked_against_log, find_cause
from whyred.diagnosis.engine.processes import follow_processes, recall_processes
from whyred.diagnosis.fixes.verifier import PatchVerifier, name_the_state
from whyred.diagnosis.model import STOPS, Diagnosis, Stop, Verdict, why_stopped
from whyred.diagnosis.registry import BY_NAME, CAUSES
from whyred.performance.profile.single import TestProfiler
from whyred.reports.model import LoggedRun
from whyred.trials.resources.servers.drift import ServerChanged
from whyred.trials.runners.python.outcomes import DEADLOCK


def diagnose_case(
    case: Case, told: LoggedRun, *, fix: bool, on_step: Callable[[Diagnosis], None] = lambda _: None
) -> Diagnosis:
    """A stop ends it with the best lead. The caller adds the executor's notes and the costs."""
    executor = case.executor
    profiler: TestProfiler | None = None
    stopped: Stop | None = None

    def announce() -> None:
        verdict = checked_against_log(case, case.lead, is_final=False)
        if verdict.confirmed or verdict.processes:
            on_step(Diagnosis(told.victim, verdict, evidence=()))

    case.announce = announce
    try:
        find_cause(case, CAUSES)
        announce()
        follow_processes(case)
        if not case.lead.confirmed:  # Whoever asks again wants new trials.
            executor.forget_saved_trials()
        elif fix or not case.quick:
            case.lead = checked_against_log(case, case.lead)
            _find_state_and_patch(case, fix=fix)
        can_profile = "instruments" in executor.runner.capabilities
        if can_profile and not case.quick and _runs_out(case.lead):
            profiler = TestProfiler(executor, case.victim)
            if profiler.nests or case.lead.symptom != "hang":  # Else there is only the wait.
                profiler.run()
    except STOPS as stop:
        stopped = why_stopped(stop, executor.budget)
        if isinstance(stop, ServerChanged):
            case.saw_server_change(stop)
        not_reproduced.withdraw_if_it_failed(case)
        recall_processes(case)
    verdict = case.lead
    if verdict.fix and (root := os.path.relpath(executor.configuration.root)) != ".":
        case.note(f"The paths in the patch start at {root}.")
    if verdict.cause == "not-reproduced":
        verdict = replace(verdict, proof=not_reproduced.verdict(case).proof)
    not_reproduced.note_the_uncontrolled(case, verdict)
    return Diagnosis(
        test=told.victim,
        verdict=checked_against_log(case, verdict),
        evidence=case.log.rows,
        notes=(*told.notes, *case.notes),
        logged=told.failure,
        knows_order=told.exact,
        other_findings=tuple(case.findings),
        needs_reset=bool(executor.servers.refusals or executor.servers.reached),
        stopped=stopped,
        account=profiler.result if profiler else None,
        fixing=fix,
    )


def _runs_out(verdict: Verdict) -> bool:
    """Check whether it runs out of time or memory by itself, which a deadlock does not."""
    failure = verdict.failure
    if not failure or verdict.cause not in ("broken", "inconclusive") or verdict.culprits:
        return False
    has_hung_child = any(each.hung and not each.is_pytest for each in verdict.processes)
    is_stuck = failure.message == DEADLOCK or has_hung_child
    return failure.symptom in ("hang", "out-of-memory") and not is_stuck


def _find_state_and_patch(case: Case, *, fix: bool) -> None:
    if not case.lead.confirmed:
        return
    name_the_state(case)
    case.announce()
    if fix and case.lead.effects:
        PatchVerifier(case).find_patch()
    elif fix and (patch := BY_NAME[case.lead.cause].patch):
        patch(case)
    elif fix and case.lead.confirmed:
        case.note("There is no patch for this cause: the fix is a decision about your code.")
