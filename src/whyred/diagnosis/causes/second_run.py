"""The victim fails when it has run before, in this process or an earlier one."""

import os

from whyred.core.ids import Order
from whyred.diagnosis.engine.case import Inquiry
from whyred.diagnosis.engine.order_search import Chase, fails_like
from whyred.diagnosis.engine.proof import Proof, in_words, prove
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial
from whyred.trials.replays import replay_command

TWICE = "after itself"


def explain(inquiry: Inquiry) -> Verdict | None:
    victim = inquiry.victim

    def in_one_process(earlier: Order) -> Trial:
        return Trial((*earlier, victim))

    def in_two_processes(earlier: Order) -> Trial:
        return Trial((victim,), Conditions(after_itself=bool(earlier)), start="imported")

    # The second way shows what is saved at exit or read at import. The probe forks to do it.
    for trial_of in (in_one_process, in_two_processes)[: 1 + hasattr(os, "fork")]:
        outcome = inquiry.run(TWICE, trial_of((victim,)))
        if outcome.failure and inquiry.is_the_logged_failure(outcome):
            inquiry.suspect(outcome.failure, (victim,), "It failed when it had run before.")
            chase = Chase(inquiry, fails_like(outcome.failure), trial_of)
            return verdict(inquiry, prove(chase, (victim,), TWICE), outcome.failure)
    return None


def verdict(inquiry: Inquiry, proof: Proof, failure: Failure) -> Verdict:
    again = "Again, in a new process" if proof.trial.conditions.after_itself else "Again"
    return Verdict(
        "second-run",
        proof.outcome.failure,
        (inquiry.victim,),
        effects=(proof.effect(failure),),
        order=inquiry.before,
        proof=in_words(proof, "first run: passes", f"{again}: fails"),
        failing=proof.trial,
        replay=replay_command(inquiry.lab, proof.trial),
    )
