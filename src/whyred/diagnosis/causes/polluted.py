"""The victim passes alone, and fails after the culprits."""

from functools import cache

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.diagnosis.causes import accumulation, second_run
from whyred.diagnosis.engine import orders
from whyred.diagnosis.engine.case import Case, ForksMislead, Unproved
from whyred.diagnosis.engine.order_search import ManyNeeded, OrderSearch, fails_like
from whyred.diagnosis.engine.orders import Found
from whyred.diagnosis.engine.proof import in_words, prove, the_culprits
from whyred.diagnosis.model import Verdict
from whyred.trials.model.trial import Failure
from whyred.trials.replays import replay_command

MOST_SETS = 6


def explain(case: Case, found: Found, failure: Failure, pool: Order) -> Verdict:
    """`pool` is the order from which the suspects came."""
    order = found.cleared + found.suspects

    @cache
    def accumulated() -> Verdict | None:
        """It beats pollution. All of the given order runs, so that every contributor is ranked."""
        whole = pool if pool == case.before else order
        return accumulation.explain(case, whole, failure) if order[1:] else None

    if accumulation.is_exhaustion(failure) and (verdict := accumulated()):
        return verdict
    search = _chase(case, failure)
    search.stops_at_many = True
    try:
        culprits = search.narrow(*found)
    except ManyNeeded:
        if verdict := accumulated():
            return verdict
        culprits = search.narrow((), search.known)
    search.stops_at_many = False
    proof = prove(search, culprits)
    if set(proof.culprits) == {case.victim}:
        return second_run.verdict(case, proof, failure)
    otherwise = "alone: " + ("passes" if case.baseline[0].passed else "fails in another way,")
    case.lead = Verdict(
        "polluted",
        proof.outcome.failure,
        proof.culprits,
        effects=(proof.effect(failure),),
        order=pool if pool == case.before else order,
        among=f"{len(pool):,} {'earlier' if pool == case.before else 'other'} tests",
        proof=in_words(proof, otherwise, f"After {the_culprits(proof.culprits)}: fails"),
        failing=proof.trial,
        replay=replay_command(case.executor, proof.trial),
    )
    if proof.culprits[1:] and (verdict := accumulated()):
        return verdict
    for test in proof.outcome.also_failed:
        case.note(f"{test} fails there too, and so may never reach its own clean-up.")
    if not case.quick and case.baseline[0].passed:
        _look_again(case, pool)
    return case.lead


def _chase(case: Case, failure: Failure) -> OrderSearch:
    search = OrderSearch(case, fails_like(failure))
    search.on_progress = lambda known: case.suspect(
        failure, known, f"It failed after {'this test' if len(known) == 1 else 'these tests'}."
    )
    return search


def _look_again(case: Case, pool: Order) -> None:
    """Mending one culprit is no use while another breaks the victim too."""
    out = {case.victim, *case.lead.culprits}
    unfinished = "The look for further culprits was cut short."
    case.note(unfinished)
    for _ in range(MOST_SETS - 1):
        search = OrderSearch(case, lambda outcome: outcome.failure is not None)
        found = orders.within(search, pool, "without the culprits", out)
        if not (found and (failure := search.latest.failure)):
            break
        try:
            search = _chase(case, failure)
            effect = prove(search, search.narrow(*found)).effect(failure)
        except (Unproved, ForksMislead):
            case.note("It also failed without the culprits, for no reason that we could prove.")
            break
        case.lead = replace(case.lead, effects=(*case.lead.effects, effect))
        out.update(effect.culprits)
    else:
        case.note(f"We stopped at {MOST_SETS} sets of culprits; there may be more.")
    case.notes.remove(unfinished)
