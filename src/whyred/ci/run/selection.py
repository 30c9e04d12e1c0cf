"""Select a run's tests, and recognise them in the collection of each new process."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from whyred.ci.quarantine.rules import Quarantine
from whyred.ci.run.events import CollectedCase
from whyred.ci.shards.model import Plan
from whyred.ci.shards.rules import planning
from whyred.core.ids import function_of, identity
from whyred.core.secrets import masking
from whyred.core.secrets.aliases import AliasResolver, aliases_of
from whyred.reports.contents import Sharding, Slowness
from whyred.reports.ids import without_group

Key = Callable[[CollectedCase], Hashable]


@dataclass(frozen=True)
class Selection:
    quarantine: Quarantine
    shard: tuple[int, int] | None = None  # The number, from 1, and the count
    plan: Plan | None = None
    slowness: Slowness | None = None


@dataclass
class SelectedTests:
    """The tests to run. A test's *slot* is its index in `tests`, fixed at first collection."""

    selection: Selection
    tests: list[str] = field(default_factory=list)
    cases: list[CollectedCase] = field(default_factory=list)  # All cases, as first collected
    slots: dict[int, int] = field(default_factory=dict)  # By the index in `cases`
    by_slot: list[CollectedCase] = field(default_factory=list)
    shared_digests: set[str] = field(default_factory=set)  # Digests that several cases have
    skips: dict[int, str] = field(default_factory=dict)
    excuses: dict[int, str] = field(default_factory=dict)
    collected: list[str] | None = None  # All ids, before selection
    sharding: Sharding | None = None
    has_unknown_tests: bool = False  # The latest collection has tests that the first lacked.

    def slots_of(self, collection: Sequence[CollectedCase]) -> list[int | None]:
        cases = [replace(case, test=without_group(case.test)) for case in collection]
        if self.collected is None:
            self._choose(cases)
        matches = _matches(self.cases, cases)
        self.has_unknown_tests = len(matches) < len(cases)
        return [self.slots.get(matches.get(index, -1)) for index in range(len(cases))]

    def is_same_case(self, slot: int, case: CollectedCase) -> bool:
        """Return whether the case's values, or an id that is not just a number, match the slot."""
        own = self.by_slot[slot]
        if own.digest and own.digest == case.digest and own.digest not in self.shared_digests:
            return True
        return not own.is_numbered and own.test == without_group(case.test)

    def id_for(self, slot: int, case: CollectedCase) -> str:
        """Return the case's first id even if it has moved, so all processes report it alike."""
        if not case.digest or case.digest != self.by_slot[slot].digest:
            return case.test
        return self.tests[slot] + case.test.removeprefix(without_group(case.test))

    def _choose(self, cases: list[CollectedCase]) -> None:
        selection, slowness = self.selection, self.selection.slowness
        self.cases, self.collected = cases, [case.test for case in cases]
        self.shared_digests = {
            digest for digest, n in Counter(c.digest for c in cases).items() if n > 1
        }
        found = [(case.test, index) for index, case in enumerate(cases)]
        masking.learn_aliases(aliases_of(self.collected))
        local = AliasResolver(self.collected)
        slow = set(map(identity, local.ids(slowness.tests if slowness else ())))
        quarantine = selection.quarantine.among(local)
        if slowness and slowness.mode == "only":
            found = [each for each in found if identity(each[0]) in slow]
        if selection.shard:
            number, count = selection.shard
            tests = [test for test, _ in found]
            numbers = planning.assign(tests, selection.plan and _for(local, selection.plan), count)
            found = [each for each, n in zip(found, numbers, strict=True) if n == number - 1]
            shares = sorted(Counter(zip(map(function_of, tests), numbers, strict=True)).items())
            digest = hashlib.sha256(ascii(shares).encode()).hexdigest()[:12]
            self.sharding = Sharding(number, count, digest)
        self.tests, self.by_slot = [test for test, _ in found], [cases[index] for _, index in found]
        self.slots = {index: slot for slot, (_, index) in enumerate(found)}
        for slot, test in enumerate(self.tests):
            if entry := quarantine.entry_for(test):
                self.excuses[slot] = entry.reason
            if entry and entry.skip:
                self.skips[slot] = f"quarantined: {entry.reason}"
            elif slow and slowness and slowness.mode == "skip" and identity(test) in slow:
                self.skips[slot] = "slow: left to the job with --slow only"


def _matches(first: Sequence[CollectedCase], later: Sequence[CollectedCase]) -> dict[int, int]:
    """Return the index in `first` for each index in `later` that has a counterpart.

    Values take priority over ids. An id that changes at each collection is matched by position.
    """
    keys: list[Key] = [
        lambda case: (case.test, case.digest),
        lambda case: case.digest or case.test,
        lambda case: case.test,
        lambda case: (function_of(case.test), case.place),
    ]
    found: dict[int, int] = {}
    for key in keys:
        free, taken = defaultdict[Hashable, deque[int]](deque), set(found.values())
        for index, case in enumerate(first):
            if index not in taken:
                free[key(case)].append(index)
        for index, case in enumerate(later):
            if index not in found and free.get(key(case)):
                found[index] = free[key(case)].popleft()
    return found


def _for(local: AliasResolver, plan: Plan) -> Plan:
    """Return the plan with its masked ids replaced by the collected ones."""
    planned = (replace(shard, units=(*local.ids(shard.units),)) for shard in plan.shards)
    return replace(plan, shards=(*planned,))
