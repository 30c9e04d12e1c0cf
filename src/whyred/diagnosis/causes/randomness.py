"""The victim flips with the seed of its random numbers."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from whyred.core.search.odds import runs_to_find
from whyred.diagnosis.engine import lines
from whyred.diagnosis.engine import sweep as factor
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.clues import uses
from whyred.diagnosis.model import Factor, Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial

EXPERIMENT = "with other random seeds"
FEW, SOME, MANY = 8, runs_to_find(1 / 20), runs_to_find(1 / 100)
IN_FORKS, IN_FORKS_IF_KNOWN = runs_to_find(1 / 200), runs_to_find(1 / 2000)
MORE_CURES = 5


def explain(case: Case, failure: Failure | None, likely: bool) -> Verdict | None:
    # pytest-randomly reseeds before each test, so its own seed must vary with ours.
    reseeds = "randomly" in (case.executor.configuration.toolchain.plugins or {})

    def seeded(seed: int) -> Conditions:
        return Conditions(random_seed=seed, randomly_seed=seed if reseeds else None)

    sweep = factor.Sweep(case, failure, EXPERIMENT)
    if not likely:
        flip = sweep.find(map(seeded, range(FEW)), factor.GLANCE)
    elif not case.passes:
        flip = sweep.find(map(seeded, range(SOME)), 0.15)
    else:
        can_fork = case.executor.forks_after_collection and not reseeds
        rare = _in_forks(case, sweep, failure) if can_fork else range(SOME, MANY)
        flip = sweep.find(map(seeded, chain(range(FEW), rare, range(FEW, SOME))), 0.35)
    if not flip:
        return None
    fails, passes = (str(trial.conditions.random_seed) for trial in (flip.failing, flip.passing))
    name = "--randomly-seed" if flip.replay.plain else "random seed"
    factor.verdict(case, "random", flip, Factor(name, fails, passes))
    return lines.by_switching(case, flip, [seeded(MANY + n) for n in range(MORE_CURES)])


def _in_forks(case: Case, sweep: factor.Sweep, failure: Failure | None) -> Iterator[int]:
    """A failing seed, from forks after collection: far quicker, but blind to draws at import."""
    if any(map(sweep.hit, sweep.outcomes.values())):
        return
    count = IN_FORKS_IF_KNOWN if failure or case.logged else IN_FORKS
    count = count if uses(case.footprint, "random") else SOME
    seeds = case.for_a_share(0.25, range(SOME, SOME + count))
    trials = (Trial((case.victim,), Conditions(random_seed=seed)) for seed in seeds)
    with closing(case.race(EXPERIMENT, trials)) as results:
        found = next((t.conditions.random_seed for t, o in results if sweep.hit(o)), None)
    if found:
        yield found
