"""Balance tests across shards by time, and assign each collected test to exactly one shard."""

import heapq
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import ceil

from whyred.ci.grouping import grouped
from whyred.ci.shards.model import MOST_SHARDS, Measurement, Plan, Shard
from whyred.core.ids import file_of, function_of, identity

MOST_SWAPS = 2000
TOLERANCE = 1e-6  # Seconds
Units = dict[str, list[str]]  # The tests of each file, function or case that stays in one shard


def make_plan(timings: Mapping[str, Measurement], count: int) -> Plan:
    """Plan `count` shards, splitting a file or function only if it exceeds a shard's share."""
    seconds = {test: timing.seconds for test, timing in timings.items()}
    ideal = sum(seconds.values()) / count
    units = _units(
        seconds, lambda tests: sum(map(seconds.__getitem__, tests)) > ideal, by_case=True
    )
    sizes = {name: sum(seconds[test] for test in tests) for name, tests in units.items()}
    shards = []
    for names in _balanced(sizes, count):
        tests = [test for name in names for test in units[name]]
        memory = max((timings[test].memory for test in tests), default=0) or None
        total = round(sum(map(sizes.__getitem__, names)), 3)
        shards.append(Shard(total, memory, len(tests), tuple(sorted(names))))
    return Plan(shards=tuple(shards), lower_bound=round(max([ideal, *seconds.values()]), 3))


def plan_for_target(timings: Mapping[str, Measurement], target: float) -> Plan:
    """Plan the fewest shards that meet the target, or the longest test's time if higher."""
    times = [timing.seconds for timing in timings.values()]
    target = max([target, *times])
    count = min(max(ceil(sum(times) / target), 1), MOST_SHARDS)
    while True:
        plan = make_plan(timings, count)
        if max(shard.seconds for shard in plan.shards) <= target + 0.001 or count == MOST_SHARDS:
            return plan
        count = min(count + 1 + count // 50, MOST_SHARDS)


def assign(tests: Sequence[str], plan: Plan | None, count: int) -> list[int]:
    """Return each test's shard, counted from 0.

    Every shard computes this alone and all must agree. So the result depends neither on the order
    of the tests, nor on parameters that the plan lacks, which may change at each collection.
    """
    shards = plan.shards if plan else ()
    planned = {identity(unit): n for n, shard in enumerate(shards) for unit in shard.units}
    collected = set(map(identity, tests))
    # Unless all of a function's planned cases are here, its ids may be unstable.
    changed = {function_of(key) for key in planned if "[" in key and key not in collected}

    def planned_shard(test: str) -> int | None:
        key = identity(test)
        keys = [] if function_of(key) in changed else [key]
        keys += _wider(function_of(key), file_of(test))
        return next((planned[each] for each in keys if each in planned), None)

    found = list(map(planned_shard, tests))
    new = Counter(function_of(t) for t, shard in zip(tests, found, strict=True) if shard is None)
    known_tests = sum(shard.tests for shard in shards)
    usual = (sum(shard.seconds for shard in shards) / known_tests if known_tests else 0) or 1
    loads = [shard.seconds for shard in shards] or [0.0] * count
    ideal = (sum(loads) + usual * new.total()) / count
    units = _units(new, lambda some: usual * sum(map(new.__getitem__, some)) > ideal, by_case=False)
    sizes = {name: usual * sum(map(new.__getitem__, some)) for name, some in units.items()}
    bins = enumerate(_longest_first(sizes, loads))
    placed = {function: n for n, names in bins for name in names for function in units[name]}
    return [placed[function_of(t)] if s is None else s for t, s in zip(tests, found, strict=True)]


def _wider(function: str, file: str) -> Iterator[str]:
    """Yield the function, its classes and its file, which JUnit's names do not tell apart."""
    while len(function) >= len(identity(file)):
        yield function
        if "." not in function:
            return
        function = function.rpartition(".")[0]


def _units(
    tests: Iterable[str], is_too_long: Callable[[list[str]], bool], *, by_case: bool
) -> Units:
    units: Units = {}
    for file, in_file in grouped(sorted(tests), file_of).items():
        if not (in_file[1:] and is_too_long(in_file)):
            units[file] = in_file
            continue
        for function, cases in grouped(in_file, function_of).items():
            if by_case and cases[1:] and is_too_long(cases) and not _are_numbered(cases):
                units |= {case: [case] for case in cases}
            else:
                units[function] = cases
    return units


def _are_numbered(cases: Iterable[str]) -> bool:
    """Detect ids such as `pair0`, which may stand for another value at each collection."""
    words = {word for case in cases for word in re.split(r"[\[\]-]", case)}
    return any(re.fullmatch(r".*\D0", word) and f"{word[:-1]}1" in words for word in words)


def _longest_first(sizes: Mapping[str, float], loads: Sequence[float]) -> list[list[str]]:
    bins: list[list[str]] = [[] for _ in loads]
    lightest = sorted((load, 0, n) for n, load in enumerate(loads))
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        load, members, n = lightest[0]
        bins[n].append(name)
        heapq.heapreplace(lightest, (load + sizes[name], members + 1, n))
    return bins


def _balanced(sizes: Mapping[str, float], count: int) -> list[list[str]]:
    """Pack longest first, then swap units out of the longest bin while that shortens it."""
    bins = [
        sorted((sizes[name], name) for name in names)
        for names in _longest_first(sizes, [0.0] * count)
    ]
    loads = [sum(size for size, _ in each) for each in bins]
    for _ in range(MOST_SWAPS):
        *others, top = sorted(range(count), key=loads.__getitem__)
        swaps = ((n, _best_swap(bins[top], bins[n], loads[top] - loads[n])) for n in others)
        n, swap = next((pair for pair in swaps if pair[1]), (top, None))
        if not swap:
            break
        for unit, source, target in zip(swap, (top, n), (n, top), strict=False):
            bins[source].remove(unit)
            bins[target].insert(bisect_left(bins[target], unit), unit)
            loads[source], loads[target] = loads[source] - unit[0], loads[target] + unit[0]
    return [[name for _, name in each] for each in bins]


Unit = tuple[float, str]


def _best_swap(heavy: list[Unit], light: list[Unit], gap: float) -> list[Unit] | None:
    """Return the unit to give, and perhaps one to take, that come closest to halving the gap."""
    best, miss = None, gap / 2 - TOLERANCE
    for given in heavy if miss > 0 else ():
        at = bisect_left(light, (given[0] - gap / 2, ""))
        for taken in ([], *([each] for each in light[max(at - 1, 0) : at + 1])):
            moved = given[0] - sum(size for size, _ in taken)
            if abs(moved - gap / 2) < miss:
                best, miss = [given, *taken], abs(moved - gap / 2)
    return best
