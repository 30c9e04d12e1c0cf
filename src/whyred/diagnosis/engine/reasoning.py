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
from whyred.diagnosis.causes.collision import search
from whyred.diagnosis.engine import later, orders
from whyred.diagnosis.engine.case import (
    ALONE,
    ByChance,
    ForksMislead,
    Inquiry,
    Unproved,
    is_same_kind,
)
from whyred.diagnosis.engine.clues import may_vary_by_itself
from whyred.diagnosis.engine.order_search import Chase, fails_like, passes
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.engine.variations import Variations
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import OVERDUE, Failure, Outcome, Trial

FIRST_RECHECKS, RECHECKS, UNMOUNTED_RUNS = 5, 10, 3
FULL_DISK = re.compile("No space left on device|Disk quota exceeded|disk is full")
MISLED = "forks and fresh processes disagreed"


def reach_verdict(inquiry: Inquiry) -> Verdict:
    """If this is cut short, `inquiry.lead` holds the best that we have."""
    while True:
        try:
            return _explain(inquiry)
        except Unproved as reason:
            lead = inquiry.lead
            return (
                lead if lead.confirmed else Verdict("inconclusive", lead.failure, proof=str(reason))
            )
        except ForksMislead:
            if not inquiry.lab.step_down(MISLED):
                return inquiry.lead
            inquiry.is_unsteady = False
            inquiry.baseline.clear()
            inquiry.harmless.clear()


def checked_against_log(inquiry: Inquiry, verdict: Verdict) -> Verdict:
    """A true account of another failure is no answer to the one that the user asked about."""
    failure, logged = verdict.failure, inquiry.logged
    if failure and verdict.cause == "broken" and FULL_DISK.search(failure.message):
        lead = "It fails here because a disk is full. Free some space, and ask again."
        return Verdict("inconclusive", failure, proof=lead)
    if not (verdict.confirmed and failure and logged):
        return verdict
    if is_same_kind(failure, logged):
        if not inquiry.is_the_logged_failure(Outcome("failed", failure)):
            inquiry.note("The failure's line or message is not quite the one in the log.")
        return verdict
    here, there = failure.exception or failure.symptom, logged.exception or logged.symptom
    lead = f"The log shows {there}, which never happened here. Here it fails with {here}"
    return replace(
        verdict, cause="inconclusive", proof=f"{lead} ({verdict.cause}): {verdict.proof}"
    )


def _explain(inquiry: Inquiry) -> Verdict:
    pending = inquiry.lab.submit(Trial((inquiry.victim,)))
    inquiry.begin_footprint()
    inquiry.lab.progress(ALONE)
    among = inquiry.count(ALONE, pending.outcome())
    inquiry.baseline.append(among)
    if not (among.passed or among.failure):
        if inquiry.alone.status in ("passed", "failed") and inquiry.lab.forks_after_collection:
            raise ForksMislead
        reason = f": {among.reason}" if among.reason else " here, so there is nothing to compare"
        raise Unproved(f"It {among.ending.replace('skipped', 'is skipped or xfailed')}{reason}.")
    variations = Variations(inquiry)
    try:
        _check_steadiness(inquiry)
        if verdict := variations.hinted(among.failure):
            return verdict
        if among.failure:
            return _fails_alone(inquiry, variations, among, among.failure)
        return _passes_alone(inquiry, variations)
    except ByChance as chance:
        failure = inquiry.lead.failure
        inquiry.saw_by_chance(failure)
        inquiry.suspect(failure, (), str(chance))
        if verdict := variations.all(failure):
            return verdict
        raise Unproved(f"{chance} Nothing that we varied decides it. {inquiry.varied}") from None


def _check_steadiness(inquiry: Inquiry) -> None:
    """A test that fails by chance would send the search among other tests astray."""
    if may_vary_by_itself(inquiry.footprint):
        trials = inquiry.for_a_share(0.1, repeat(inquiry.solo, FIRST_RECHECKS))
        outcomes = [outcome for _, outcome in inquiry.race(ALONE, trials)]
        if inquiry.solo.family and all(o.status != inquiry.baseline[0].status for o in outcomes):
            inquiry.may_follow = False  # It may mind the variables that its children then get.
            inquiry.endings[ALONE] -= Counter(outcome.ending for outcome in outcomes)
            return _check_steadiness(inquiry)
        inquiry.baseline += outcomes
    failures = [o.failure for o in inquiry.baseline if inquiry.is_the_logged_failure(o)]
    if failures and inquiry.forks_disagree:
        inquiry.saw_by_chance(failures[0])
        runs = len(inquiry.baseline)
        raise ByChance(f"It failed {len(failures)} of {runs} times with no test before it.")


def _passes_alone(inquiry: Inquiry, variations: Variations) -> Verdict:
    chase = Chase(inquiry, inquiry.is_the_logged_failure)
    ruled_out = set(inquiry.later)
    chase.pool = tuple(test for test in chase.pool if test not in ruled_out)
    before, name = inquiry.before, inquiry.order_name
    if verdict := _blame(chase, orders.within(chase, before, name), before) or _stray(chase):
        return verdict
    if failure := inquiry.alone.failure:
        lead = "It failed alone in a fresh process, but not in other trials."
        inquiry.suspect(failure, (), lead)
        if verdict := import_time.explain_reliance(inquiry, failure):
            return verdict
        inquiry.is_unsteady = True
        if inquiry.is_the_logged_failure(inquiry.alone) and (verdict := variations.all(failure)):
            return verdict

    _keep_count(inquiry)
    fresh = inquiry.run(f"{name}, in a fresh process", Trial.afresh((*before, inquiry.victim)))
    if fresh.failure:
        inquiry.suspect(fresh.failure, before, f"It failed once in {name}, and not again.")
        if verdict := _blame(chase, orders.again(chase, before, name), before):
            return verdict
        raise ForksMislead
    return search.explain(inquiry) or _passes_in_order(chase, variations)


def _passes_in_order(chase: Chase, variations: Variations) -> Verdict:
    """With no failure in hand, provoke one: by the cheap and likely ways first."""
    inquiry = chase.inquiry
    before, name = inquiry.before, inquiry.order_name
    if twice := second_run.explain(inquiry):
        inquiry.lead = twice  # It stands unless another test does the same.
    # A test that changes the zone or a seed is a better answer than that zone or seed.
    found, seen = orders.likeliest(chase), chase.latest
    if not (found or twice) and (verdict := variations.likely(None)):
        return verdict
    if verdict := _blame(chase, orders.again(chase, before, name), before):
        return verdict
    _keep_count(inquiry)
    chase.latest = seen
    found = found or orders.anywhere(chase)
    if before and (found or twice):
        inquiry.note(f"It passes here in {name}, so we tried other orders.")
    if verdict := _blame(chase, found, chase.pool) or twice or _stray(chase):
        return verdict
    verdict = variations.all(None)
    if not verdict:
        later.look(inquiry)
    if not verdict and inquiry.is_unsteady:
        raise ByChance(inquiry.lead.proof)
    return verdict or inquiry.lead


def _fails_alone(
    inquiry: Inquiry, variations: Variations, among: Outcome, failure: Failure
) -> Verdict:
    inquiry.suspect(failure, (), "It fails alone; we do not yet know whether it always does.")
    is_overdue = failure.symptom == "hang" and failure.message.startswith(OVERDUE)
    if is_overdue and not inquiry.alone.passed:
        raise Unproved(
            f"Alone, it had {failure.message}, and we never saw it end. It may hang, or just be "
            "slow: raise --budget, or give pytest-timeout's limit after --."
        )
    if not inquiry.is_the_logged_failure(among):
        chase, before = Chase(inquiry, inquiry.is_the_logged_failure), inquiry.before
        if verdict := _blame(chase, orders.within(chase, before, inquiry.order_name), before):
            return verdict
    if not fails_like(failure)(inquiry.alone):
        if inquiry.alone.passed and (verdict := import_time.explain(inquiry, failure)):
            return verdict
        if inquiry.alone.passed:
            _rule_out_chance(inquiry, failure)
    elif inquiry.lab.can_unmount and _overlay_is_to_blame(inquiry):
        return _explain(inquiry)
    inquiry.lab.progress("it fails alone too, so looking for whatever makes it pass")
    chase = Chase(inquiry, passes)
    return (
        brittle.explain(chase, brittle.near(chase), failure)
        or variations.likely(failure)
        or brittle.explain(chase, orders.anywhere(chase, shuffling=0.02), failure)
        or variations.all(failure)
        or broken.explain(inquiry, failure)
    )


def _blame(chase: Chase, found: orders.Found | None, pool: tuple[str, ...]) -> Verdict | None:
    failure = chase.latest.failure
    if not (found and failure):
        return None
    if not found.suspects:
        chase.inquiry.suspect(failure, (), "It fails at times with no test before it.")
        _rule_out_chance(chase.inquiry, failure)
    return polluted.explain(chase.inquiry, found, failure, pool)


def _stray(chase: Chase) -> Verdict | None:
    """With the logged failure nowhere to be seen, take the one that we did see last."""
    if not chase.strays:
        return None
    suspects, chase.latest = chase.strays[-1]
    return _blame(chase, orders.Found((), suspects), chase.inquiry.before)


def _rule_out_chance(inquiry: Inquiry, failure: Failure) -> None:
    """It has both passed and failed alone: by chance, by the hash seed, or by our forking."""
    trials = inquiry.for_a_share(0.2, repeat(Trial((inquiry.victim,)), RECHECKS), 3)
    outcomes = [outcome for _, outcome in inquiry.race(ALONE, trials)]
    inquiry.baseline += outcomes
    hits = list(map(fails_like(failure), outcomes))
    if not all(hits):
        raise ByChance(
            f"It failed {sum(hits) + 1} of {len(hits) + 1} times with no test before it."
        )
    if inquiry.run(f"{ALONE}, in a fresh process", Trial.afresh((inquiry.victim,))).passed:
        raise ForksMislead
    raise ByChance("It fails alone, but passed once in a plain run.")


def _overlay_is_to_blame(inquiry: Inquiry) -> bool:
    """An overlay is not quite the real thing: a file cannot be renamed out of it, for one."""
    lab = inquiry.lab
    trial = plain_trial(lab, Trial((inquiry.victim,), Conditions(hash_seed=lab.hash_seed)))
    with lab.unmounted():
        for _ in range(UNMOUNTED_RUNS):  # One pass may be luck.
            if not (outcome := inquiry.run("alone, on the real files", trial)).passed:
                return False
    lab.stop_mounting()
    inquiry.alone = outcome
    inquiry.baseline.clear()
    return True


def _keep_count(inquiry: Inquiry) -> None:
    """While it has never failed, the lead is the account of what was tried."""
    if not inquiry.lead.failure:
        inquiry.lead = not_reproduced.explain(inquiry)
