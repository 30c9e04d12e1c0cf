"""The victim fails when it has run before, in this process or an earlier one."""

import os

from whyred.core.ids import Order
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like
from whyred.diagnosis.engine.proof import Proof, in_words, prove
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial
from whyred.trials.replays import replay_command

TWICE = "after itself"


def explain(case: Case) -> Verdict | None:
    victim = case.victim

    def in_one_process(earlier: Order) -> Trial:
        return Trial((*earlier, victim))

    def in_two_processes(earlier: Order) -> Trial:
        return Trial((victim,), Conditions(after_itself=bool(earlier)), start="imported")

    # The second way shows what is saved at exit or read at import. The probe forks to do it.
    for trial_of in (in_one_process, in_two_processes)[: 1 + hasattr(os, "fork")]:
        outcome = case.run(TWICE, trial_of((victim,)))
        if outcome.failure and case.is_the_logged_failure(outcome):
            case.suspect(outcome.failure, (victim,), "It failed when it had run before.")
            search = OrderSearch(case, fails_like(outcome.failure), trial_of)
            return verdict(case, prove(search, (victim,), TWICE), outcome.failure)
    return None


def verdict(case: Case, proof: Proof, failure: Failure) -> Verdict:
    again = "Again, in a new process" if proof.trial.conditions.after_itself else "Again"
    return Verdict(
        "second-run",
        proof.outcome.failure,
        (case.victim,),
        effects=(proof.effect(failure),),
        order=case.before,
        proof=in_words(proof, "first run: passes", f"{again}: fails"),
        failing=proof.trial,
        replay=replay_command(case.executor, proof.trial),
    )
