"""The victim flips with the local time zone, always or at some dates and times."""

from datetime import datetime
from pathlib import Path
from zoneinfo import TZPATH

from whyred.diagnosis.causes.clock import at
from whyred.diagnosis.engine import lines, moments
from whyred.diagnosis.engine import sweep as factor
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.clues import uses
from whyred.diagnosis.model import Factor, Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure

EXPERIMENT = "in other time zones"
FEW = 3


def explain(case: Case, failure: Failure | None, likely: bool) -> Verdict | None:
    now = datetime.now().replace(microsecond=0)
    zones = [spelled(zone) for zone in moments.ZONES][: None if likely else FEW]
    zones[1:] = sorted(zones[1:], key=lambda zone: zone != case.hint.zone)
    sweep = factor.Sweep(case, failure, EXPERIMENT)
    flip = sweep.find(
        (Conditions(zone=zone) for zone in zones), 0.05 if likely else factor.GLANCE, FEW
    )
    seasons = list(moments.seasons(now.date()))
    # A replay that sets only the zone must fail whenever it is run.
    if flip and all(sweep.fails(at(m, flip.failing.conditions.zone)) for m, _ in seasons):
        factor.verdict(case, "timezone", flip, _zone_factor(flip))
        return lines.by_switching(case, flip)
    if not (flip or (likely and uses(case.footprint, "clock"))):
        return None
    tries = [(moment, words, zones) for moment, words in seasons]
    for zone in moments.CHANGES:
        pair = [zones[0], spelled(zone)]
        tries += [(*each, pair) for each in moments.clock_changes(now.date(), zone)]
    tries += [(now, "at this date and time", zones)]
    tries.sort(key=lambda each: at(each[0]).clock != case.hint.clock)
    for moment, words, among in case.for_a_share(0.15, tries):
        if timed := sweep.find([at(moment, zone) for zone in among], 0.05, len(among)):
            factors = [_zone_factor(timed), *_clock_factor(sweep, timed, moment)]
            factor.verdict(case, "timezone", timed, *factors, why=f"It fails there {words}.")
            return lines.by_switching(case, timed)
    if flip:  # Shifting the clock spoils it, as when it compares ours with a child's.
        factor.verdict(case, "timezone", flip, _zone_factor(flip))
        case.note("The replay may fail only at some times of the day or the year.")
        return lines.by_switching(case, flip)
    return None


def _zone_factor(flip: factor.Flip) -> Factor:
    return Factor("TZ", str(flip.failing.conditions.zone), str(flip.passing.conditions.zone))


def _clock_factor(sweep: factor.Sweep, flip: factor.Flip, fails: datetime) -> list[Factor]:
    """With a moment at which it passes in the failing zone, if we find one."""
    today, zone = datetime.now().date(), flip.failing.conditions.zone
    others = [moments.ordinary(today), *(moment for moment, _ in moments.seasons(today))]
    passes = next((m for m in others if sweep.fails(at(m, zone)) is False), None)
    return [Factor("clock", str(fails), str(passes))] if passes else []


def spelled(zone: str) -> str:
    is_known = any(Path(folder, zone).exists() for folder in TZPATH)
    return zone if is_known else moments.ZONES[zone]
