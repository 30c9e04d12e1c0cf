"""Find tests that can make the victim fail, though in the log they ran after it."""

from contextlib import suppress

from whyred.diagnosis.engine import orders
from whyred.diagnosis.engine.case import Case, ForksMislead, Unproved
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like
from whyred.diagnosis.engine.proof import prove
from whyred.diagnosis.model import Finding
from whyred.trials.replays import portable_replay, replay_command

EXPERIMENT = "after tests that ran later"


def look(case: Case) -> None:
    """Add them to `case.findings`. The leak is real, but fixing it cannot turn that run green."""
    if case.findings or not case.later:
        return
    search = OrderSearch(case, case.is_the_logged_failure)
    search.pool = case.later
    found = orders.within(search, case.later, EXPERIMENT) or orders.singly(search, orders.LIKELIEST)
    if found and (failure := search.latest.failure):
        search = OrderSearch(case, fails_like(failure))
        with suppress(Unproved, ForksMislead):
            proof = prove(search, search.narrow(*found), EXPERIMENT)
            replay = replay_command(case.executor, proof.trial)
            portable = portable_replay(case.executor, proof.trial)
            case.findings.append(Finding(proof.culprits, failure, replay, portable))
