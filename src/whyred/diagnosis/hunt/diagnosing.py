"""From a sighting to its cause, with the machinery of `diagnose`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

from msgspec.structs import replace

from whyred.core.errors import OutOfBudget
from whyred.core.ids import Order
from whyred.diagnosis.causes.collision import search
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.engine.reasoning import reach_verdict
from whyred.diagnosis.hunt.model import ObservedFailure
from whyred.diagnosis.hunt.observations import Observations
from whyred.diagnosis.model import Diagnosis
from whyred.reports.model import LoggedFailure, LoggedRun
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.trial import Trial

SHARE = 0.15  # Of the budget, for one diagnosis
LARGER_SHARES = {"collision": 0.6, "race": 0.4, "sets": 0.4}  # These need many fresh processes.
SHORTEST, FEWEST_STARTS = 20.0, 10  # Seconds, and collections in fresh processes
MOST_GUESSES = 4


def diagnose(executor: TrialExecutor, ledger: Observations, observed: ObservedFailure) -> Diagnosis:
    """Up to a confirmed cause and culprits. The state can wait until each has had its turn."""
    began, trials = time.monotonic(), executor.trials
    share = LARGER_SHARES.get(observed.angle, SHARE)
    with inquiring(executor, observed, allowance(executor, share)) as case:
        if observed.failure:
            _aim(case, ledger, observed)
            case.lead = reach_verdict(case)
        else:
            case.lead = search.explain(case) or case.lead
    verdict = case.lead
    if not verdict.confirmed:
        verdict = replace(
            verdict, cause="inconclusive", failure=verdict.failure or observed.failure
        )
    return Diagnosis(
        observed.victim,
        verdict,
        case.evidence,
        notes=tuple(case.notes),
        trials=executor.trials - trials,
        seconds=time.monotonic() - began,
    )


def allowance(executor: TrialExecutor, share: float = SHARE) -> float:
    return max(share * executor.setup.budget, SHORTEST, FEWEST_STARTS * executor.collection_seconds)


@contextmanager
def inquiring(executor: TrialExecutor, observed: ObservedFailure, seconds: float) -> Iterator[Case]:
    """It ends quietly after those seconds."""
    logged = None
    if seen := observed.failure:
        logged = LoggedFailure(seen.symptom, seen.phase, seen.exception, "", seen.frames)
    told = LoggedRun(observed.victim, observed.before, exact=True, failure=logged)
    alone = executor.submit(plain_trial(executor, Trial((observed.victim,))))
    try:
        with executor.within(seconds, observed.victim):
            yield Case(executor, told, alone, order_name="the order that we tried", quick=True)
    except OutOfBudget:
        pass
    finally:
        alone.cancel()


def _aim(case: Case, ledger: Observations, observed: ObservedFailure) -> None:
    """Shorten the order, if a known culprit is enough. If no order is, the conditions count."""
    assert observed.failure
    victim, before = observed.victim, observed.before
    earlier, is_varied = set(before) - {victim}, observed.angle not in ("order", "repeat")
    known = (e.culprits for each in reversed(ledger.findings) for e in each.verdict.effects)
    guesses: list[Order] = [(victim,)] * (observed.angle == "repeat")
    guesses += islice(filter(earlier.issuperset, dict.fromkeys(known)), MOST_GUESSES)
    guesses = [guess for guess in guesses if guess != before] + [before] * is_varied
    with closing(case.executor.race(Trial((*guess, victim)) for guess in guesses)) as results:
        hit = next((t for t, outcome in results if fails_like(observed.failure)(outcome)), None)
    if hit:
        case.before = hit.order[:-1]
    elif is_varied or observed.conditions.after_itself:
        case.hint = replace(observed.conditions, files=None)
