"""The tests that a run is to run, and which of them each new process gets."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from whyred.model import secrets
from whyred.model.aliases import Collected, aliases_of
from whyred.model.history import Sharding, Slowness, identity
from whyred.model.plans import Plan
from whyred.model.trial import function_of
from whyred.policy import shards
from whyred.policy.quarantine import Quarantine
from whyred.reports.ids import without_group

Collection = Sequence[tuple[str, int]]  # Ids, each with its place among its function's cases


@dataclass(frozen=True)
class Selection:
    quarantine: Quarantine
    shard: tuple[int, int] | None = None  # Its number, from 1, and their count
    plan: Plan | None = None
    slowness: Slowness | None = None


@dataclass
class Roster:
    """A test's *slot* is its place in `tests`, which the first collection fixes."""

    selection: Selection
    tests: list[str] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    skips: dict[int, str] = field(default_factory=dict)
    excuses: dict[int, str] = field(default_factory=dict)
    collected: list[str] | None = None  # All, before the selection
    sharding: Sharding | None = None
    addresses: set[tuple[str, int]] = field(default_factory=set)  # Of all, by function and place
    has_strays: bool = False  # The latest collection has tests that the first had not.

    def slots_of(self, collection: Collection) -> list[int | None]:
        """An id that is new at each collection is known by its place."""
        found = [(without_group(test), place) for test, place in collection]
        if self.collected is None:
            self._choose(found)
        by_id, known = defaultdict[str, deque[int]](deque), set(self.collected or ())
        for slot, test in enumerate(self.tests):
            by_id[test].append(slot)
        unknown = ((function_of(test), place) for test, place in found if test not in known)
        self.has_strays = not self.addresses.issuperset(unknown)
        slots = [by_id[test].popleft() if by_id.get(test) else None for test, _ in found]
        left = (slot for waiting in by_id.values() for slot in waiting)
        by_place = {(function_of(self.tests[slot]), self.places[slot]): slot for slot in left}
        return [
            slot if test in known else by_place.pop((function_of(test), place), None)
            for (test, place), slot in zip(found, slots, strict=True)
        ]

    def _choose(self, found: Collection) -> None:
        selection, slowness = self.selection, self.selection.slowness
        self.collected = [test for test, _ in found]
        self.addresses = {(function_of(test), place) for test, place in found}
        secrets.learn_aliases(aliases_of(self.collected))
        local = Collected(self.collected)
        slow = set(map(identity, local.ids(slowness.tests if slowness else ())))
        quarantine = selection.quarantine.among(local)
        if slowness and slowness.mode == "only":
            found = [each for each in found if identity(each[0]) in slow]
        if selection.shard:
            number, count = selection.shard
            tests = [test for test, _ in found]
            numbers = shards.assign(tests, selection.plan and _for(local, selection.plan), count)
            found = [each for each, n in zip(found, numbers, strict=True) if n == number - 1]
            shares = sorted(Counter(zip(map(function_of, tests), numbers, strict=True)).items())
            digest = hashlib.sha256(ascii(shares).encode()).hexdigest()[:12]
            self.sharding = Sharding(number, count, digest)
        self.tests, self.places = [test for test, _ in found], [place for _, place in found]
        for slot, test in enumerate(self.tests):
            if entry := quarantine.entry_for(test):
                self.excuses[slot] = entry.reason
            if entry and entry.skip:
                self.skips[slot] = f"quarantined: {entry.reason}"
            elif slow and slowness and slowness.mode == "skip" and identity(test) in slow:
                self.skips[slot] = "slow: left to the job with --slow only"


def _for(local: Collected, plan: Plan) -> Plan:
    """The plan, with the collected ids in place of masked ones."""
    planned = (replace(shard, units=(*local.ids(shard.units),)) for shard in plan.shards)
    return replace(plan, shards=(*planned,))
