"""The arithmetic of the dashboard's plots."""

import math
from collections.abc import Sequence


def ceiling(values: Sequence[float], unit: float = 1) -> float:
    """A round number of units for the top of an axis."""
    most = max(values, default=0) / unit or 1
    power = 10.0 ** math.floor(math.log10(most))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * power >= most) * unit


def across(index: int, total: int) -> str:
    """The middle of its share of the width."""
    return f"{100 * (index + 0.5) / total:.2f}%"


def down(value: float, top: float) -> str:
    return f"{100 - 100 * value / top:.2f}%"
