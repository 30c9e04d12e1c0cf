"""Guess which tests touch what the victim uses. A bad guess costs time, never the answer."""

import re
from array import array
from collections import Counter
from functools import cache
from math import inf, log

from whyred.core.ids import Order, file_of, function_of
from whyred.trials.model.records import Footprint
from whyred.trials.model.state import DATA_KINDS, Change
from whyred.trials.model.suite import Mentions

Names = tuple[str, ...]

INDIRECT = 0.4  # The weight of a name that a test reaches only through a helper
SAME_FILE, SAME_CLASS, MEDDLING = 0.15, 0.1, 0.8  # Shares of the best score
# These change the process as a whole, so a test need share no name with its victim.
MEDDLERS = frozenset(
    {"reload", "modules", "environ", "putenv", "chdir", "umask", "setlocale", "tzset", "seed"}
    | {"dictConfig", "basicConfig", "disable", "simplefilter", "filterwarnings", "set_event_loop"}
    | {"setrlimit", "setrecursionlimit", "getcontext", "setcontext", "start"}
)
BLUNT = {"module": 2, "closed cache": 3, "garbage": 3}  # Tiers of changes that hide narrower ones
DATABASES = {"django", "psycopg", "psycopg2", "asyncpg", "sqlalchemy", "redis"}
NUMERIC = {"numpy", "torch", "jax", "tensorflow"}  # Their generators are not Python's.
DRAWS = re.compile(
    r"rand|(^|_)rng|shuffle|faker|^(choices?|sample|uniform|normal_?|integers|dropout)$", re.I
)


def draws_random_numbers(footprint: Footprint) -> bool:
    """Database libraries mention such names in any case, so with them it takes more."""
    if footprint.packages.isdisjoint(DATABASES) or not footprint.packages.isdisjoint(NUMERIC):
        return any(map(DRAWS.search, footprint.library_names))
    return "Random" in footprint.calls or any(map(DRAWS.search, footprint.names))


def rank(candidates: Order, victim: str, footprint: Footprint, mentions: Mentions) -> Order:
    """List each candidate once, the likeliest first. Among equals, the last to run goes first."""
    tests = list(dict.fromkeys(reversed(candidates)))
    clues = [_clues(test, footprint, mentions) for test in tests]
    promise = _promise(Counter(clues), footprint, mentions)
    scores = array("d", (promise[clue] for clue in clues))
    for index, test in enumerate(tests):
        scores[index] += SAME_FILE * (file_of(test) == file_of(victim))
        scores[index] += SAME_CLASS * (_owner(test) == _owner(victim) != file_of(victim))
        scores[index] += inf if test == victim else 0
    # Cases of one function are alike, so each further one is worth less.
    cases: Counter[str] = Counter()
    for index in sorted(range(len(tests)), key=scores.__getitem__, reverse=True):
        if (function := function_of(tests[index])) != tests[index]:
            cases[function] += 1
            scores[index] /= cases[function]
    return tuple(tests[i] for i in sorted(range(len(tests)), key=scores.__getitem__, reverse=True))


def _clues(test: str, footprint: Footprint, mentions: Mentions) -> Names:
    function, _, parameters = test.partition("[")
    words = footprint.names.intersection(re.findall(r"\w+", parameters)) if parameters else ()
    return mentions.tests.get(function, ()) + tuple(sorted(words))


def _promise(tests: Counter[Names], footprint: Footprint, mentions: Mentions) -> dict[Names, float]:
    """Score each kind of test, given how many tests mention just those names."""

    @cache
    def through(helper: str, hops: int) -> frozenset[str]:
        names = mentions.helpers.get(helper, ())
        deeper = (through(name, hops - 1) for name in names if hops and name in mentions.helpers)
        return footprint.names.intersection(names).union(*deeper)

    def shared(names: Names) -> dict[str, float]:
        indirect = frozenset[str]().union(*(through(name, 1) for name in names))
        direct = footprint.names.intersection(names)
        return dict.fromkeys(indirect, INDIRECT) | dict.fromkeys(direct, 1.0)

    users: Counter[str] = Counter()
    for names, count in tests.items():
        users.update(dict.fromkeys({*shared(names), *MEDDLERS.intersection(names)}, count))
    # A name that few tests mention says the most; squaring lets it beat many common ones.
    rarity = {name: log(1 + tests.total() / count) ** 2 for name, count in users.items()}
    overlaps = {n: sum(weight * rarity[name] for name, weight in shared(n).items()) for n in tests}
    best = max(overlaps.values(), default=0) or 1
    return {
        names: overlap / best
        + MEDDLING * max((users[name] ** -0.3 for name in MEDDLERS.intersection(names)), default=0)
        for names, overlap in overlaps.items()
    }


def _owner(test: str) -> str:
    return function_of(test).rpartition("::")[0]


def rank_changes(changes: tuple[Change, ...], footprint: Footprint) -> list[tuple[Change, ...]]:
    """Sort them into tiers, from the user's own state to the broadest, each likeliest first."""
    files = tuple({change.database for change in changes if change.database})
    has_sqlite = any(change.owner == "sqlite" for change in changes)

    def tier(change: Change) -> int:
        if change.kind in BLUNT:
            return BLUNT[change.kind]
        # All of a SQLite database says less than its rows do.
        if change.file.startswith(files) or (change.kind == "database" and has_sqlite):
            return 2
        is_own = change.origin == "project" or change.root_kind == "process"
        return 0 if is_own or change.kind == "environment" else 1

    def score(change: Change) -> float:
        words = re.findall(r"\w+", change.name.removeprefix(change.root) or change.name)
        used = [(w in footprint.names) + (w in footprint.library_names) / 2 for w in words]
        replaced = change.kind in ("item", "attribute") and not change.was_absent
        if change.kind in (*DATA_KINDS, "cached"):  # A test rarely leaves data that nothing reads.
            return 3 + sum(used)
        return sum(used) / max(len(used), 1) + sum(used[-1:]) + replaced / 2 - len(words) / 50

    ranked = sorted(changes, key=score, reverse=True)
    return [tuple(change for change in ranked if tier(change) == level) for level in range(4)]
