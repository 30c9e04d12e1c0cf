"""The victim flips with the date or the time of day."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from itertools import islice

from whyred.diagnosis.engine import lines, moments
from whyred.diagnosis.engine import sweep as factor
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.clues import uses
from whyred.diagnosis.model import Factor, Verdict
from whyred.trials.model.conditions import Clock, Conditions
from whyred.trials.model.trial import Failure

EXPERIMENT = "at other dates and times"
MOST_CROSSINGS = 8
FEW = ("on an ordinary day", "on a 31st, before a shorter month", "on the last day of a year")


def explain(case: Case, failure: Failure | None, likely: bool) -> Verdict | None:
    now = datetime.now().replace(microsecond=0)
    kinds = moments_around(now, likely=likely, ahead=not failure or case.is_unsteady)
    sweep = factor.Sweep(case, failure, EXPERIMENT)
    values = sorted(map(at, kinds), key=lambda each: each.clock != case.hint.clock)
    if not (flip := sweep.find(values, 0.15 if likely else factor.GLANCE)):
        return None
    fails, passes = (_moment(trial.conditions) for trial in (flip.failing, flip.passing))
    why = f"It fails {kinds[fails]}."
    if change := _lasting_change(sweep, fails, passes):
        if uses(case.footprint, "other clocks") or "process" in case.footprint.started:
            case.note(
                "Its outcome changes once the clock is far enough off, but it also sees clocks "
                "that we cannot shift, such as a file's time, so that proves nothing."
            )
            return None
        why = change
    factor.verdict(case, "clock", flip, Factor("clock", str(fails), str(passes)), why=why)
    return lines.by_switching(case, flip)


def at(moment: datetime, zone: str | None = None, crossing: int = 0) -> Conditions:
    return Conditions(clock=Clock(moment.isoformat(), crossing), zone=zone)


def _moment(conditions: Conditions) -> datetime:
    assert conditions.clock
    return datetime.fromisoformat(conditions.clock.at)


def moments_around(now: datetime, *, likely: bool, ahead: bool) -> dict[datetime, str]:
    today = now.date()
    found: Iterable[tuple[datetime, str]] = moments.calendar(today)
    far = moments.far_off(today, ahead=ahead)
    if likely:
        changes = (pair for zone in moments.CHANGES for pair in moments.clock_changes(today, zone))
        found = [*found, *changes, *far]
    else:
        found = [*(pair for pair in found if pair[1] in FEW), *islice(far, 2, 3)]
    kinds = {now: "at this date and time"}
    for moment, words in found:
        kinds.setdefault(moment, words)
    return kinds


def _lasting_change(sweep: factor.Sweep, fails: datetime, passes: datetime) -> str | None:
    """In words, if the two lie either side of one date, and not on different kinds of day."""
    (early, late), later_fails = sorted([fails, passes]), fails > passes
    beyond = [moments.ordinary((late + timedelta(days)).date()) for days in (0, 130, 400)]
    before = [moments.ordinary((early - timedelta(days)).date()) for days in (200, 500)]
    if any(sweep.fails(at(moment)) is not later_fails for moment in beyond):
        return None
    days = [late - timedelta(n) for n in reversed(range((late - early).days + 1))]

    def is_changed(day: datetime) -> bool:
        return sweep.fails(at(day)) is later_fails

    first = days[bisect_left(days, True, hi=len(days) - 1, key=is_changed)]
    since = ", and on some earlier dates" * any(map(is_changed, before))
    return f"It {'fails' if later_fails else 'passes'} from {first.date()} on{since}."


def explain_crossing(case: Case, failure: Failure | None) -> Verdict | None:
    """Two reads of the clock can lie either side of midnight, or just of a second."""
    sweep = factor.Sweep(case, failure, EXPERIMENT)
    boundaries = moments.boundaries(date.today())
    midway = boundaries["a second"].replace(microsecond=500_000)
    reads = case.run(EXPERIMENT, sweep.trial(at(midway))).clock_reads
    for read in case.for_a_share(0.05, range(2, min(reads, MOST_CROSSINGS) + 1)):
        if not sweep.fails(at(boundaries["a year"], crossing=read)):
            continue
        # The control is held and let go just the same, with no boundary there.
        kinds = {at(moment, crossing=read): words for words, moment in boundaries.items()}
        if flip := sweep.find([at(midway, crossing=read), *kinds], 0.05, len(kinds) + 1):
            fails = _moment(flip.failing.conditions)
            if fails == midway:
                continue
            found = Factor("clock", f"reaching {fails} at its read number {read}", str(midway))
            why = f"It fails when {kinds[at(fails, crossing=read)]} ends between two reads."
            factor.verdict(case, "clock", flip, found, why=why)
            return lines.by_switching(case, flip, [at(fails - timedelta(seconds=0.9))])
    return None
