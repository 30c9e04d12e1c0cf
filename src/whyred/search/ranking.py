"""Guess which tests touch what the victim uses. A bad guess costs time, never the answer."""

import re
from collections import Counter
from functools import cache
from math import log

from whyred.model.trial import Footprint, Order, file_of, function_of

INDIRECT = 0.4  # The weight of a name that a test reaches only through a helper
SAME_FILE, SAME_CLASS, MEDDLING = 0.15, 0.1, 0.8  # Shares of the best score
# These change the process as a whole, so a test need share no name with its victim.
MEDDLERS = frozenset(
    {"reload", "modules", "environ", "putenv", "chdir", "umask", "setlocale", "tzset", "seed"}
    | {"dictConfig", "basicConfig", "disable", "simplefilter", "filterwarnings", "set_event_loop"}
    | {"setrlimit", "setrecursionlimit", "getcontext", "setcontext", "start"}
)
DRAWS = re.compile(
    r"rand|(^|_)rng|shuffle|faker|^(choices?|sample|uniform|normal_?|integers|dropout)$", re.I
)


def draws_random_numbers(footprint: Footprint) -> bool:
    return any(map(DRAWS.search, footprint.library_names))


def rank(candidates: Order, victim: str, footprint: Footprint) -> Order:
    """Each candidate once, the likeliest first. Among equals, the one that ran last."""
    tests = tuple(dict.fromkeys(reversed(candidates)))
    shared = _shared_names(tests, footprint)
    mentions = Counter(name for names in shared.values() for name in names)

    def overlap(test: str) -> float:
        # A name that few tests mention says the most; squaring lets it beat many common ones.
        weights = shared[test].items()
        return sum(weight * log(1 + len(tests) / mentions[name]) ** 2 for name, weight in weights)

    overlaps = {test: overlap(test) for test in tests}
    best = max(overlaps.values(), default=0) or 1
    meddling = {t: MEDDLERS.intersection(footprint.tests.get(function_of(t), ())) for t in tests}
    meddlers = Counter(name for names in meddling.values() for name in names)
    scores = {}
    for test in tests:
        nearness = SAME_FILE * (file_of(test) == file_of(victim))
        nearness += SAME_CLASS * (_owner(test) == _owner(victim) != file_of(victim))
        rarity = max((meddlers[name] ** -0.3 for name in meddling[test]), default=0)
        score = overlaps[test] / best + nearness + MEDDLING * rarity
        scores[test] = float("inf") if test == victim else score
    # Cases of one function are alike, so each further one is worth less.
    cases: Counter[str] = Counter()
    for test in sorted(tests, key=lambda test: -scores[test]):
        cases[function_of(test)] += 1
        scores[test] /= cases[function_of(test)]
    return tuple(sorted(tests, key=lambda test: -scores[test]))


def _shared_names(tests: Order, footprint: Footprint) -> dict[str, dict[str, float]]:
    """By test, the names that it has in common with the victim, and their weights."""

    @cache
    def through(helper: str, hops: int) -> frozenset[str]:
        names = footprint.helpers.get(helper, frozenset())
        deeper = (through(name, hops - 1) for name in names if hops and name in footprint.helpers)
        return (names & footprint.names).union(*deeper)

    @cache
    def of_function(function: str) -> dict[str, float]:
        direct = footprint.tests.get(function, frozenset())
        indirect = frozenset[str]().union(*(through(name, 1) for name in direct))
        return dict.fromkeys(indirect, INDIRECT) | dict.fromkeys(direct & footprint.names, 1.0)

    def of_test(test: str) -> dict[str, float]:
        function, _, parameters = test.partition("[")
        words = footprint.names.intersection(re.findall(r"\w+", parameters)) if parameters else ()
        return of_function(function) | dict.fromkeys(words, 1.0)

    return {test: of_test(test) for test in tests}


def _owner(test: str) -> str:
    return function_of(test).rpartition("::")[0]
