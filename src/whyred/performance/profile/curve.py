"""Draw a loop's memory or time as a bar chart for a terminal."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

from whyred.trials.model.costs import Iteration, Loop

WIDTH, HEIGHT = 60, 6
BLOCKS, PROJECTED = " ▁▂▃▄▅▆▇█", "░"


def draw(
    loop: Loop, value_of: Callable[[Iteration], float], slope: float, label: Callable[[float], str]
) -> list[str]:
    """Draw from zero, so that growth has its true scale. Unmeasured iterations are projected."""
    total = loop.total or loop.seen
    ends = list(accumulate(iteration.count for iteration in loop.iterations))
    values = list(map(value_of, loop.iterations))
    width = min(WIDTH, total)
    columns = []
    for column in range(width):
        first, last = column * total // width + 1, (column + 1) * total // width
        if seen := values[bisect_left(ends, first) : bisect_left(ends, last) + 1]:
            columns.append((max(seen), True))
        else:
            base = values[-1] if slope else sum(values) / len(values)
            columns.append((base + slope * (last - ends[-1]), False))
    top = max(value for value, _ in columns) or 1
    margin = len(label(top))
    lines = []
    for row in reversed(range(HEIGHT)):
        cells = (_cell(value / top * HEIGHT - row, is_seen) for value, is_seen in columns)
        axis = label(top) if row == HEIGHT - 1 else "0" if row == 0 else ""
        lines.append(f"{axis:>{margin}} │{''.join(cells)}".rstrip())
    return [*lines, f"{'':{margin}}  1{f'{total:,}':>{max(width - 1, 6)}}"]


def _cell(fill: float, is_seen: bool) -> str:
    fill = min(max(fill, 0), 1)
    return BLOCKS[round(8 * fill)] if is_seen else PROJECTED if fill >= 0.5 else " "


def in_ascii(text: str) -> str:
    """Replace the block characters, for a terminal that cannot show them."""
    return text.translate(str.maketrans(BLOCKS + PROJECTED + "│", " ___====#.|"))
