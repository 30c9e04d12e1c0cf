"""Choose orders: those that a recorded pass points to, and those that cover all pairs."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from math import log

from whyred.core.ids import Order, function_of
from whyred.core.search.turns import round_robin
from whyred.trials.model.records import Traits

LAST_WORDS = 3  # Of a state's name; the first ones only say where its module is.
COMMON = 2000  # A word that more tests use says too little to be worth ranking them by it.


def tuscan_row(tests: Order, number: int) -> Order:
    """Over all rows of this Williams square, each test comes directly after each other one."""
    size = tuscan_rows(tests)
    places = ((number + ((n + 1) // 2 if n % 2 else -(n // 2))) % size for n in range(size))
    return tuple(tests[place] for place in places if place < len(tests))


def tuscan_rows(tests: Order) -> int:
    return len(tests) + len(tests) % 2 if len(tests) > 1 else 0


def varied_first(tests: Iterable[str]) -> Order:
    """Order the tests as one case of each function, then a second of each, and so on."""
    seen: Counter[str] = Counter()
    places: dict[str, int] = {}
    for test in tests:
        seen[function := function_of(test)] += 1
        places.setdefault(test, seen[function])
    return tuple(sorted(places, key=places.__getitem__))


class PairRanking:
    """Knows which tests change which state and files, and which seem to read them."""

    def __init__(self, traits: Mapping[str, Traits]) -> None:
        self.changes: dict[str, set[str]] = {}  # By test, the owners
        self.written: dict[str, set[str]] = {}  # By test, the words for what it changes
        self.writers: dict[str, list[str]] = defaultdict(list)  # By owner
        self.users: dict[str, list[str]] = defaultdict(list)  # By word
        for test, each in traits.items():
            files = {touch.name for touch in each.touches if touch.is_change}
            names = [name for names in each.changes.values() for name in names]
            self.changes[test] = {*each.changes, *files}
            self.written[test] = files.union(*map(_words, names))
            for owner in self.changes[test]:
                self.writers[owner].append(test)
            for word in {*each.footprint.names, *(touch.name for touch in each.touches)}:
                self.users[word].append(test)
        self.size = len(traits)
        self.readers = cache(self._readers)

    def culprits(self, most_of_each: int | None = None) -> Order:
        """List a writer of each piece of state in turn, starting with what few tests change."""
        rarest = sorted(sorted(self.writers), key=lambda owner: len(self.writers[owner]))
        writers = (varied_first(self.writers[owner])[:most_of_each] for owner in rarest)
        return varied_first(dict.fromkeys(round_robin(writers)))

    def dependents(self, tests: Order) -> Order:
        """Sort the tests, so that those which read what an earlier one changes come first."""
        scores: Counter[str] = Counter()
        places = {test: place for place, test in enumerate(tests)}
        firsts: dict[str, int] = {}
        for test in tests:
            for word in self.written.get(test, ()):
                firsts.setdefault(word, places[test])
        for word, first in firsts.items():
            for test in self.users.get(word, ()):
                if places.get(test, 0) > first:
                    scores[test] += self._weight(word)
        return varied_first(sorted(tests, key=lambda test: -scores[test]))

    def may_undo(self, test: str, culprit: str) -> bool:
        return not self.changes.get(test, set()).isdisjoint(self.changes.get(culprit, ()))

    def _readers(self, culprit: str) -> Order:
        scores: Counter[str] = Counter()
        for word in sorted(self.written.get(culprit, ())):
            if len(users := self.users.get(word, [])) <= COMMON:
                scores.update(dict.fromkeys(users, self._weight(word)))
        return varied_first(test for test, _ in scores.most_common() if test != culprit)

    def _weight(self, word: str) -> int:
        return round(10 * log(1 + self.size / max(len(self.users.get(word, ())), 1)) ** 2)


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Za-z_]\w*", name.partition(" (")[0])[-LAST_WORDS:]
