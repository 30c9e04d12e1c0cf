"""The victim flips with the seed of its random numbers."""

from itertools import islice

from whyred.causes import consumer, factor
from whyred.causes.inquiry import Inquiry
from whyred.model.conditions import Conditions
from whyred.model.diagnosis import Factor, Verdict
from whyred.model.trial import Failure
from whyred.search.odds import runs_to_find

EXPERIMENT = "with other random seeds"
FEW, SEARCH = 8, runs_to_find(1 / 100)
SEARCH_FOR_A_PASS = runs_to_find(1 / 20)
MORE_CURES = 5


def explain(inquiry: Inquiry, failure: Failure | None, likely: bool) -> Verdict | None:
    # pytest-randomly reseeds before each test, so its own seed must vary with ours.
    reseeds = "randomly" in (inquiry.lab.configuration.toolchain.plugins or {})

    def seeded(seed: int) -> Conditions:
        return Conditions(random_seed=seed, randomly_seed=seed if reseeds else None)

    always_fails = failure and not inquiry.is_unsteady
    seeds = range(FEW if not likely else SEARCH_FOR_A_PASS if always_fails else SEARCH)
    sweep = factor.Sweep(inquiry, failure, EXPERIMENT)
    if not (flip := sweep.find(map(seeded, seeds), 0.3 if likely else factor.GLANCE)):
        return None
    fails, passes = (str(trial.conditions.random_seed) for trial in (flip.failing, flip.passing))
    name = "--randomly-seed" if flip.replay.plain else "random seed"
    factor.verdict(inquiry, "random", flip, Factor(name, fails, passes))
    cures = map(seeded, islice(range(SEARCH, 2 * SEARCH), MORE_CURES))
    return consumer.by_switching(inquiry, flip, list(cures))
