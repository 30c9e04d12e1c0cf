"""The victim passes alone, and fails after the culprits."""

from functools import cache

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.diagnosis.causes import accumulation, second_run
from whyred.diagnosis.engine import orders
from whyred.diagnosis.engine.case import ForksMislead, Inquiry, Unproved
from whyred.diagnosis.engine.order_search import Chase, ManyNeeded, fails_like
from whyred.diagnosis.engine.orders import Found
from whyred.diagnosis.engine.proof import in_words, prove, the_culprits
from whyred.diagnosis.model import Verdict
from whyred.trials.model.trial import Failure
from whyred.trials.replays import replay_command

MOST_SETS = 6


def explain(inquiry: Inquiry, found: Found, failure: Failure, pool: Order) -> Verdict:
    """`pool` is the order from which the suspects came."""
    order = found.cleared + found.suspects

    @cache
    def accumulated() -> Verdict | None:
        """It beats pollution. All of the given order runs, so that every contributor is ranked."""
        whole = pool if pool == inquiry.before else order
        return accumulation.explain(inquiry, whole, failure) if order[1:] else None

    if accumulation.is_exhaustion(failure) and (verdict := accumulated()):
        return verdict
    chase = _chase(inquiry, failure)
    chase.stops_at_many = True
    try:
        culprits = chase.narrow(*found)
    except ManyNeeded:
        if verdict := accumulated():
            return verdict
        culprits = chase.narrow((), chase.known)
    chase.stops_at_many = False
    proof = prove(chase, culprits)
    if set(proof.culprits) == {inquiry.victim}:
        return second_run.verdict(inquiry, proof, failure)
    otherwise = "alone: " + ("passes" if inquiry.baseline[0].passed else "fails in another way,")
    inquiry.lead = Verdict(
        "polluted",
        proof.outcome.failure,
        proof.culprits,
        effects=(proof.effect(failure),),
        order=pool if pool == inquiry.before else order,
        among=f"{len(pool):,} {'earlier' if pool == inquiry.before else 'other'} tests",
        proof=in_words(proof, otherwise, f"After {the_culprits(proof.culprits)}: fails"),
        failing=proof.trial,
        replay=replay_command(inquiry.lab, proof.trial),
    )
    if proof.culprits[1:] and (verdict := accumulated()):
        return verdict
    for test in proof.outcome.also_failed:
        inquiry.note(f"{test} fails there too, and so may never reach its own clean-up.")
    if not inquiry.quick and inquiry.baseline[0].passed:
        _look_again(inquiry, pool)
    return inquiry.lead


def _chase(inquiry: Inquiry, failure: Failure) -> Chase:
    chase = Chase(inquiry, fails_like(failure))
    chase.on_progress = lambda known: inquiry.suspect(
        failure, known, f"It failed after {'this test' if len(known) == 1 else 'these tests'}."
    )
    return chase


def _look_again(inquiry: Inquiry, pool: Order) -> None:
    """Mending one culprit is no use while another breaks the victim too."""
    out = {inquiry.victim, *inquiry.lead.culprits}
    unfinished = "The look for further culprits was cut short."
    inquiry.note(unfinished)
    for _ in range(MOST_SETS - 1):
        chase = Chase(inquiry, lambda outcome: outcome.failure is not None)
        found = orders.within(chase, pool, "without the culprits", out)
        if not (found and (failure := chase.latest.failure)):
            break
        try:
            chase = _chase(inquiry, failure)
            effect = prove(chase, chase.narrow(*found)).effect(failure)
        except (Unproved, ForksMislead):
            inquiry.note("It also failed without the culprits, for no reason that we could prove.")
            break
        inquiry.lead = replace(inquiry.lead, effects=(*inquiry.lead.effects, effect))
        out.update(effect.culprits)
    else:
        inquiry.note(f"We stopped at {MOST_SETS} sets of culprits; there may be more.")
    inquiry.notes.remove(unfinished)
