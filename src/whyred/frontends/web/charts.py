"""The arithmetic of the dashboard's plots."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from whyred.ci.grouping import grouped

COLOURS, MOST_POINTS = 12, 900


class Series(NamedTuple):
    job: str | None  # None for all the runs off trunk
    colour: str  # A class of the style sheet
    runs: list[Any]


class Plot(NamedTuple):
    series: list[Series]
    start: float
    end: float
    total: int  # Runs, of which the series may hold fewer

    @property
    def shown(self) -> int:
        return sum(len(each.runs) for each in self.series)

    def x(self, at: float) -> str:
        span = self.end - self.start
        return f"{(at - self.start) / span if span else 0.5:.2%}"


def plot(runs: Sequence[Any], key: str, job: str = "") -> Plot | None:
    """Lay out the runs that have this measure, by time. Each job on trunk has its colour."""
    names = sorted({run["whole_job"] for run in runs if run["on_trunk"]})
    if not (points := [run for run in runs if run[key] and job in ("", run["whole_job"])]):
        return None
    by_job = grouped(points, lambda run: run["whole_job"] if run["on_trunk"] else None)
    start, end = min(run["at"] for run in points), max(run["at"] for run in points)
    width = (end - start) / max(MOST_POINTS // (3 * len(by_job)), 10) or 1
    colours = {None: "off"} | {name: f"c{n % COLOURS}" for n, name in enumerate(names)}
    series = [
        Series(name, colour, _extremes(own, key, width) if points[MOST_POINTS:] else own)
        for name, colour in colours.items()
        if (own := by_job.get(name))
    ]
    return Plot(series, start, end, len(points))


def _extremes(runs: Sequence[Any], key: str, width: float) -> list[Any]:
    """Keep the lowest, the highest and a failed run of each period, so that the shape stays."""
    kept = []
    for some in grouped(runs, lambda run: run["at"] // width).values():
        some.sort(key=lambda run: run[key])
        failed = [run for run in some[1:-1] if run["status"] == "failed"]
        kept += [some[0], *failed[:1], *some[1:][-1:]]
    return kept


def axis_top(values: Sequence[float], unit: float = 1) -> float:
    """Return a round number of units that is at least the largest value."""
    most = max(values, default=0) / unit or 1
    power = 10.0 ** math.floor(math.log10(most))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * power >= most) * unit


def x_position(index: int, total: int) -> str:
    """Return the middle of one of `total` equal columns, as a percentage."""
    return f"{100 * (index + 0.5) / total:.2f}%"


def y_position(value: float, top: float) -> str:
    return f"{100 - 100 * value / top:.2f}%"


def lanes(runs: Sequence[Any]) -> list[tuple[str, bool, list[Any]]]:
    """Group runs by job, on and off trunk. Trunk's come first, and those with a failure."""
    found = grouped(runs, lambda run: (run["whole_job"], run["on_trunk"]))

    def rank(key: tuple[str, bool]) -> tuple[bool, bool, str]:
        return not key[1], {run["status"] for run in found[key]} <= {"passed", "skipped"}, key[0]

    return [(*key, found[key]) for key in sorted(found, key=rank)]
