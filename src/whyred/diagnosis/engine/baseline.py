"""Run the victim alone, and check that our own way of running it does not decide its outcome."""

from itertools import repeat

from whyred.diagnosis.engine import not_reproduced
from whyred.diagnosis.engine.case import (
    ALONE,
    ALONE_FRESH,
    NO_LEAD,
    ByChance,
    Case,
    ForksMislead,
    Unproved,
)
from whyred.diagnosis.engine.cause import LIKELY, Estimate, Search
from whyred.diagnosis.engine.clues import may_vary_by_itself
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.engine.processes import announce_processes
from whyred.diagnosis.engine.proof import plain_trial
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import OVERDUE, Failure, Trial

FIRST_RECHECKS, RECHECKS, UNMOUNTED_RUNS = 5, 10, 3
SLOW = 0.1  # Seconds. For a slower test, --quick leaves it to the proof to notice chance.


class NeverEnded(Unproved):
    """The victim has always run into our own time limit."""


def measure(case: Case) -> None:
    """Fill `case.baseline`. Raises ByChance, or Unproved if there is nothing to explain."""
    executor = case.executor
    pending = executor.submit(Trial((case.victim,)))
    case.begin_footprint()
    executor.progress(ALONE)
    case.baseline.append(first := case.wait(ALONE, pending))
    if not (first.passed or first.failure):
        if case.alone.status in ("passed", "failed") and executor.forks_after_collection:
            raise ForksMislead
        reason = f": {first.reason}" if first.reason else " here, so there is nothing to compare"
        raise Unproved(f"It {first.ending.replace('skipped', 'is skipped or xfailed')}{reason}.")
    if first.passed and not (case.before or case.lead.failure):  # That was its whole order.
        case.lead = not_reproduced.verdict(case)
    _check_steadiness(case)
    if not (failure := first.failure):
        return
    case.failure = failure
    case.suspect(failure, (), "It fails alone; we do not yet know whether it always does.")
    if failure.symptom == "hang" and failure.message.startswith(OVERDUE) and not case.alone.passed:
        raise NeverEnded(
            f"Alone, it had {failure.message}, and we never saw it end. It may hang, or just be "
            "slow: raise --budget, or give pytest-timeout's limit after --."
        )
    if fails_like(failure)(case.alone) and executor.runner.can_unmount and _passes_unmounted(case):
        executor.stop_mounting()
        case.lead = NO_LEAD
        case.start_over()
        measure(case)


def fresh_check(case: Case) -> Search:
    """Compare the first fork with a plain `pytest VICTIM`. The first search need not await it."""

    def run() -> None:
        if case.passes_alone and (failure := case.alone.failure):
            case.suspect(
                failure, (), "It failed alone in a fresh process, but not in other trials."
            )
            case.is_unsteady = True
            case.failure = failure if case.is_the_logged_failure(case.alone) else None
        elif case.failure and case.fails_alone and case.alone.passed:
            explain_disagreement(case, case.failure)

    return Search(lambda: None if case.chance else Estimate(LIKELY), run)


def explain_disagreement(case: Case, failure: Failure) -> None:
    """Raise ByChance or ForksMislead, for a victim that has both passed and failed alone."""
    trials = case.allowance.in_time(repeat(Trial((case.victim,)), RECHECKS), 3)
    outcomes = [outcome for _, outcome in case.run_all(ALONE, trials)]
    case.baseline += outcomes
    if not all(hits := list(map(fails_like(failure), outcomes))):
        raise ByChance(
            f"It failed {sum(hits) + 1} of {len(hits) + 1} times with no test before it."
        )
    if case.run(ALONE_FRESH, Trial.afresh((case.victim,))).passed:
        raise ForksMislead
    raise ByChance("It fails alone, but passed once in a plain run.")


def _check_steadiness(case: Case) -> None:
    """A test that fails by chance would mislead the search among other tests."""
    if may_vary_by_itself(case.footprint):
        is_hurried = case.quick and case.allowance.seconds_alone > SLOW
        trials = case.allowance.in_time(repeat(case.solo, 1 if is_hurried else FIRST_RECHECKS))
        outcomes = []
        for _, outcome in case.run_all(ALONE, trials):
            outcomes.append(outcome)
            if case.baseline[0].failure:  # So it does not fail only because we follow it.
                announce_processes(case, [outcome])
        if case.solo.family and all(o.status != case.baseline[0].status for o in outcomes):
            case.may_follow = False  # It may depend on the variables that its children then get.
            case.log.discard(ALONE, outcomes)
            return _check_steadiness(case)
        case.baseline += outcomes
    failures = [o.failure for o in case.baseline if case.is_the_logged_failure(o)]
    if failures and case.forks_disagree:
        case.saw_by_chance(failures[0])
        runs = len(case.baseline)
        raise ByChance(f"It failed {len(failures)} of {runs} times with no test before it.")


def _passes_unmounted(case: Case) -> bool:
    """An overlay differs from the real files: for one, a file cannot be renamed out of it."""
    executor = case.executor
    trial = plain_trial(executor, Trial((case.victim,), Conditions(hash_seed=executor.hash_seed)))
    with executor.unmounted():
        for _ in range(UNMOUNTED_RUNS):  # One pass may be luck.
            if not (outcome := case.run("alone, on the real files", trial)).passed:
                return False
    case.alone = outcome
    return True
