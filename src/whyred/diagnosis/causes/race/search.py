"""Delay one line after another, and compare how often the victim fails."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import repeat

from msgspec.structs import replace

from whyred.core.search.odds import Tally, interval
from whyred.diagnosis.causes.race import delays
from whyred.diagnosis.engine.case import ALONE, TRACED, Case
from whyred.diagnosis.engine.cause import (
    EXPECTED,
    INDICATED,
    LIKELY,
    POSSIBLE,
    Claim,
    Estimate,
    Search,
)
from whyred.diagnosis.engine.clues import uses
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.engine.proof import alone_trial, confirm, ordered_forms, tries_for
from whyred.diagnosis.engine.rates import RateSearch, Shift
from whyred.diagnosis.model import Factor, Rate, Verdict
from whyred.trials.model.conditions import Conditions, Delay, Line, Timing
from whyred.trials.model.trial import Outcome, Trial

EXPERIMENT = "with disturbed timing"
NATURAL_RUNS, FEWEST_NATURAL, USUAL_TRIALS = 30, 6, 110
DELAY_RUNS, PRESSURE_RUNS, SURVEYS = 2, 4, 3
MOST_LINES, MORE_TRIES = 3, 12  # To name, and delays to try once one is proved
QUICK_TEST, SLOW_TEST = 0.2, 1.0  # Seconds; for a slow one, a second line is not worth the wait.
# A test that has never passed is most likely broken. It gets so many delays, and then more only
# within this share of the budget.
FEWEST_DELAYS, IF_NEVER_PASSED = 12, 0.05
POOLS = ("multiprocessing.pool.", "concurrent.futures.")
SWITCHING = Timing(switch_interval=1e-6)
PRESSURES = (Timing(one_core=True), Timing(one_core=True, load=True))


def searches(case: Case) -> list[Search]:
    def estimate(*, with_failure: bool) -> Estimate | None:
        footprint = case.footprint
        if bool(case.failure) != with_failure or not footprint.started:
            return None
        if case.hint.timing:
            return Estimate(INDICATED)
        if not case.failure:
            return Estimate(POSSIBLE, USUAL_TRIALS)
        # Where threads sleep for random times, a seed only decides who wins, so this goes first.
        if uses(footprint, "sleep"):
            return Estimate(EXPECTED, 10)
        return Estimate(LIKELY, USUAL_TRIALS)

    # A failure that turns up later makes a second, deeper search worthwhile.
    estimates = (partial(estimate, with_failure=each) for each in (False, True))
    return [Search(each, lambda: _search(case)) for each in estimates]


def _search(case: Case) -> Claim | None:
    claims = _TimingSearch(case).claims()

    def name_more_lines() -> None:
        if not case.quick and case.allowance.seconds_alone <= SLOW_TEST:
            for claim in claims:
                confirm(case, claim)

    first = next(claims, None)
    return first and first._replace(explain=name_more_lines)


class _TimingSearch:
    def __init__(self, case: Case) -> None:
        self.case, self.failure = case, case.failure
        self.is_flaky = bool((case.failure or case.logged) and case.log.passes)
        self.shifts: list[Shift[Timing]] = []
        self.delays: list[Delay] = []
        self.confirmed: dict[Timing, Trial | None] = {}

    def claims(self) -> Iterator[Claim]:
        """Yield a claim for each timing that is proved. Each includes the earlier ones."""
        allowance = self.case.allowance
        rates = RateSearch[Timing](self.runs, self.natural(), allowance.risk)
        for shift in rates.shifts(allowance.in_time(self.timings())):
            self.shifts.append(shift)
            if claim := self.claim(rates.tallies):
                yield claim

    def natural(self) -> Tally:
        """Measure how often it fails as it is, in a small part of the turn."""
        case = self.case
        in_time = case.allowance.trials_in_turn("collected") // 6
        wanted = max(FEWEST_NATURAL, min(NATURAL_RUNS, in_time))
        if not case.log.passes and case.allowance.seconds_alone > SLOW_TEST:
            wanted = FEWEST_NATURAL  # The runs with delays would show a rare pass as well.
        list(self.runs(repeat(None, wanted - len(case.baseline))))
        hit = fails_like(self.failure) if self.failure else lambda _: False
        return Tally(sum(map(hit, case.baseline)), len(case.baseline))

    def runs(
        self, values: Iterable[Timing | None]
    ) -> Generator[tuple[Timing | None, bool | None], None, None]:
        case = self.case
        with closing(case.executor.race(map(self._trial, values))) as results:
            for trial, outcome in results:
                timing = trial.conditions.timing
                case.log.add(EXPERIMENT if timing else ALONE, trial, outcome)
                case.executor.progress(f"looking for a race: {_in_words(timing)}")
                if not timing:
                    case.baseline.append(outcome)
                if not self.failure and case.is_the_logged_failure(outcome):
                    self.failure = outcome.failure
                hit = self.failure is not None and fails_like(self.failure)(outcome)
                yield timing, hit or (False if outcome.passed else None)

    def timings(self) -> Iterator[tuple[Timing, int]]:
        """Delays come first: they name a line, and mostly decide the outcome."""
        case = self.case
        survey = Trial((case.victim,), record="thread_steps")
        for _ in range(SURVEYS):  # A crash or a hang loses the record.
            if steps := (traced := case.run(TRACED, survey)).thread_steps:
                break
        if steps and self._is_changed_by_watching(traced, steps[0].line):
            case.note("Merely watching its threads and children changes its outcome.")
            return
        is_slow = case.allowance.seconds_alone > SLOW_TEST
        has_pool = any(call.startswith(POOLS) for call in case.footprint.calls)
        self.delays = list(
            delays.delays(steps, is_flaky=self.is_flaky, is_slow=is_slow, has_pool=has_pool)
        )
        spare_tries, pressed = MORE_TRIES, False
        for delay in affordable(case, self.delays):
            named = {timing.delay.line for timing in self._proved() if timing.delay}
            spare_tries -= bool(named)
            is_long = delay.times > 1 or delay.seconds in delays.LONGER
            if named and (is_long or not spare_tries or len(named) >= MOST_LINES):
                return
            if is_long and not pressed:
                pressed = True
                yield from self._pressures()
            if delay.line not in named:
                yield (
                    Timing(delay=delay),
                    DELAY_RUNS if case.allowance.seconds_alone < QUICK_TEST else 1,
                )
        if not (pressed or self.shifts):
            yield from self._pressures()

    def claim(self, tallies: dict[Timing | None, Tally]) -> Claim | None:
        case, failure = self.case, self.failure
        assert failure
        raising = [shift.high for shift in self.shifts if shift.high]
        raising.sort(key=lambda timing: -tallies[timing].rate)
        failing = next(filter(None, (self._confirm(t, tallies[t]) for t in raising)), None)
        if raising and not failing:
            return None
        red = failing or self._despite_the_cure() or alone_trial(case)
        rates = (_rate(timing, tallies[timing]) for timing in (None, *self._proved()))
        verdict = Verdict(
            "race",
            failure,
            proof="Only the timing differed between those runs, and chance cannot give that gap.",
            factors=tuple(factor for shift in self.shifts for factor in _factors(shift)),
            rates=tuple(rates),
            failing=failing if not tallies[None].hits else None,
        )
        return Claim(verdict, red, tries=tries_for(tallies[None]))

    def _despite_the_cure(self) -> Trial | None:
        """Find a delay that fails it even on one core, since a plain run depends on the load."""
        cure = next((each.low for each in self.shifts if each.low and not each.low.delay), None)
        for delay in self.delays[:MORE_TRIES] if cure else ():
            timing = replace(cure or Timing(), delay=delay)
            with closing(self.runs([timing] * SURVEYS)) as results:
                is_steady = all(hit for _, hit in results)
            if is_steady and (trial := self._confirm(timing, Tally(SURVEYS, SURVEYS))):
                return trial
        return None

    def _is_changed_by_watching(self, traced: Outcome, line: Line) -> bool:
        """Check whether the means of a delay, such as a variable, flip it with no delay at all."""
        natural = {outcome.status for outcome in self.case.baseline}
        if traced.status in natural:
            return False
        control = self._trial(Timing(delay=Delay(line, "thread", 0)))
        with closing(self.case.run_all(TRACED, [control] * SURVEYS)) as results:
            return all(outcome.status not in natural for _, outcome in results)

    def _proved(self) -> list[Timing]:
        return list(dict.fromkeys(filter(None, (t for s in self.shifts for t in (s.high, s.low)))))

    def _pressures(self) -> Iterator[tuple[Timing, int]]:
        switching = [SWITCHING] if self.case.footprint.started & {"thread", "process"} else []
        for timing in (*switching, *PRESSURES):
            if self.case.log.passes and not self.shifts:
                yield timing, PRESSURE_RUNS

    def _trial(self, timing: Timing | None) -> Trial:
        if not timing:
            return self.case.solo
        return Trial((self.case.victim,), Conditions(timing=timing))

    def _confirm(self, timing: Timing, tally: Tally) -> Trial | None:
        """Return a form of that timing's trial that fails in a fresh process."""
        case, failure = self.case, self.failure
        assert failure
        if timing not in self.confirmed:
            forms = ordered_forms(case.executor, self._trial(timing))
            trials = (form for form in forms for _ in range(tries_for(tally)))
            experiment = f"{EXPERIMENT}, in a fresh process"
            runs = ((trial, case.run(experiment, trial)) for trial in trials)
            self.confirmed[timing] = next((t for t, o in runs if fails_like(failure)(o)), None)
        return self.confirmed[timing]


def affordable(case: Case, candidates: list[Delay]) -> Iterator[Delay]:
    """Yield all of them, unless it has never passed and they take long."""
    budget, is_slow = case.executor.budget, case.allowance.seconds_alone > QUICK_TEST
    deadline = budget.clock() + IF_NEVER_PASSED * budget.seconds
    for tried, delay in enumerate(candidates):
        is_late = is_slow and tried >= FEWEST_DELAYS and budget.clock() > deadline
        if is_late and not (case.log.passes or case.green_commit):
            case.untried.append(
                f"To look for a race, we tried the {tried} likeliest of {len(candidates)} delays. "
                "Raise --budget to try more."
            )
            return
        yield delay


def _rate(timing: Timing | None, tally: Tally) -> Rate:
    low, high = (round(bound, 3) for bound in interval(tally))
    return Rate(_in_words(timing), tally.hits, tally.runs, low, high)


def _factors(shift: Shift[Timing]) -> list[Factor]:
    """Return one factor for each line at which a delay took part."""
    lines = [timing.delay.line for timing in shift[::-1] if timing and timing.delay]
    fails, passes = _in_words(shift.high), _in_words(shift.low)
    factor = Factor("timing", fails, passes)
    return [replace(factor, used_at=line) for line in lines] or [factor]


def _in_words(timing: Timing | None) -> str:
    if not timing:
        return "as it is"
    if timing.delay:
        return _delay_in_words(timing.delay)
    if timing.switch_interval:
        return "threads switching as often as they can"
    return "on one core, shared with busy processes" if timing.load else "on one core"


def _delay_in_words(delay: Delay) -> str:
    where = {"thread": "before", "task": "in the await at", "child": "in the child started at"}
    times = (
        f", {delay.times} times" if delay.times > 1 else ", in one process" if delay.once else ""
    )
    return f"a delay of {delay.seconds * 1000:,.0f} ms {where[delay.of]} {delay.line}{times}"
