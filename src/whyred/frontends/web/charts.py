"""The arithmetic of the dashboard's plots."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any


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
    """Group runs by job and by whether they are on trunk. Groups with a failure come first."""
    found = defaultdict(list)
    for run in runs:
        found[run["whole_job"], run["on_trunk"]].append(run)

    def rank(key: tuple[str, bool]) -> tuple[bool, bool, str]:
        return {run["status"] for run in found[key]} <= {"passed", "skipped"}, not key[1], key[0]

    return [(*key, found[key]) for key in sorted(found, key=rank)]
