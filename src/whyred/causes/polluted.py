"""The victim passes alone, and fails after the culprits."""

from msgspec.structs import replace

from whyred.causes import accumulation, orders, second_run
from whyred.causes.chase import Chase, fails_like
from whyred.causes.inquiry import ForksMislead, Inquiry, Unproved
from whyred.causes.orders import Found
from whyred.causes.proof import Proof, in_words, prove, the_culprits
from whyred.model.diagnosis import Verdict
from whyred.model.trial import Failure, Order
from whyred.trials.replays import replay_command

MOST_SETS = 6


def explain(inquiry: Inquiry, found: Found, failure: Failure, pool: Order) -> Verdict:
    """`pool` is the order from which the suspects came."""
    order, is_exhaustion = found.cleared + found.suspects, accumulation.is_exhaustion(failure)
    whole = pool if pool == inquiry.before and set(order) <= set(pool) else order
    if is_exhaustion and (verdict := accumulation.explain(inquiry, whole, failure)):
        return verdict
    proof = _pin_down(inquiry, found, failure)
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
    if proof.culprits[1:] and not is_exhaustion and accumulation.explain(inquiry, whole, failure):
        return inquiry.lead
    for test in proof.outcome.also_failed:
        inquiry.note(f"{test} fails there too, and so may never reach its own clean-up.")
    if not inquiry.quick and inquiry.baseline[0].passed:
        _look_again(inquiry, pool)
    return inquiry.lead


def _pin_down(inquiry: Inquiry, found: Found, failure: Failure) -> Proof:
    chase = Chase(inquiry, fails_like(failure))
    chase.on_progress = lambda known: inquiry.suspect(
        failure, known, f"It failed after {'this test' if len(known) == 1 else 'these tests'}."
    )
    return prove(chase, chase.narrow(*found))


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
            effect = _pin_down(inquiry, found, failure).effect(failure)
        except (Unproved, ForksMislead):
            inquiry.note("It also failed without the culprits, for no reason that we could prove.")
            break
        inquiry.lead = replace(inquiry.lead, effects=(*inquiry.lead.effects, effect))
        out.update(effect.culprits)
    else:
        inquiry.note(f"We stopped at {MOST_SETS} sets of culprits; there may be more.")
    inquiry.notes.remove(unfinished)
