"""Extrapolating a loop's memory and time, and the advice that follows."""

import pytest

from whyred.performance.profile import projection
from whyred.trials.model.conditions import Line
from whyred.trials.model.costs import Iteration, Loop, TestCosts, Whole

MIB = 1 << 20


def growing_loop(total):
    """Return ten iterations, of which each takes a second and adds 4 MiB."""
    sizes = [(100 + 4 * n) * MIB for n in range(1, 11)]
    iterations = tuple(Iteration(1, total, 1, "", 1.0, size, size) for size in sizes)
    return Loop(Line("t.py", 1), iterations, 100 * MIB, total, projection.slope(iterations))


def test_an_unfinished_loop_is_extrapolated():
    assert projection.extrapolate(Whole(10, 140 * MIB), growing_loop(100)) == Whole(100, 500 * MIB)


@pytest.mark.parametrize(("split_peak", "advice"), [(105, ("split",)), (140, ("empty", "split"))])
def test_a_split_that_leaves_the_peak_is_not_the_first_advice(split_peak, advice):
    measured, split = Whole(10, 140 * MIB), Whole(1, split_peak * MIB)
    costs = TestCosts("t", "passed", measured, 100 * MIB, loop=growing_loop(10), split=split)
    assert projection.with_advice(costs).advice == advice
