"""Look for an order that brings an outcome about: the cheap and likely ones first."""

import random
from collections.abc import Collection, Iterator
from itertools import repeat
from typing import NamedTuple

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.core.search.shrinking import split
from whyred.diagnosis.engine.order_search import OrderSearch

BRIEF, BRIEF_IF_QUICK = 1.0, 0.25  # Seconds within which an order is simply run whole
FASTEST_TEST = 0.001  # Seconds, with pytest's own work
RANKED_GROUPS = (1, 3, 12, 48)
MOST_STEPS, SHORTEST_STEP = 64, 20  # Of a long order, and in tests
LIKELIEST, MOST_SINGLES, SHUFFLES, REPEATS = 8, 400, 30, 30


class Found(NamedTuple):
    """Together they hit; `cleared` by itself does not."""

    cleared: Order
    suspects: Order


def within(
    search: OrderSearch, order: Order, name: str, without: Collection[str] = ()
) -> Found | None:
    """Finds something if the whole order hits, mostly without running all of it."""
    case = search.case
    steps = split(order, max(1, min(MOST_STEPS, len(order) // SHORTEST_STEP)))
    steps = [tuple(test for test in step if test not in without) for step in steps]
    order = tuple(test for step in steps for test in step)
    if not order:
        return None
    is_hurried = case.quick and len(order) > SHORTEST_STEP  # Halving it takes many rounds.
    if is_hurried and (likely := _likely(search, order)):
        return likely
    brief = max(BRIEF_IF_QUICK if case.quick else BRIEF, case.executor.collection_seconds / 3)
    if len(order) * FASTEST_TEST < brief:
        outcome = case.run(name, replace(search.trial_of(order), give_up_after=brief))
        if outcome.status != "not-run":
            return Found((), order) if search.judge(order, outcome) else None
    if not is_hurried and (likely := _likely(search, order)):
        return likely
    if not case.executor.forks_after_collection:  # Each trial is dear, so take few large ones.
        return Found((), order) if search.first([order], name) else None
    # Pieces spread over the cores. A walk takes one core, but serves the second look as well.
    if case.quick and case.executor.is_parallel and len(steps) > 1:
        places = {test: place for place, test in enumerate(case.ranked(order))}
        untried = sum(RANKED_GROUPS)
        by_rank = sorted(steps, key=lambda step: sum(1 / max(places[t], untried) for t in step))
        if found := search.first(reversed(by_rank), "parts of the order"):
            return Found((), found)
    return _walk(search, steps, name)


def again(search: OrderSearch, order: Order, name: str) -> Found | None:
    """It may act only at times."""
    found = search.first(search.case.for_a_share(0.1, repeat(order, REPEATS), 0), name)
    return None if found is None else Found((), found)


def likeliest(search: OrderSearch) -> Found | None:
    """Each of the few tests that rank highest, alone before the victim."""
    case = search.case
    singles = [(test,) for test in case.ranked(search.pool)[:LIKELIEST]]
    found = search.first(case.for_a_share(0.03, singles), "after one other test")
    return None if found is None else Found((), found)


def anywhere(search: OrderSearch, shuffling: float = 0.15) -> Found | None:
    """Try the whole suite before the victim: as it is, reversed, one by one, and shuffled.

    `shuffling` is the share of the budget for the last.
    """
    case, others = search.case, search.pool
    if not others:
        return None
    if others != case.before and (whole := within(search, others, "after all other tests")):
        return whole
    singles = [(test,) for test in case.ranked(others)[:MOST_SINGLES]]
    singles = [single for single in singles if not search.misses[hash(single)]]
    searches = {
        "after all other tests, reversed": case.for_a_share(0, [others[::-1]]),
        "after one other test": case.for_a_share(0.2, singles),
        "after shuffled tests": case.for_a_share(shuffling, _shuffles(others), 0),
    }
    for name, orders in searches.items():
        if found := search.first(orders, name):
            return Found((), found)
    return None


def _likely(search: OrderSearch, order: Order) -> Found | None:
    found = search.first(_best_groups(order, search.case.ranked(order)), "likely suspects")
    return Found((), found) if found else None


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
    """Of several lengths, since a long order tends to hold a cleaner as well."""
    generator = random.Random(0)
    for index in range(min(SHUFFLES, len(tests)) * (len(tests) > 1)):
        yield tuple(generator.sample(tests, max(min(len(tests), 2), len(tests) // (1 + index % 3))))
