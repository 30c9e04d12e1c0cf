"""Which delays are tried, and how many."""

from itertools import count
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from whyred.diagnosis.causes.race.delays import delays
from whyred.diagnosis.causes.race.search import affordable
from whyred.trials.model.conditions import Line
from whyred.trials.model.records import ThreadStep


def step(number, *, thread=0):
    return ThreadStep(Line("a.py", number), "runs", 7, thread, in_company=bool(thread))


@pytest.mark.parametrize(
    ("is_slow", "lines"), [(False, [9, 1, 2, 3, 4, 5, 6]), (True, [9, 1, 5, 2, 6, 3, 4])]
)
def test_a_slow_tests_child_is_first_delayed_at_lines_that_are_far_apart(is_slow, lines):
    steps = (*map(step, range(1, 7)), step(9, thread=1))
    found = delays(steps, is_flaky=False, is_slow=is_slow, has_pool=False)
    assert [each.line.number for each in found] == lines


@pytest.mark.parametrize(
    ("has_pool", "wanted"), [(False, [(0.03, False)]), (True, [(0.18, False), (0.18, True)])]
)
def test_a_pools_worker_may_have_rivals_though_it_was_seen_to_take_every_task(has_pool, wanted):
    steps = step(1), replace(step(1), does="sleeps", seconds=0.1)
    found = delays(steps, is_flaky=False, is_slow=False, has_pool=has_pool)
    assert [(each.seconds, each.once) for each in found] == wanted


@pytest.mark.parametrize(
    ("seconds_each", "passes", "green_commit", "tried"),
    [(0.1, 0, None, 40), (1, 0, None, 30), (9, 0, None, 12), (9, 1, None, 40), (9, 0, "abc", 40)],
)
def test_only_a_slow_test_that_has_never_passed_gets_fewer_delays(
    seconds_each, passes, green_commit, tried
):
    now = 0
    budget = SimpleNamespace(seconds=600, clock=lambda: now)
    case = SimpleNamespace(
        executor=SimpleNamespace(budget=budget),
        allowance=SimpleNamespace(seconds_alone=seconds_each),
        log=SimpleNamespace(passes=passes),
        green_commit=green_commit,
        untried=[],
    )
    for _, done in zip(affordable(case, [None] * 40), count(1)):
        now = done * (seconds_each + 0.001)
    assert done == tried
    assert [f"the {tried} likeliest of 40" in note for note in case.untried] == [True] * (
        tried < 40
    )
