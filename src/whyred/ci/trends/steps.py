"""Find where a series of times or sizes steps up and stays up."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

SIDE, FEWEST = 8, 3  # Values compared on either side
LEAST_RATIO, LEAST_GAP = 1.5, 1.25  # Between the sides' medians, and between their nearest values


class Step(NamedTuple):
    at: int  # The index of the first higher value
    before: float
    after: float


def steps_up(values: Sequence[float], least_rise: float) -> list[Step]:
    found: list[tuple[float, Step]] = []
    for rise, step in _candidates(values, least_rise):
        if not found or step.at - found[-1][1].at >= FEWEST:
            found.append((rise, step))
        elif rise > found[-1][0]:  # Neighbours of a step look like steps too.
            found[-1] = rise, step
    return [step for _, step in found]


def _candidates(values: Sequence[float], least_rise: float) -> Iterator[tuple[float, Step]]:
    for at in range(FEWEST, len(values) - FEWEST + 1):
        if values[at] < LEAST_GAP * values[at - 1]:
            continue
        low, high = sorted(values[max(at - SIDE, 0) : at]), sorted(values[at : at + SIDE])
        before, after = median(low), median(high)
        # A full side may hold one outlier.
        is_apart = high[len(high) == SIDE] >= LEAST_GAP * low[-1 - (len(low) == SIDE)]
        is_large = after >= max(LEAST_RATIO * before, before + least_rise)
        if is_apart and is_large and values[at - 1] < (before + after) / 2 < values[at]:
            yield fmean(high) - fmean(low), Step(at, before, after)
