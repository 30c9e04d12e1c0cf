"""Decide, from one experiment's outcome, which cause to try next."""

from itertools import repeat

from msgspec.structs import replace

from whyred.causes import brittle, broken, import_time, orders, polluted, second_run
from whyred.causes.chase import Chase, fails_like
from whyred.causes.inquiry import ALONE, ForksMislead, Inquiry, Unproved, is_same_kind
from whyred.causes.proof import plain_trial
from whyred.model.diagnosis import Verdict
from whyred.model.trial import OVERDUE, Failure, Outcome, Trial
from whyred.search.odds import CONFIDENCE, rate_ruled_out

RECHECKS = 10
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
            inquiry.baseline.clear()
            inquiry.harmless.clear()


def checked_against_log(inquiry: Inquiry, verdict: Verdict) -> Verdict:
    """A true account of another failure is no answer to the one that the user asked about."""
    failure, logged = verdict.failure, inquiry.logged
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
    if among.passed:
        return _passes_alone(inquiry)
    if among.failure:
        return _fails_alone(inquiry, among, among.failure)
    if inquiry.alone.status in ("passed", "failed") and inquiry.lab.forks_after_collection:
        raise ForksMislead
    reason = f": {among.reason}" if among.reason else " here, so there is nothing to compare"
    raise Unproved(f"It {among.ending.replace('skipped', 'is skipped or xfailed')}{reason}.")


def _passes_alone(inquiry: Inquiry) -> Verdict:
    chase = Chase(inquiry, inquiry.is_the_logged_failure)
    before, name = inquiry.before, inquiry.order_name
    if verdict := _blame(chase, orders.within(chase, before, name), before) or _stray(chase):
        return verdict
    if failure := inquiry.alone.failure:
        inquiry.suspect(failure, (), "It failed alone in a fresh process, but not in other trials.")
        if verdict := import_time.explain_reliance(inquiry, failure):
            return verdict

    if not inquiry.lead.failure:
        inquiry.lead = _not_reproduced(inquiry)
    fresh = inquiry.run(f"{name}, in a fresh process", _fresh((*before, inquiry.victim)))
    if fresh.failure:
        inquiry.suspect(fresh.failure, before, f"It failed once in {name}, and not again.")
    if verdict := _blame(chase, orders.again(chase, before, name), before):
        return verdict
    if fresh.failure:
        raise ForksMislead

    if twice := second_run.explain(inquiry):
        inquiry.lead = twice  # It stands unless another test does the same.
    elif not inquiry.lead.failure:
        inquiry.lead = _not_reproduced(inquiry)
    found = orders.anywhere(chase)
    if before and (found or twice):
        inquiry.note(f"It passes here in {name}, so we tried other orders.")
    if verdict := _blame(chase, found, inquiry.others):
        return verdict
    if inquiry.lead.failure:
        return inquiry.lead
    return _stray(chase) or _not_reproduced(inquiry)


def _fails_alone(inquiry: Inquiry, among: Outcome, failure: Failure) -> Verdict:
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
    return brittle.explain(inquiry, failure) or broken.explain(inquiry, failure)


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
    hits = [fails_like(failure)(outcome) for _, outcome in inquiry.race(ALONE, trials)]
    if not all(hits):
        raise Unproved(
            f"It failed {sum(hits) + 1} of {len(hits) + 1} times with no test before it. Look "
            "beyond the order: at random numbers, the clock, threads or the network."
        )
    if inquiry.run(f"{ALONE}, in a fresh process", _fresh((inquiry.victim,))).passed:
        raise ForksMislead
    raise Unproved(
        f"It fails alone with PYTHONHASHSEED={inquiry.lab.hash_seed}, but passed once without "
        "that. Suspect the hash seed or chance, not the order."
    )


def _overlay_is_to_blame(inquiry: Inquiry) -> bool:
    """An overlay is not quite the real thing: a file cannot be renamed out of it, for one."""
    lab = inquiry.lab
    trial = plain_trial(lab, Trial((inquiry.victim,)))
    with lab.unmounted():
        outcome = inquiry.run("alone, on the real files", trial)
    if outcome.passed:
        lab.stop_mounting()
        inquiry.alone = outcome
        inquiry.baseline.clear()
    return outcome.passed


def _fresh(order: tuple[str, ...]) -> Trial:
    return Trial(order, start="fresh", proof=True)


def _not_reproduced(inquiry: Inquiry) -> Verdict:
    name = inquiry.order_name
    runs = sum(
        e.endings.get("passed", 0) for e in inquiry.evidence if e.experiment.startswith(name)
    )
    tried = "; ".join(f"{e.experiment} ({e.runs})" for e in inquiry.evidence)
    proof = f"{tried}."
    if runs > 1:
        proof += f" That rules out a failure rate of {rate_ruled_out(runs):.0%} or more in {name},"
        proof += f" with {CONFIDENCE:.0%} confidence."
    return Verdict("not-reproduced", proof=proof)
