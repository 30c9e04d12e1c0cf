"""What the seeds, the clock, the zone and the locale share: a sweep, its proof, and its line."""

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from whyred.core.ids import file_of
from whyred.core.search.flips import REPEATS, Unsteady, find_flip
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.clues import uses
from whyred.diagnosis.engine.order_search import Hit, fails_like
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.model import Cause, Factor, Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Outcome, Start, Trial
from whyred.trials.replays import replay_command

GLANCE = 0.02  # Of the budget, for a factor that the victim was not seen to use
PLAIN_RUNS = 3  # A plain command leaves more to chance than a trial does.


class Flip(NamedTuple):
    failing: Trial
    passing: Trial
    failure: Failure
    replay: Trial  # `failing`, as it failed in fresh processes


class Sweep:
    """Runs the victim alone under one set of conditions after another."""

    def __init__(self, case: Case, failure: Failure | None, experiment: str) -> None:
        """Without a failure to go by, the first that fits the log is the one to explain."""
        self.case, self.experiment = case, experiment
        self.hit: Hit = fails_like(failure) if failure else case.is_the_logged_failure
        self.outcomes: dict[Conditions, Outcome] = {}
        self.latest, self.is_unsteady = failure, False
        self.start: Start = "imported"  # So that what is read at import sees the conditions too

    def trial(self, conditions: Conditions) -> Trial:
        victim = self.case.victim
        return Trial((victim,), replace(conditions, files=(file_of(victim),)), self.start)

    def runs(
        self, values: Iterable[Conditions]
    ) -> Generator[tuple[Conditions, bool | None], None, None]:
        with closing(self.case.race(self.experiment, map(self.trial, values))) as results:
            for trial, outcome in results:
                conditions = replace(trial.conditions, files=None)
                self.outcomes[conditions] = outcome
                self.latest = outcome.failure if self.hit(outcome) else self.latest
                yield conditions, self.hit(outcome) or (False if outcome.passed else None)

    def fails(self, conditions: Conditions) -> bool | None:
        ((_, failed),) = self.runs([conditions])
        return failed

    def find(self, values: Iterable[Conditions], share: float, at_least: int = 2) -> Flip | None:
        """Among as many of the values as fit in that share of the budget."""
        if self.is_unsteady:  # Each further check would give chance another go.
            return None
        try:
            found = find_flip(self.case.for_a_share(share, values, at_least), self.runs)
        except Unsteady:
            self.is_unsteady = True
            self.case.saw_by_chance(self.latest)
            return None
        if not found:
            return None
        if flip := self._confirm(*found):
            return flip
        if self.start == "fresh":
            return None
        self.start = "fresh"  # Packages that forks had imported beforehand made the difference.
        return self.find([*found, *self.outcomes], share)

    def _confirm(self, failing: Conditions, passing: Conditions) -> Flip | None:
        case, experiment = self.case, f"{self.experiment}, in a fresh process"
        failure = self.outcomes[failing].failure
        assert failure
        for form in _forms(case, self.trial(failing)):
            trials = [form] * (1 if form.plain is None else PLAIN_RUNS)
            with closing(case.race(experiment, trials)) as results:
                if not all(self.hit(outcome) for _, outcome in results):
                    continue
            control = replace(self.trial(passing), start="fresh", proof=True)
            if case.run(experiment, control).passed:
                return Flip(self.trial(failing), self.trial(passing), failure, form)
            break
        return None


def _forms(case: Case, trial: Trial) -> Iterable[Trial]:
    """The plainest first. Only the probe can set a clock or all seeds."""
    conditions, executor = trial.conditions, case.executor
    seeded = replace(conditions, hash_seed=conditions.hash_seed or executor.hash_seed)
    by_plugin = conditions.randomly_seed is not None and not uses(case.footprint, "entropy")
    if not conditions.clock and (by_plugin or conditions.random_seed is None):
        for each in dict.fromkeys([conditions, seeded]):
            plain = replace(each, files=None, random_seed=None)
            yield plain_trial(executor, replace(trial, conditions=plain))
    yield replace(trial, conditions=seeded, start="fresh", proof=True)


def verdict(case: Case, cause: Cause, flip: Flip, *factors: Factor, why: str = "") -> Verdict:
    """Also becomes the lead, so that a search for the line can be cut short."""
    proof = (
        f"With the failing value: fails {REPEATS} of {REPEATS}. With the passing one: passes "
        f"{REPEATS} of {REPEATS}. Confirmed in fresh processes."
    )
    case.lead = Verdict(
        cause,
        flip.failure,
        proof=f"{why} {proof}".strip(),
        replay=replay_command(case.executor, flip.replay),
        factors=factors,
        failing=flip.replay,
    )
    return case.lead
