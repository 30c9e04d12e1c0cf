"""Look for an order that brings an outcome about, trying the cheap and likely ones first."""

import random
from collections.abc import Collection, Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.core.search.shrinking import split
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like

BRIEF, BRIEF_IF_QUICK = 1.0, 0.25  # Seconds within which an order is simply run whole
FASTEST_TEST = 0.001  # Seconds, with pytest's own work
RANKED_GROUPS = (1, 3, 12, 48)
MOST_STEPS, SHORTEST_STEP = 64, 20  # Of a long order, and in tests
STEP_WITH_COPIES = 60  # Each step may cost a copy of a database.
ALL_OTHERS = "after all other tests"
LIKELIEST, MOST_SINGLES, SHUFFLES, REPEATS = 8, 400, 30, 30


class Found(NamedTuple):
    """Together they bring the outcome about; `cleared` by itself does not."""

    cleared: Order
    suspects: Order


def within(
    search: OrderSearch, order: Order, name: str, without: Collection[str] = ()
) -> Found | None:
    """Find something if the whole order hits, mostly without running all of it."""
    case, executor = search.case, search.case.executor
    shortest = STEP_WITH_COPIES if executor.servers.uses_copies else SHORTEST_STEP
    steps = split(order, max(1, min(MOST_STEPS, len(order) // shortest)))
    steps = [tuple(test for test in step if test not in without) for step in steps]
    if not (order := tuple(test for step in steps for test in step)):
        return None
    misses = search.misses[hash(order)]
    if (found := quickly(search, order, name)) or search.misses[hash(order)] > misses:
        return found
    if not executor.forks_after_collection:  # Each trial is slow to start, so take few large ones.
        return _first(search, [order], name)
    # Pieces spread over the cores. A walk takes one core, but serves the second look as well.
    if case.quick and executor.is_parallel and len(steps) > 1:
        places = {test: place for place, test in enumerate(case.ranked(order))}
        untried = sum(RANKED_GROUPS)
        by_rank = sorted(steps, key=lambda step: sum(1 / max(places[t], untried) for t in step))
        if found := _first(search, reversed(by_rank), "parts of the order"):
            return found
    return _walk(search, steps, name)


def quickly(search: OrderSearch, order: Order, name: str) -> Found | None:
    """Run the whole order if that is brief, and else only its likeliest tests."""
    case = search.case
    is_long = len(order) > SHORTEST_STEP  # Halving it takes many rounds.
    is_hurried = case.quick and is_long
    if is_hurried and (likely := _likely(search, order)):
        return likely
    brief = max(BRIEF_IF_QUICK if case.quick else BRIEF, case.executor.collection_seconds / 3)
    if len(order) * FASTEST_TEST < brief and not case.allowance.outlasts(order, brief):
        outcome = case.run(name, replace(search.trial_of(order), give_up_after=brief))
        if outcome.status != "not-run":
            if not search.judge(order, outcome):
                return None
            return _likely_part(search, order) if is_long and not is_hurried else Found((), order)
    return None if is_hurried else _likely(search, order)


def in_growing_steps(search: OrderSearch, order: Order, name: str) -> Found | None:
    """Go through the order once, unless it has been tried, and try the victim only three times."""
    if search.misses[hash(order)] or not search.case.executor.forks_after_collection:
        return whole(search, order, name)
    first, second = len(order) // 16, len(order) // 4
    return _walk(search, [order[:first], order[first:second], order[second:]], name)


def again(search: OrderSearch, order: Order, name: str) -> Found | None:
    """Repeat the order, since it may act only at times."""
    return _first(search, search.case.allowance.in_time(repeat(order, REPEATS), 0), name)


def singly(search: OrderSearch, most: int = MOST_SINGLES) -> Found | None:
    """Run the victim after one other test at a time: the likeliest of those not yet tried."""
    singles = ((test,) for test in search.case.ranked(search.pool))
    untried = [single for single in singles if not search.misses[hash(single)]]
    return _first(search, search.case.allowance.in_time(untried[:most]), "after one other test")


def whole(search: OrderSearch, order: Order, name: str) -> Found | None:
    """Run the order in one trial, unless it has been tried."""
    return _first(search, [order] if order and not search.misses[hash(order)] else [], name)


def in_reverse(search: OrderSearch) -> Found | None:
    order = search.case.executor.suite.sorted_by_stage(search.pool[::-1])
    return whole(search, order, f"{ALL_OTHERS}, reversed")


def shuffled(search: OrderSearch) -> Found | None:
    case = search.case
    shuffles = case.allowance.in_time(
        map(case.executor.suite.sorted_by_stage, _shuffles(search.pool)), 0
    )
    return _first(search, shuffles, "after shuffled tests")


def _first(search: OrderSearch, candidates: Iterable[Order], name: str) -> Found | None:
    found = search.first(candidates, name)
    return None if found is None else Found((), found)


def _likely(search: OrderSearch, order: Order) -> Found | None:
    return _first(search, _best_groups(order, search.case.ranked(order)), "likely suspects")


def _likely_part(search: OrderSearch, order: Order) -> Found:
    """Cut an order that has just hit down to its likeliest tests, if they give the same failure."""
    if (whole := search.latest).failure:  # In case we are stopped meanwhile
        search.case.suspect(whole.failure, order, "It failed after these tests.")
    likely = _likely(search, order)
    if likely and (not whole.failure or fails_like(whole.failure)(search.latest)):
        return likely
    search.latest = whole
    return Found((), order)


def _best_groups(order: Order, ranked: Order) -> Iterator[Order]:
    taken = 0
    for size in RANKED_GROUPS:
        if taken and taken + size > len(ranked) // 2:
            return
        group = set(ranked[taken : taken + size])
        taken += size
        yield tuple(test for test in order if test in group)


def _walk(search: OrderSearch, steps: list[Order], name: str) -> Found | None:
    """Run the order once, and try the victim in a fork after each step."""
    harmless = search.case.harmless
    cleared: Order = ()
    steps = [step for step in reversed(steps) if step]
    while steps:
        step = steps.pop()
        if not steps or hash(cleared + step) not in harmless:
            if search.first([cleared + step], "search" if steps else name, pause=bool(steps)):
                return Found(cleared, step)
            if search.latest.passed:
                harmless.add(hash(cleared + step))
            if steps and not search.latest.paused:  # Every further step would start from the top.
                steps = [tuple(test for rest in reversed(steps) for test in rest)]
        cleared += step
    return None


def _shuffles(tests: Order) -> Iterator[Order]:
    """Yield orders of several lengths, since a long one tends to hold a test that cleans up."""
    generator = random.Random(0)
    for index in range(min(SHUFFLES, len(tests)) if tests[1:] else 0):
        yield tuple(generator.sample(tests, max(min(len(tests), 2), len(tests) // (1 + index % 3))))
