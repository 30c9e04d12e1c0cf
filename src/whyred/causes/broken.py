"""The victim fails the same way whatever we vary."""

from contextlib import closing

from whyred.causes.brittle import replay_alone
from whyred.causes.chase import fails_like
from whyred.causes.inquiry import Inquiry, Unproved
from whyred.model.conditions import Conditions
from whyred.model.diagnosis import Verdict
from whyred.model.trial import Failure, Trial

FEWEST_SEEDS, MOST_SEEDS = 8, 24


def explain(inquiry: Inquiry, failure: Failure) -> Verdict:
    """To be called once no order has made it pass. Raises Unproved if a seed changes it."""
    reseeds = "randomly" in (inquiry.lab.configuration.toolchain.plugins or {})
    seeds = inquiry.for_a_share(0.25, range(1, MOST_SEEDS + 1), FEWEST_SEEDS)
    varied = (Conditions(hash_seed=str(n), randomly_seed=n if reseeds else None) for n in seeds)
    trials = (Trial((inquiry.victim,), conditions, "fresh") for conditions in varied)
    runs = 0
    with closing(inquiry.race("with other seeds, in a fresh process", trials)) as results:
        for trial, outcome in results:
            runs += 1
            if not fails_like(failure)(outcome):
                seed = trial.conditions.hash_seed
                also = f" and --randomly-seed={seed}" if reseeds else ""
                ending = "failed in another way" if outcome.failure else outcome.ending
                raise Unproved(
                    f"It failed in every order, but {ending} in a fresh process with "
                    f"PYTHONHASHSEED={seed}{also}. Suspect a seed or chance, not the order."
                )
    total = sum(evidence.runs for evidence in inquiry.evidence)
    return Verdict(
        "broken",
        failure,
        proof=f"It passed in none of {total} trials: alone, after the other tests in several "
        f"orders, and with {runs} hash seeds in fresh processes.",
        replay=replay_alone(inquiry, failure),
    )
