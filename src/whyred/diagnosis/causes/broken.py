"""The victim fails the same way whatever we vary."""

from contextlib import closing
from itertools import repeat

from whyred.core.ids import file_of
from whyred.core.search.odds import CONFIDENCE, rate_ruled_out, runs_to_call_broken
from whyred.diagnosis.causes.brittle import replay_alone
from whyred.diagnosis.engine.case import ALONE, ByChance, Inquiry, Unproved
from whyred.diagnosis.engine.clues import may_vary_by_itself
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial

IMPORTED_RUNS = 2


def explain(inquiry: Inquiry, failure: Failure) -> Verdict:
    """To be called once nothing has made it pass. Raises Unproved if that could be chance."""
    if servers := inquiry.lab.servers.used_by.get(inquiry.victim):
        raise Unproved(
            f"It failed in every trial, but it uses {' and '.join(servers)}, whose contents we "
            "cannot put back. It may fail on what earlier runs have left there."
        )
    fewest, wanted = runs_to_call_broken(may_vary_by_itself(inquiry.footprint))
    victim = inquiry.victim
    # Forks after collection share what was drawn at import, so these collect anew.
    trial = Trial((victim,), Conditions(files=(file_of(victim),)), "imported")
    more = max(wanted - inquiry.runs, IMPORTED_RUNS)
    trials = inquiry.for_a_share(0.05, repeat(trial, more), max(fewest - inquiry.runs, 0))
    with closing(inquiry.race(ALONE, trials)) as results:
        for _, outcome in results:
            if outcome.passed:
                inquiry.saw_by_chance(failure)
                raise ByChance(f"It failed in nearly all of {inquiry.runs} trials, but not in all.")
            if outcome.failure and not fails_like(failure)(outcome):
                inquiry.note("It does not always fail in the same way.")
    if passes := inquiry.passes:
        raise Unproved(
            f"It passed in only {passes} of {inquiry.runs} trials, for no proved reason."
        )
    return Verdict(
        "broken",
        failure,
        proof=f"It passed in none of {inquiry.runs} trials, so with {CONFIDENCE:.0%} confidence "
        f"it passes by chance in less than {rate_ruled_out(inquiry.runs) * 100:.2g}% of runs. "
        f"{inquiry.varied}",
        replay=replay_alone(inquiry, failure),
    )
