"""The moments and zones at which code tends to go wrong. Moments are in local time."""

from calendar import isleap
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from itertools import count

from whyred.trials.model.conditions import Clock, Conditions

NOON, LATE, EARLY = time(12), time(23, 59, 30), time(0, 0, 30)
SUNDAY = 6

# Each with its rule, for a machine that has no zone database. Windows needs names of 3 letters.
ZONES = {
    "UTC": "UTC0",
    "America/Los_Angeles": "PST8PDT,M3.2.0,M11.1.0",
    "Pacific/Kiritimati": "LIN-14",
    "Pacific/Pago_Pago": "SST11",
    "Europe/Berlin": "CET-1CEST,M3.5.0,M10.5.0/3",
    "Asia/Kathmandu": "NPT-5:45",
    "Australia/Sydney": "AES-10AED,M10.1.0,M4.1.0/3",
}


def _date(month: int, number: int) -> Callable[[date], bool]:
    return lambda day: (day.month, day.day) == (month, number)


def _weekday(number: int) -> Callable[[date], bool]:
    return lambda day: day.weekday() == number and 13 <= day.day <= 22


def _sunday(month: int, first: int, shift: int = 0) -> Callable[[date], bool]:
    """Match the day `shift` days after the month's first Sunday from the date `first` on."""

    def fits(day: date) -> bool:
        sunday = day - timedelta(shift)
        return (sunday.month, sunday.weekday()) == (month, SUNDAY) and 0 <= sunday.day - first < 7

    return fits


def is_ordinary(day: date) -> bool:
    return _weekday(2)(day) and day.month not in (2, 3, 11)


# In words, at which times, and on which days; the plainest kinds first
KINDS: tuple[tuple[str, tuple[time, ...], Callable[[date], bool]], ...] = (
    ("on an ordinary day", (NOON,), is_ordinary),
    ("in the last minute of an hour", (time(12, 59, 59),), is_ordinary),
    ("at that time of day", (time(3, 5, 5), time(8, 30), time(15, 45), time(19)), is_ordinary),
    ("late in a second", (time(12, 30, 30, 600_000),), is_ordinary),
    ("just before midnight", (LATE,), is_ordinary),
    ("just after midnight", (EARLY,), is_ordinary),
    ("on a Monday", (NOON,), _weekday(0)),
    ("on a Friday", (NOON,), _weekday(4)),
    ("on a Saturday", (NOON,), _weekday(5)),
    ("on a Sunday", (NOON,), _weekday(SUNDAY)),
    ("in January", (NOON,), _date(1, 15)),
    ("in February", (NOON,), _date(2, 15)),
    ("in July", (NOON,), _date(7, 15)),
    ("in December", (NOON,), _date(12, 15)),
    ("on the first day of a month", (NOON,), _date(6, 1)),
    ("on the last day of a month", (NOON,), _date(6, 30)),
    ("on a 31st, before a shorter month", (NOON,), _date(1, 31)),
    ("on a 31st, after a shorter month", (NOON,), _date(3, 31)),
    ("at the end of February", (NOON,), _date(2, 28)),
    ("on the last day of a year", (NOON, LATE), _date(12, 31)),
    ("on the first day of a year", (NOON, EARLY), _date(1, 1)),
    ("in a week that belongs to another year", (NOON,), lambda d: d.isocalendar()[0] != d.year),
    ("within a year before a leap day", (NOON,), lambda d: isleap(d.year + 1) and d.month == 9),
    ("on a leap day", (NOON,), _date(2, 29)),
    ("within a year after a leap day", (NOON,), lambda d: isleap(d.year) and d.month == 9),
)
# By zone, the month and the first possible date of the Sundays on which its clocks change
CHANGES = {"America/Los_Angeles": ((3, 8), (11, 1)), "Europe/Berlin": ((3, 25), (10, 25))}
YEARS_AHEAD, YEARS_AGO = (1, 3, 6, 12), (0.1, 1, 3, 10)


def at(moment: datetime, zone: str | None = None) -> Conditions:
    return Conditions(clock=Clock(moment.isoformat()), zone=zone)


def next_day(after: date, fits: Callable[[date], bool]) -> date:
    return next(day for n in count(1) if fits(day := after + timedelta(n)))


def ordinary(after: date) -> datetime:
    return datetime.combine(next_day(after, is_ordinary), NOON)


def calendar(today: date) -> Iterator[tuple[datetime, str]]:
    for words, times, fits in KINDS:
        yield from ((datetime.combine(next_day(today, fits), hour), words) for hour in times)


def clock_changes(today: date, zone: str) -> Iterator[tuple[datetime, str]]:
    for month, first in CHANGES[zone]:
        for shift, hour in ((-1, NOON), (0, time(0, 30)), (0, time(1, 30)), (0, NOON), (0, LATE)):
            day = next_day(today, _sunday(month, first, shift))
            yield datetime.combine(day, hour), "as daylight saving starts or ends"


def seasons(today: date) -> Iterator[tuple[datetime, str]]:
    """Yield both ends of each day, since a zone can differ from UTC in the date as well."""
    for month, words in ((1, "in January"), (7, "in July")):
        day = next_day(today, _date(month, 15))
        yield datetime.combine(day, time(0, 30)), f"{words}, just after midnight"
        yield datetime.combine(day, time(23, 30)), f"{words}, just before midnight"


def far_off(today: date, *, ahead: bool) -> Iterator[tuple[datetime, str]]:
    for years in YEARS_AHEAD if ahead else (-years for years in YEARS_AGO):
        yield ordinary(today + timedelta(365 * years)), "in that year"


def boundaries(today: date) -> dict[str, datetime]:
    """Return a moment at which each unit of time ends, as do all the shorter units."""
    day = ordinary(today)
    return {
        "a second": day.replace(minute=34, second=56),
        "a minute": day.replace(minute=34),
        "an hour": day.replace(hour=15),
        "a day": day.replace(hour=0),
        "a month": datetime(today.year + 1, 6, 1),
        "a year": datetime(today.year + 1, 1, 1),
    }
