"""Decide, from one experiment's outcome, which cause to try next."""

import re
from collections import Counter
from itertools import repeat

from msgspec.structs import replace

from whyred.diagnosis.causes import (
    brittle,
    broken,
    import_time,
    not_reproduced,
    polluted,
    second_run,
)
from whyred.diagnosis.causes.collision import search as collision
from whyred.diagnosis.engine import later, orders
from whyred.diagnosis.engine.case import (
    ALONE,
    ByChance,
    Case,
    ForksMislead,
    Unproved,
    is_same_kind,
)
from whyred.diagnosis.engine.clues import may_vary_by_itself
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like, passes
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.engine.variations import Variations
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import OVERDUE, Failure, Outcome, Trial

FIRST_RECHECKS, RECHECKS, UNMOUNTED_RUNS = 5, 10, 3
FULL_DISK = re.compile("No space left on device|Disk quota exceeded|disk is full")
MISLED = "forks and fresh processes disagreed"


def reach_verdict(case: Case) -> Verdict:
    """If this is cut short, `case.lead` holds the best that we have."""
    while True:
        try:
            return _explain(case)
        except Unproved as reason:
            lead = case.lead
            return (
                lead if lead.confirmed else Verdict("inconclusive", lead.failure, proof=str(reason))
            )
        except ForksMislead:
            if not case.executor.step_down(MISLED):
                return case.lead
            case.is_unsteady = False
            case.baseline.clear()
            case.harmless.clear()


def checked_against_log(case: Case, verdict: Verdict) -> Verdict:
    """A true account of another failure is no answer to the one that the user asked about."""
    failure, logged = verdict.failure, case.logged
    if failure and verdict.cause == "broken" and FULL_DISK.search(failure.message):
        lead = "It fails here because a disk is full. Free some space, and ask again."
        return Verdict("inconclusive", failure, proof=lead)
    if not (verdict.confirmed and failure and logged):
        return verdict
    if is_same_kind(failure, logged):
        if not case.is_the_logged_failure(Outcome("failed", failure)):
            case.note("The failure's line or message is not quite the one in the log.")
        return verdict
    here, there = failure.exception or failure.symptom, logged.exception or logged.symptom
    lead = f"The log shows {there}, which never happened here. Here it fails with {here}"
    return replace(
        verdict, cause="inconclusive", proof=f"{lead} ({verdict.cause}): {verdict.proof}"
    )


def _explain(case: Case) -> Verdict:
    pending = case.executor.submit(Trial((case.victim,)))
    case.begin_footprint()
    case.executor.progress(ALONE)
    among = case.count(ALONE, pending.outcome())
    case.baseline.append(among)
    if not (among.passed or among.failure):
        if case.alone.status in ("passed", "failed") and case.executor.forks_after_collection:
            raise ForksMislead
        reason = f": {among.reason}" if among.reason else " here, so there is nothing to compare"
        raise Unproved(f"It {among.ending.replace('skipped', 'is skipped or xfailed')}{reason}.")
    variations = Variations(case)
    try:
        _check_steadiness(case)
        if verdict := variations.hinted(among.failure):
            return verdict
        if among.failure:
            return _fails_alone(case, variations, among, among.failure)
        return _passes_alone(case, variations)
    except ByChance as chance:
        failure = case.lead.failure
        case.saw_by_chance(failure)
        case.suspect(failure, (), str(chance))
        if verdict := variations.all(failure):
            return verdict
        raise Unproved(f"{chance} Nothing that we varied decides it. {case.varied}") from None


def _check_steadiness(case: Case) -> None:
    """A test that fails by chance would send the search among other tests astray."""
    if may_vary_by_itself(case.footprint):
        trials = case.for_a_share(0.1, repeat(case.solo, FIRST_RECHECKS))
        outcomes = [outcome for _, outcome in case.race(ALONE, trials)]
        if case.solo.family and all(o.status != case.baseline[0].status for o in outcomes):
            case.may_follow = False  # It may mind the variables that its children then get.
            case.endings[ALONE] -= Counter(outcome.ending for outcome in outcomes)
            return _check_steadiness(case)
        case.baseline += outcomes
    failures = [o.failure for o in case.baseline if case.is_the_logged_failure(o)]
    if failures and case.forks_disagree:
        case.saw_by_chance(failures[0])
        runs = len(case.baseline)
        raise ByChance(f"It failed {len(failures)} of {runs} times with no test before it.")


def _passes_alone(case: Case, variations: Variations) -> Verdict:
    search = OrderSearch(case, case.is_the_logged_failure)
    ruled_out = set(case.later)
    search.pool = tuple(test for test in search.pool if test not in ruled_out)
    before, name = case.before, case.order_name
    if verdict := _blame(search, orders.within(search, before, name), before) or _stray(search):
        return verdict
    if failure := case.alone.failure:
        lead = "It failed alone in a fresh process, but not in other trials."
        case.suspect(failure, (), lead)
        if verdict := import_time.explain_reliance(case, failure):
            return verdict
        case.is_unsteady = True
        if case.is_the_logged_failure(case.alone) and (verdict := variations.all(failure)):
            return verdict

    _keep_count(case)
    fresh = case.run(f"{name}, in a fresh process", Trial.afresh((*before, case.victim)))
    if fresh.failure:
        case.suspect(fresh.failure, before, f"It failed once in {name}, and not again.")
        if verdict := _blame(search, orders.again(search, before, name), before):
            return verdict
        raise ForksMislead
    return collision.explain(case) or _passes_in_order(search, variations)


def _passes_in_order(search: OrderSearch, variations: Variations) -> Verdict:
    """With no failure in hand, provoke one: by the cheap and likely ways first."""
    case = search.case
    before, name = case.before, case.order_name
    if twice := second_run.explain(case):
        case.lead = twice  # It stands unless another test does the same.
    # A test that changes the zone or a seed is a better answer than that zone or seed.
    found, seen = orders.likeliest(search), search.latest
    if not (found or twice) and (verdict := variations.likely(None)):
        return verdict
    if verdict := _blame(search, orders.again(search, before, name), before):
        return verdict
    _keep_count(case)
    search.latest = seen
    found = found or orders.anywhere(search)
    if before and (found or twice):
        case.note(f"It passes here in {name}, so we tried other orders.")
    if verdict := _blame(search, found, search.pool) or twice or _stray(search):
        return verdict
    verdict = variations.all(None)
    if not verdict:
        later.look(case)
    if not verdict and case.is_unsteady:
        raise ByChance(case.lead.proof)
    return verdict or case.lead


def _fails_alone(case: Case, variations: Variations, among: Outcome, failure: Failure) -> Verdict:
    case.suspect(failure, (), "It fails alone; we do not yet know whether it always does.")
    is_overdue = failure.symptom == "hang" and failure.message.startswith(OVERDUE)
    if is_overdue and not case.alone.passed:
        raise Unproved(
            f"Alone, it had {failure.message}, and we never saw it end. It may hang, or just be "
            "slow: raise --budget, or give pytest-timeout's limit after --."
        )
    if not case.is_the_logged_failure(among):
        search, before = OrderSearch(case, case.is_the_logged_failure), case.before
        if verdict := _blame(search, orders.within(search, before, case.order_name), before):
            return verdict
    if not fails_like(failure)(case.alone):
        if case.alone.passed and (verdict := import_time.explain(case, failure)):
            return verdict
        if case.alone.passed:
            _rule_out_chance(case, failure)
    elif case.executor.runner.can_unmount and _overlay_is_to_blame(case):
        return _explain(case)
    case.executor.progress("it fails alone too, so looking for whatever makes it pass")
    search = OrderSearch(case, passes)
    return (
        brittle.explain(search, brittle.near(search), failure)
        or variations.likely(failure)
        or brittle.explain(search, orders.anywhere(search, shuffling=0.02), failure)
        or variations.all(failure)
        or broken.explain(case, failure)
    )


def _blame(
    search: OrderSearch, found: orders.Found | None, pool: tuple[str, ...]
) -> Verdict | None:
    failure = search.latest.failure
    if not (found and failure):
        return None
    if not found.suspects:
        search.case.suspect(failure, (), "It fails at times with no test before it.")
        _rule_out_chance(search.case, failure)
    return polluted.explain(search.case, found, failure, pool)


def _stray(search: OrderSearch) -> Verdict | None:
    """With the logged failure nowhere to be seen, take the one that we did see last."""
    if not search.strays:
        return None
    suspects, search.latest = search.strays[-1]
    return _blame(search, orders.Found((), suspects), search.case.before)


def _rule_out_chance(case: Case, failure: Failure) -> None:
    """It has both passed and failed alone: by chance, by the hash seed, or by our forking."""
    trials = case.for_a_share(0.2, repeat(Trial((case.victim,)), RECHECKS), 3)
    outcomes = [outcome for _, outcome in case.race(ALONE, trials)]
    case.baseline += outcomes
    hits = list(map(fails_like(failure), outcomes))
    if not all(hits):
        raise ByChance(
            f"It failed {sum(hits) + 1} of {len(hits) + 1} times with no test before it."
        )
    if case.run(f"{ALONE}, in a fresh process", Trial.afresh((case.victim,))).passed:
        raise ForksMislead
    raise ByChance("It fails alone, but passed once in a plain run.")


def _overlay_is_to_blame(case: Case) -> bool:
    """An overlay is not quite the real thing: a file cannot be renamed out of it, for one."""
    executor = case.executor
    trial = plain_trial(executor, Trial((case.victim,), Conditions(hash_seed=executor.hash_seed)))
    with executor.unmounted():
        for _ in range(UNMOUNTED_RUNS):  # One pass may be luck.
            if not (outcome := case.run("alone, on the real files", trial)).passed:
                return False
    executor.stop_mounting()
    case.alone = outcome
    case.baseline.clear()
    return True


def _keep_count(case: Case) -> None:
    """While it has never failed, the lead is the account of what was tried."""
    if not case.lead.failure:
        case.lead = not_reproduced.explain(case)
