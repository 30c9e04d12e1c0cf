from datetime import date, timedelta

from msgspec.structs import replace

from whyred.diagnosis.engine import moments
from whyred.diagnosis.engine.clues import uses
from whyred.trials.model.records import Footprint


def test_every_kind_of_day_lies_ahead_whatever_today_is():
    for today in (date(2027, 12, 31) + timedelta(n) for n in range(0, 1500, 97)):
        found = [at for at, _ in moments.calendar(today)]
        assert all(today < at.date() <= today + timedelta(4 * 366) for at in found)
        assert {(2, 29), (12, 31), (1, 31)} <= {(at.month, at.day) for at in found}


def test_the_days_on_which_clocks_change():
    days = {str(at.date()) for at, _ in moments.clock_changes(date(2027, 1, 1), "Europe/Berlin")}
    assert days == {"2027-03-27", "2027-03-28", "2027-10-30", "2027-10-31"}


def test_the_monotonic_clock_is_no_clue_for_dates():
    footprint = Footprint(names=frozenset({"time"}), calls=frozenset({"time.monotonic"}))
    assert not uses(footprint, "clock")
    assert uses(replace(footprint, calls=frozenset({"time.time"})), "clock")
