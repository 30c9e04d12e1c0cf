"""The victim fails alone, and passes after the culprits."""

from whyred.diagnosis.engine import orders
from whyred.diagnosis.engine.case import Inquiry
from whyred.diagnosis.engine.order_search import Chase, fails_like
from whyred.diagnosis.engine.proof import confirm, in_words, plain_trial, prove, the_culprits
from whyred.diagnosis.model import Verdict
from whyred.trials.model.trial import Failure, Trial
from whyred.trials.replays import replay_command


def explain(chase: Chase, found: orders.Found | None, failure: Failure) -> Verdict | None:
    """`chase` is after a pass."""
    inquiry = chase.inquiry
    if not found:
        return None
    chase.on_progress = lambda known: inquiry.suspect(
        failure, known, "It fails alone, but passed after these tests."
    )
    proof = prove(chase, chase.narrow(*found))
    return Verdict(
        "brittle",
        failure,
        proof.culprits,
        effects=(proof.effect(failure),),
        order=inquiry.before,
        among=f"{len(inquiry.others):,} other tests",
        proof=in_words(proof, "alone: fails", f"After {the_culprits(proof.culprits)}: passes"),
        replay=replay_alone(inquiry, failure),
    )


def replay_alone(inquiry: Inquiry, failure: Failure, tries: int = 1) -> str:
    hit, trial = fails_like(failure), Trial((inquiry.victim,))
    if hit(inquiry.alone):
        return replay_command(inquiry.lab, plain_trial(inquiry.lab, trial))
    return replay_command(inquiry.lab, confirm(inquiry, trial, hit, "alone", tries)[0])


def near(chase: Chase) -> orders.Found | None:
    """Its author saw it pass in the default order, so that is where to look first."""
    inquiry, tests = chase.inquiry, chase.inquiry.lab.suite.source_order
    earlier = tests[: tests.index(inquiry.victim)] if inquiry.victim in tests else ()
    return orders.within(chase, earlier, "after the tests above it") or orders.likeliest(chase)
