"""Ask, of one candidate after another, whether it brings about one particular outcome."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import chain

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.core.search.odds import Tally, differs, tries_to_clear
from whyred.core.search.shrinking import isolate, shrink
from whyred.core.search.turns import in_turns
from whyred.diagnosis.engine.case import ALONE, ALONE_FRESH, ByChance, Case, Unproved
from whyred.trials.model.trial import Failure, Outcome, Start, Trial

Hit = Callable[[Outcome], bool]
STEADINESS_CHECKS = 3
MANY = 4  # Parts of an order, each of which is needed


class ManyNeeded(Exception):
    """Many parts of the order are needed, so cutting it down will take long."""


def fails_like(failure: Failure) -> Hit:
    return lambda seen: seen.failure is not None and seen.failure.signature == failure.signature


def passes(outcome: Outcome) -> bool:
    return outcome.passed


class OrderSearch:
    """Candidates are tests to run before the victim, unless `trial_of` makes something else.

    A trial "hits" if it gives the outcome that we are after, which may be a pass.
    """

    def __init__(
        self, case: Case, hit: Hit, trial_of: Callable[[Order], Trial] | None = None
    ) -> None:
        self.case, self.hit = case, hit
        self.trial_of = trial_of or (lambda tests: Trial((*tests, case.victim)))
        self.pool = case.others  # Where to look, when no order is known to hit
        self.blockers: set[str] = set()  # Tests that crash or hang before the victim's turn
        self.misses: Counter[int] = Counter()  # By hash, since candidates can be long
        self.other_failures: list[tuple[Order, Outcome]] = []
        self.latest = Outcome("not-run")
        self.known: Order = ()  # The smallest candidate that has hit
        self.tries = 1
        self.checks = 0
        self.stops_at_many = False  # Whether `narrow` raises ManyNeeded, once
        self.on_progress: Callable[[Order], None] = lambda _: None
        self.on_unsteady: Callable[[], None] = lambda: None  # Before the search turns to rates

    def first(
        self, candidates: Iterable[Order], experiment: str = "search", *, pause: bool = False
    ) -> Order | None:
        """Try each candidate once, and return the first that hits."""
        asked: list[Order] = []

        def trials() -> Iterable[Trial]:
            for candidate in candidates:
                asked.append(candidate)
                yield self._trial(candidate, pause)

        with closing(self.case.run_all(experiment, trials())) as results:
            for index, (_, outcome) in enumerate(results):
                candidate = asked[index]
                while outcome.blocker and outcome.blocker not in self.blockers:
                    self.blockers.add(outcome.blocker)
                    outcome = self.case.run(experiment, self._trial(candidate, pause))
                if outcome.blocker and len(candidate) > 2:  # It began before we knew of that one.
                    outcome = self.case.run(experiment, self._trial(candidate, pause))
                if self.judge(candidate, outcome):
                    return candidate
        return None

    def judge(self, candidate: Order, outcome: Outcome) -> bool:
        self.latest = outcome
        if self.hit(outcome):
            return True
        self.misses[hash(candidate)] += 1
        if outcome.failure:
            self.other_failures.append((candidate, outcome))
        return False

    def narrow(self, cleared: Order, suspects: Order) -> Order:
        """Return a minimal part of `cleared + suspects`, which has hit."""
        self._advance(cleared + suspects)
        return isolate(cleared, suspects, self._first_of_enough_tries)

    def narrow_again(self, culprits: Order, record: Tally) -> Order:
        """Check that each is needed, with as many tries as the culprits' own record calls for."""
        self.tries, self.checks = max(self.tries, tries_to_clear(record)), STEADINESS_CHECKS
        return shrink(culprits, self._first_of_enough_tries)

    def compare(
        self, culprits: Order, experiment: str, start: Start = "collected", head_start: int = 0
    ) -> tuple[Tally, Tally]:
        """Run with and without them, until chance is ruled out. Raises ByChance if it is not."""
        return self.weigh(*self.sides(culprits, start), experiment, head_start)

    def sides(self, culprits: Order, start: Start = "collected") -> tuple[Trial, Trial]:
        """Return the trial without the culprits, and the one with them."""
        after = replace(self._trial(culprits, False), start=start, resume=False)
        return self.case.executor.begun_like(replace(self.trial_of(()), start=start), after), after

    def weigh(
        self, without: Trial, after: Trial, experiment: str, head_start: int = 0
    ) -> tuple[Tally, Tally]:
        """Compare two trials.

        The caller will run each side `head_start` more times, and check that these agree. Only the
        tally of `after` includes those runs.
        """
        case = self.case
        is_baseline = without == Trial((case.victim,))
        baseline, suspect = Tally(0, head_start), Tally(head_start, head_start)
        # Earlier runs count only against the claim: something may have drifted since.
        if is_baseline and any(hits := list(map(self.hit, case.baseline))):
            baseline = Tally(sum(hits), len(hits) + head_start)
        trials = chain([without] * head_start, in_turns(after, without))

        risk = case.allowance.risk
        case.executor.progress(experiment)
        is_brief = case.allowance.seconds_of(after.order) < 3 * case.allowance.seconds_alone
        are_idle = is_baseline and is_brief and all(each.was_idle for each in case.baseline)
        with closing(case.executor.race(trials, are_idle=are_idle)) as results:
            while (verdict := differs(baseline, suspect, false_claims=risk.level)) is None:
                trial, outcome = next(results)
                if outcome.refused or (trial is without and outcome.status == "not-run"):
                    raise Unproved(f"We could not compare the two orders: {outcome.reason}.")
                alone = ALONE_FRESH if without.proof else ALONE
                case.log.add(alone if trial is without else experiment, trial, outcome)
                (baseline if trial is without else suspect).add(self.hit(outcome))
                if trial is without and is_baseline:
                    case.baseline.append(outcome)
        risk.record(verdict)
        baseline.runs -= head_start
        if not verdict:
            hit, runs = suspect.hits - head_start, suspect.runs - head_start
            if self.hit is passes:
                baseline, hit = baseline.inverse, runs - hit
            raise ByChance(
                f"It failed {baseline.hits} of {baseline.runs} times alone, and {hit} of {runs} "
                "times with the best suspects. Chance could give that."
            )
        return baseline, suspect

    def _first_of_enough_tries(self, candidates: Iterable[Order]) -> Order | None:
        waiting = list(candidates)
        parts = len(waiting)
        while waiting := [c for c in waiting if self.misses[hash(c)] < self.tries]:
            if found := self.first(waiting):
                return self._advance(found)
            self._check_steadiness()
        if self.stops_at_many and parts >= MANY:
            self.stops_at_many = False
            raise ManyNeeded
        return None

    def _check_steadiness(self) -> None:
        """Misses mean little if even the known order hits only at times."""
        if self.checks < STEADINESS_CHECKS:
            self.checks += 1
            if not self.first([self.known]):
                self.checks = STEADINESS_CHECKS
                self.on_unsteady()
                self.tries = tries_to_clear(self.compare(self.known, "after the suspects")[1])

    def _advance(self, known: Order) -> Order:
        self.known = known
        self.on_progress(known)
        return known

    def _trial(self, candidate: Order, pause: bool) -> Trial:
        if self.blockers and len(candidate) > 2:
            candidate = tuple(test for test in candidate if test not in self.blockers)
        # Tries from one checkpoint would all share the same luck before it.
        return replace(self.trial_of(candidate), pause=pause, resume=self.tries == 1)
