"""From a sighting to its cause, with the machinery of `diagnose`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

from msgspec.structs import replace

from whyred.core.errors import OutOfBudget
from whyred.core.ids import Order
from whyred.diagnosis.causes.collision import search
from whyred.diagnosis.engine.case import Inquiry
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.engine.reasoning import reach_verdict
from whyred.diagnosis.hunt.model import Sighting
from whyred.diagnosis.hunt.observations import Ledger
from whyred.diagnosis.model import Diagnosis
from whyred.reports.model import LoggedFailure, Recollection
from whyred.trials.executor import Lab
from whyred.trials.model.trial import Trial

SHARE = 0.15  # Of the budget, for one diagnosis
LARGER_SHARES = {"collision": 0.6, "race": 0.4, "sets": 0.4}  # These need many fresh processes.
SHORTEST, FEWEST_STARTS = 20.0, 10  # Seconds, and collections in fresh processes
MOST_GUESSES = 4


def diagnose(lab: Lab, ledger: Ledger, sighting: Sighting) -> Diagnosis:
    """Up to a confirmed cause and culprits. The state can wait until each has had its turn."""
    began, trials = time.monotonic(), lab.trials
    share = LARGER_SHARES.get(sighting.angle, SHARE)
    with inquiring(lab, sighting, allowance(lab, share)) as inquiry:
        if sighting.failure:
            _aim(inquiry, ledger, sighting)
            inquiry.lead = reach_verdict(inquiry)
        else:
            inquiry.lead = search.explain(inquiry) or inquiry.lead
    verdict = inquiry.lead
    if not verdict.confirmed:
        verdict = replace(
            verdict, cause="inconclusive", failure=verdict.failure or sighting.failure
        )
    return Diagnosis(
        sighting.victim,
        verdict,
        inquiry.evidence,
        notes=tuple(inquiry.notes),
        trials=lab.trials - trials,
        seconds=time.monotonic() - began,
    )


def allowance(lab: Lab, share: float = SHARE) -> float:
    return max(share * lab.setup.budget, SHORTEST, FEWEST_STARTS * lab.collection_seconds)


@contextmanager
def inquiring(lab: Lab, sighting: Sighting, seconds: float) -> Iterator[Inquiry]:
    """It ends quietly after those seconds."""
    logged = None
    if seen := sighting.failure:
        logged = LoggedFailure(seen.symptom, seen.phase, seen.exception, "", seen.frames)
    told = Recollection(sighting.victim, sighting.before, exact=True, failure=logged)
    alone = lab.submit(plain_trial(lab, Trial((sighting.victim,))))
    try:
        with lab.within(seconds, sighting.victim):
            yield Inquiry(lab, told, alone, order_name="the order that we tried", quick=True)
    except OutOfBudget:
        pass
    finally:
        alone.cancel()


def _aim(inquiry: Inquiry, ledger: Ledger, sighting: Sighting) -> None:
    """Shorten the order, if a known culprit is enough. If no order is, the conditions count."""
    assert sighting.failure
    victim, before = sighting.victim, sighting.before
    earlier, is_varied = set(before) - {victim}, sighting.angle not in ("order", "repeat")
    known = (e.culprits for each in reversed(ledger.findings) for e in each.verdict.effects)
    guesses: list[Order] = [(victim,)] * (sighting.angle == "repeat")
    guesses += islice(filter(earlier.issuperset, dict.fromkeys(known)), MOST_GUESSES)
    guesses = [guess for guess in guesses if guess != before] + [before] * is_varied
    with closing(inquiry.lab.race(Trial((*guess, victim)) for guess in guesses)) as results:
        hit = next((t for t, outcome in results if fails_like(sighting.failure)(outcome)), None)
    if hit:
        inquiry.before = hit.order[:-1]
    elif is_varied or sighting.conditions.after_itself:
        inquiry.hint = replace(sighting.conditions, files=None)
