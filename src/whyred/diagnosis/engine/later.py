"""Tests that can make the victim fail, though the log shows that they did not run before it."""

from contextlib import suppress

from whyred.diagnosis.engine import orders
from whyred.diagnosis.engine.case import ForksMislead, Inquiry, Unproved
from whyred.diagnosis.engine.order_search import Chase, fails_like
from whyred.diagnosis.engine.proof import prove
from whyred.diagnosis.model import Finding
from whyred.trials.replays import replay_command

EXPERIMENT = "after tests that ran later"


def look(inquiry: Inquiry) -> None:
    """Adds to `inquiry.findings`. The leak is real, but fixing it cannot turn that run green."""
    if inquiry.findings or not inquiry.later:
        return
    chase = Chase(inquiry, inquiry.is_the_logged_failure)
    chase.pool = inquiry.later
    found = orders.within(chase, inquiry.later, EXPERIMENT) or orders.likeliest(chase)
    if found and (failure := chase.latest.failure):
        chase = Chase(inquiry, fails_like(failure))
        with suppress(Unproved, ForksMislead):
            proof = prove(chase, chase.narrow(*found), EXPERIMENT)
            replay = replay_command(inquiry.lab, proof.trial)
            inquiry.findings.append(Finding(proof.culprits, failure, replay))
