"""The victim fails alone, and passes after the culprits."""

from whyred.diagnosis.engine import orders
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like
from whyred.diagnosis.engine.proof import confirm, in_words, plain_trial, prove, the_culprits
from whyred.diagnosis.model import Verdict
from whyred.trials.model.trial import Failure, Trial
from whyred.trials.replays import replay_command


def explain(search: OrderSearch, found: orders.Found | None, failure: Failure) -> Verdict | None:
    """`search` is after a pass."""
    case = search.case
    if not found:
        return None
    search.on_progress = lambda known: case.suspect(
        failure, known, "It fails alone, but passed after these tests."
    )
    proof = prove(search, search.narrow(*found))
    return Verdict(
        "brittle",
        failure,
        proof.culprits,
        effects=(proof.effect(failure),),
        order=case.before,
        among=f"{len(case.others):,} other tests",
        proof=in_words(proof, "alone: fails", f"After {the_culprits(proof.culprits)}: passes"),
        replay=replay_alone(case, failure),
    )


def replay_alone(case: Case, failure: Failure, tries: int = 1) -> str:
    hit, trial = fails_like(failure), Trial((case.victim,))
    if hit(case.alone):
        return replay_command(case.executor, plain_trial(case.executor, trial))
    return replay_command(case.executor, confirm(case, trial, hit, "alone", tries)[0])


def near(search: OrderSearch) -> orders.Found | None:
    """Its author saw it pass in the default order, so that is where to look first."""
    case, tests = search.case, search.case.executor.suite.source_order
    earlier = tests[: tests.index(case.victim)] if case.victim in tests else ()
    return orders.within(search, earlier, "after the tests above it") or orders.likeliest(search)
