"""Run the most promising search, again and again, until a claim stands or none is left."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from whyred.diagnosis.engine import baseline, later, not_reproduced, screening
from whyred.diagnosis.engine.case import ByChance, Case, ForksMislead, Unproved
from whyred.diagnosis.engine.cause import LAST_RESORT, LIKELY, Cause, Claim, Estimate, Search
from whyred.diagnosis.engine.logged import is_same_kind
from whyred.diagnosis.engine.processes import announce_processes
from whyred.diagnosis.engine.proof import confirm
from whyred.diagnosis.model import Verdict
from whyred.trials.model.trial import Outcome

FULL_DISK = re.compile("No space left on device|Disk quota exceeded|disk is full")


class Option(NamedTuple):
    """A search that could run now. The engine's own searches have no cause."""

    search: Search
    cause: str
    estimate: Estimate


def find_cause(case: Case, causes: Sequence[Cause]) -> None:
    """Leave the verdict in `case.lead`, which holds the best lead if this is cut short."""
    usable = [cause for cause in causes if cause.needs <= case.executor.runner.capabilities]
    while True:
        try:
            return _investigate(case, usable)
        except Unproved as reason:
            return case.suspect(case.lead.failure, (), str(reason))
        except ForksMislead:
            if not case.executor.step_down("forks and fresh processes disagreed"):
                return
            case.start_over()


def _investigate(case: Case, causes: Sequence[Cause]) -> None:
    try:
        with _noticing_chance(case):
            baseline.measure(case)
    except baseline.NeverEnded:
        # It may only be slow. That is settled if it ends quickly with other code or packages.
        _search(case, [cause for cause in causes if not cause.is_flaky], [])
        if not case.lead.confirmed:
            raise
    else:
        announce_processes(case, case.baseline)
        _search(case, causes, [baseline.fresh_check(case), screening.search(case, causes)])


def _search(case: Case, causes: Sequence[Cause], own: list[Search]) -> None:
    waiting = {search: cause.name for cause in causes for search in cause.searches(case)}
    waiting |= dict.fromkeys(own, "")
    yields_to = {cause.name: cause.yields_to for cause in causes}
    best: Claim | None = None
    floor = 0.0

    while options := _options(case, waiting):
        if best:  # Only a better answer is still of interest.
            rivals = yields_to.get(best.verdict.cause, ())
            options = [o for o in options if o.cause in rivals and o.estimate.likelihood >= floor]
        if not (options := _affordable(case, options)):
            break
        chosen = max(options, key=lambda option: _promise(case, option.estimate))
        del waiting[chosen.search]
        try:
            if claim := _take_turn(case, chosen, options):
                best, floor = claim, chosen.estimate.likelihood
        except Unproved:
            if not best:
                raise
        if not case.lead.failure:
            case.lead = not_reproduced.verdict(case)

    if not best:
        return _end_without_a_cause(case)
    case.announce()
    if best.explain:
        best.explain()
    is_flaky = any(cause.is_flaky for cause in causes if cause.name == best.verdict.cause)
    if is_flaky and case.log.passes and case.green_commit:
        from whyred.diagnosis.engine.versions import since  # Most diagnoses do without it.

        since.add_the_commit(case, best.red, case.green_commit)


def _options(case: Case, waiting: dict[Search, str]) -> list[Option]:
    estimates = ((search, cause, search.estimate()) for search, cause in waiting.items())
    return [Option(search, cause, estimate) for search, cause, estimate in estimates if estimate]


def _affordable(case: Case, options: list[Option]) -> list[Option]:
    """With little time left, keep the likely searches and the last resort."""
    if not case.allowance.is_short_of_time:
        return options
    kept = [o for o in options if o.estimate.likelihood >= LIKELY or o.estimate == LAST_RESORT]
    if kept != options and all(option.estimate == LAST_RESORT for option in kept):
        case.note("The budget left no time for some of the less likely causes.")
    return kept


def _promise(case: Case, estimate: Estimate) -> float:
    """Return the likelihood for each second of trials."""
    seconds = estimate.trials * case.allowance.cost(estimate.start) + estimate.more_seconds
    return estimate.likelihood / seconds


def _take_turn(case: Case, chosen: Option, options: list[Option]) -> Claim | None:
    all_waiting = sum(option.estimate.likelihood for option in options)
    comparisons = case.allowance.risk.passed
    with case.allowance.turn(chosen.estimate.likelihood, all_waiting), _noticing_chance(case):
        if not (claim := chosen.search.run()):
            return None
        verdict = claim.verdict
        names_a_difference = verdict.culprits or verdict.factors or verdict.change
        if names_a_difference and case.allowance.risk.passed == comparisons:
            raise AssertionError(f"{verdict.cause} names a difference, but compared no trials")
        confirm(case, claim)
        return claim
    return None


@contextmanager
def _noticing_chance(case: Case) -> Iterator[None]:
    """A test that fails by chance ends one search, and leaves the others something to explain."""
    try:
        yield
    except ByChance as chance:
        case.chance = case.chance or str(chance)
        case.saw_by_chance(case.lead.failure)
        case.suspect(case.lead.failure, (), case.chance)


def _end_without_a_cause(case: Case) -> None:
    if case.passes_alone:
        later.look(case)
    if case.forks_disagree and not case.is_unsteady:
        case.saw_by_chance(next(each.failure for each in case.baseline if each.failure))
    if case.is_unsteady:
        seen = case.chance or case.lead.proof
        raise Unproved(f"{seen} Nothing that we varied decides it. {case.log.summary}")


def checked_against_log(case: Case, verdict: Verdict, *, is_final: bool = True) -> Verdict:
    """Downgrade the verdict if its failure is not the one that the user asked about."""
    failure, logged = verdict.failure, case.logged
    if failure and verdict.cause == "broken" and FULL_DISK.search(failure.message):
        lead = "It fails here because a disk is full. Free some space, and ask again."
        return Verdict("inconclusive", failure, proof=lead)
    if not (verdict.confirmed and failure and logged):
        return verdict
    if is_same_kind(failure, logged):
        if is_final and not case.is_the_logged_failure(Outcome("failed", failure)):
            case.note("The failure's line or message is not quite the one in the log.")
        return verdict
    here, there = failure.exception or failure.symptom, logged.exception or logged.symptom
    lead = f"The log shows {there}, which never happened here. Here it fails with {here}"
    proof = f"{lead} ({verdict.cause}): {verdict.proof}"
    return replace(verdict, cause="inconclusive", confirmed=False, proof=proof)
