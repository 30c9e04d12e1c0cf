"""The victim flips with PYTHONHASHSEED, which decides the order of sets of strings."""

from whyred.core.search.odds import runs_to_find
from whyred.diagnosis.engine import lines, sweep
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.clues import uses
from whyred.diagnosis.model import Factor, Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure

EXPERIMENT = "with other hash seeds"
FEW, LOOK = 6, 24  # Each seed costs a fresh process.
SEARCH = runs_to_find(1 / 100)


def explain(case: Case, failure: Failure | None, likely: bool) -> Verdict | None:
    return _sweep(case, failure, range(LOOK if likely else FEW), 0.1 if likely else sweep.GLANCE)


def explain_rare(case: Case, failure: Failure | None) -> Verdict | None:
    """Go on to a seed in a hundred, if there is reason to."""
    if failure and not case.passes:  # Only if its failure moves with the seed
        messages = {each.message for each in case.failures[EXPERIMENT]}
        is_worth_it = len(messages) > 1 and uses(case.footprint, "sets")
    elif failure:
        is_worth_it = not case.forks_disagree
    else:
        in_libraries = case.logged and {"set", "hash"} & case.footprint.library_names
        is_worth_it = uses(case.footprint, "sets") or bool(in_libraries)
    done = case.endings[EXPERIMENT].total()
    seeds = [0, *range(min(done, LOOK), SEARCH)]
    return _sweep(case, failure, seeds, 1) if is_worth_it else None


def _sweep(
    case: Case, failure: Failure | None, seeds: range | list[int], share: float
) -> Verdict | None:
    known = case.hint.hash_seed, case.executor.hash_seed
    names = dict.fromkeys(filter(None, [*known, *map(str, seeds)]))
    values = (Conditions(hash_seed=name) for name in names)
    if not (flip := sweep.Sweep(case, failure, EXPERIMENT).find(values, share)):
        return None
    fails, passes = (str(trial.conditions.hash_seed) for trial in (flip.failing, flip.passing))
    sweep.verdict(case, "hash-seed", flip, Factor("PYTHONHASHSEED", fails, passes))
    return lines.by_comparing(case, flip)
