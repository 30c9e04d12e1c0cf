"""The victim flips with PYTHONHASHSEED, which decides the order of sets of strings."""

from whyred.causes import consumer, factor
from whyred.causes.inquiry import Inquiry
from whyred.model.conditions import Conditions
from whyred.model.diagnosis import Factor, Verdict
from whyred.model.trial import Failure
from whyred.search.clues import uses
from whyred.search.odds import runs_to_find

EXPERIMENT = "with other hash seeds"
FEW, LOOK = 6, 24  # Each seed costs a fresh process.
SEARCH = runs_to_find(1 / 100)


def explain(inquiry: Inquiry, failure: Failure | None, likely: bool) -> Verdict | None:
    return _sweep(
        inquiry, failure, range(LOOK if likely else FEW), 0.1 if likely else factor.GLANCE
    )


def explain_rare(inquiry: Inquiry, failure: Failure | None) -> Verdict | None:
    """Go on to a seed in a hundred, if there is reason to."""
    if failure and not inquiry.passes:  # Only if its failure moves with the seed
        messages = {each.message for each in inquiry.failures[EXPERIMENT]}
        is_worth_it = len(messages) > 1 and uses(inquiry.footprint, "sets")
    elif failure:
        is_worth_it = not inquiry.forks_disagree
    else:
        in_libraries = inquiry.logged and {"set", "hash"} & inquiry.footprint.library_names
        is_worth_it = uses(inquiry.footprint, "sets") or bool(in_libraries)
    done = inquiry.endings[EXPERIMENT].total()
    seeds = [0, *range(min(done, LOOK), SEARCH)]
    return _sweep(inquiry, failure, seeds, 1) if is_worth_it else None


def _sweep(
    inquiry: Inquiry, failure: Failure | None, seeds: range | list[int], share: float
) -> Verdict | None:
    known = inquiry.hint.hash_seed, inquiry.lab.hash_seed
    names = dict.fromkeys(filter(None, [*known, *map(str, seeds)]))
    values = (Conditions(hash_seed=name) for name in names)
    if not (flip := factor.Sweep(inquiry, failure, EXPERIMENT).find(values, share)):
        return None
    fails, passes = (str(trial.conditions.hash_seed) for trial in (flip.failing, flip.passing))
    factor.verdict(inquiry, "hash-seed", flip, Factor("PYTHONHASHSEED", fails, passes))
    return consumer.by_comparing(inquiry, flip)
