"""Extrapolate measured iterations to the whole test and to its split cases, and give advice."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from whyred.trials.model.costs import Advice, Cost, Iteration, Loop, TestCosts, Whole

MIB = 1 << 20
NOTABLE_GROWTH = 16 * MIB  # Less growth than this may be the allocator's noise.
MANY_CASES, SLOW = 8, 1.0  # The iterations and seconds from which splitting pays
LARGE = 1 << 30
HEADROOM = 1.2


def slope(iterations: Sequence[Iteration]) -> float:
    """Fit the bytes added per iteration by least squares, skipping the first fifth as warm-up."""
    ends = list(accumulate(iteration.count for iteration in iterations))
    points = list(zip(ends, (each.memory for each in iterations), strict=True))[len(ends) // 5 :]
    if len(points) < 2:
        return 0.0
    x_mean, y_mean = (sum(column) / len(points) for column in zip(*points, strict=True))
    spread = sum((x - x_mean) ** 2 for x, _ in points)
    return max(sum((x - x_mean) * (y - y_mean) for x, y in points) / spread, 0.0)


def grows(loop: Loop) -> bool:
    return loop.slope * (loop.total or loop.seen) >= NOTABLE_GROWTH


def extrapolate(measured: Whole, loop: Loop) -> Whole | None:
    if not loop.total or (left := loop.total - loop.seen) <= 0:
        return None
    steady = loop.iterations[len(loop.iterations) > 2 :]
    each = sum(i.seconds for i in steady) / sum(i.count for i in steady)
    peak = max(iteration.peak for iteration in loop.iterations) + int(left * loop.slope)
    return Whole(measured.seconds + left * each, max(peak, measured.peak))


def when_split(loop: Loop, runs: Sequence[Cost], size: int, inside: float) -> Whole:
    """Estimate the longest case's time and the process's peak after a split.

    `runs` each took `size` iterations, in one process, and spent `inside` seconds in the loop.
    """
    around = max(sum(run.seconds for run in runs) - inside, 0) / len(runs)
    longest = max(iteration.seconds / iteration.count for iteration in loop.iterations)
    ends = [Iteration(0, None, size, "", 0, run.start, 0) for run in runs[1:]]
    left = (loop.total or loop.seen) - size * len(runs)
    # The slope of a few runs is noisy, and a split cannot make it steeper than the loop's.
    growth = min(slope(ends), loop.slope) * max(left, 0)
    return Whole(around + longest, max(run.peak for run in runs) + int(growth))


def _is_lowered(costs: TestCosts) -> bool:
    """Check if splitting saves at least half of what the loop adds."""
    loop, split, full = costs.loop, costs.split, costs.projected or costs.measured
    if not (loop and split):
        return False
    return full.peak - split.peak >= loop.slope * (loop.total or loop.seen) / 2


def with_advice(costs: TestCosts) -> TestCosts:
    is_growing = bool(costs.loop and grows(costs.loop))
    costs = replace(
        costs,
        grows=is_growing,
        is_lowered_by_split=is_growing and _is_lowered(costs),
        runner=_runner_for((costs.projected or costs.measured).peak),
    )
    return replace(costs, advice=tuple(_advice(costs)))


def _advice(costs: TestCosts) -> Iterator[Advice]:
    loop, full = costs.loop, costs.projected or costs.measured
    is_held = sum(holder.freed for holder in costs.growth.holders) >= NOTABLE_GROWTH
    if costs.is_lowered_by_split:
        yield "split"
    else:
        if (costs.grows and (costs.split or costs.growth.holders)) or is_held:
            yield "empty"
        is_long = loop and (loop.total or loop.seen) >= MANY_CASES and full.seconds >= SLOW
        if is_long and costs.split:  # Its cases have passed apart.
            yield "split"
    if full.peak >= (costs.limit or LARGE) or costs.ending == "out-of-memory":
        yield "runner"


def _runner_for(peak: int) -> int:
    """Return a runner's memory size for that peak, with headroom and rounded up."""
    step = LARGE if peak * HEADROOM > LARGE else 128 * MIB
    return -(-int(peak * HEADROOM) // step) * step
