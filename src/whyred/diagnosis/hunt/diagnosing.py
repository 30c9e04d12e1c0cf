"""Diagnose a failure that a hunt has seen, with the engine of `diagnose`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

from msgspec.structs import replace

from whyred.core.errors import OutOfBudget
from whyred.core.ids import Order
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.loop import find_cause
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.hunt.model import ObservedFailure
from whyred.diagnosis.hunt.observations import Observations
from whyred.diagnosis.model import Diagnosis
from whyred.diagnosis.registry import BY_NAME, CAUSES
from whyred.reports.model import LoggedFailure, LoggedRun
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.trial import Trial

SHARE, SLOW_SHARE = 0.15, 0.5  # Of the budget, for one diagnosis
SHORTEST, FEWEST_STARTS = 20.0, 10  # Seconds, and collections in fresh processes
MOST_GUESSES = 4
FLAKY_CAUSES = [cause for cause in CAUSES if cause.is_flaky]


def diagnose(
    executor: TrialExecutor, observations: Observations, observed: ObservedFailure
) -> Diagnosis:
    """Find the cause and the culprits. The state can wait until each failure has had its turn."""
    began, trials = time.monotonic(), executor.trials
    cause = BY_NAME.get(observed.angle)
    share = SLOW_SHARE if cause and cause.is_slow else SHARE
    with open_case(executor, observed, seconds_for(executor, share)) as case:
        if observed.failure:
            _use_what_is_known(case, observations, observed)
        find_cause(case, [cause] if cause and not observed.failure else FLAKY_CAUSES)
    verdict = case.lead
    if not verdict.confirmed:
        verdict = replace(
            verdict, cause="inconclusive", failure=verdict.failure or observed.failure
        )
    return Diagnosis(
        observed.victim,
        verdict,
        case.log.rows,
        notes=tuple(case.notes),
        trials=executor.trials - trials,
        seconds=time.monotonic() - began,
    )


def seconds_for(executor: TrialExecutor, share: float = SHARE) -> float:
    return max(share * executor.setup.budget, SHORTEST, FEWEST_STARTS * executor.collection_seconds)


@contextmanager
def open_case(executor: TrialExecutor, observed: ObservedFailure, seconds: float) -> Iterator[Case]:
    """Open a case whose work ends, without an error, after those seconds."""
    logged = None
    if seen := observed.failure:
        logged = LoggedFailure(seen.symptom, seen.phase, seen.exception, "", seen.frames)
    told = LoggedRun(observed.victim, observed.before, exact=True, failure=logged)
    alone = executor.submit(plain_trial(executor, Trial((observed.victim,))))
    if not observed.failure and observed.angle == "order":  # The case is only being reopened.
        alone.cancel()  # The case runs it again if it has a use for it.
    try:
        with executor.within(seconds, observed.victim):
            yield Case(executor, told, alone, order_name="the order that we tried", quick=True)
    except OutOfBudget:
        pass
    finally:
        alone.cancel()


def _use_what_is_known(case: Case, observations: Observations, observed: ObservedFailure) -> None:
    """Shorten the order, if a known culprit is enough. If no order is, the conditions count."""
    assert observed.failure
    victim, before = observed.victim, observed.before
    earlier, is_varied = set(before) - {victim}, observed.angle not in ("order", "repeat")
    known = (e.culprits for each in reversed(observations.findings) for e in each.verdict.effects)
    guesses: list[Order] = [(victim,)] if observed.angle == "repeat" else []
    guesses += islice(filter(earlier.issuperset, dict.fromkeys(known)), MOST_GUESSES)
    guesses = [guess for guess in guesses if guess != before] + ([before] if is_varied else [])
    with closing(case.executor.race(Trial((*guess, victim)) for guess in guesses)) as results:
        hit = next((t for t, outcome in results if fails_like(observed.failure)(outcome)), None)
    if hit:
        case.before = hit.order[:-1]
    elif is_varied or observed.conditions.after_itself:
        case.hint = replace(observed.conditions, files=None)
