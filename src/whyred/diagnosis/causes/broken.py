"""The victim fails the same way whatever we vary."""

from contextlib import closing
from itertools import repeat

from whyred.core.ids import file_of
from whyred.core.search.odds import CONFIDENCE, rate_ruled_out, runs_to_call_broken
from whyred.diagnosis.causes.brittle import replay_alone
from whyred.diagnosis.engine.case import ALONE, ByChance, Case, Unproved
from whyred.diagnosis.engine.clues import may_vary_by_itself
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial

IMPORTED_RUNS = 2


def explain(case: Case, failure: Failure) -> Verdict:
    """To be called once nothing has made it pass. Raises Unproved if that could be chance."""
    if servers := case.executor.servers.used_by.get(case.victim):
        raise Unproved(
            f"It failed in every trial, but it uses {' and '.join(servers)}, whose contents we "
            "cannot put back. It may fail on what earlier runs have left there."
        )
    fewest, wanted = runs_to_call_broken(may_vary_by_itself(case.footprint))
    victim = case.victim
    # Forks after collection share what was drawn at import, so these collect anew.
    trial = Trial((victim,), Conditions(files=(file_of(victim),)), "imported")
    more = max(wanted - case.runs, IMPORTED_RUNS)
    trials = case.for_a_share(0.05, repeat(trial, more), max(fewest - case.runs, 0))
    with closing(case.race(ALONE, trials)) as results:
        for _, outcome in results:
            if outcome.passed:
                case.saw_by_chance(failure)
                raise ByChance(f"It failed in nearly all of {case.runs} trials, but not in all.")
            if outcome.failure and not fails_like(failure)(outcome):
                case.note("It does not always fail in the same way.")
    if passes := case.passes:
        raise Unproved(f"It passed in only {passes} of {case.runs} trials, for no proved reason.")
    return Verdict(
        "broken",
        failure,
        proof=f"It passed in none of {case.runs} trials, so with {CONFIDENCE:.0%} confidence "
        f"it passes by chance in less than {rate_ruled_out(case.runs) * 100:.2g}% of runs. "
        f"{case.varied}",
        replay=replay_alone(case, failure),
    )
