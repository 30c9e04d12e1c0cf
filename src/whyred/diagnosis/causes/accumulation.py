"""The victim fails once many tests have each used up some memory, descriptors or threads."""

import os
import re
from bisect import bisect_left
from contextlib import suppress
from functools import partial
from itertools import accumulate

from msgspec.structs import replace

from whyred.core.ids import Order, function_of
from whyred.diagnosis.engine import state
from whyred.diagnosis.engine.case import Case, ForksMislead, Unproved
from whyred.diagnosis.engine.cause import INDICATED, Cause, Claim, Estimate, Search
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like
from whyred.diagnosis.engine.proof import Proof, prove
from whyred.diagnosis.model import Contributor, Verdict
from whyred.trials.model.conditions import Ballast, Conditions, Consumable, amount_in_words
from whyred.trials.model.records import Gauge
from whyred.trials.model.state import Change, Frame, Leak, Write
from whyred.trials.model.trial import Failure, Trial

# Threads first, since each also takes memory
EXHAUSTED: dict[Consumable, str] = {
    "threads": r"can't start new thread",
    "open files": r"too many open files|filedescriptor out of range",
    "memory": r"out.of.memory|(can't|cannot) allocate memory|bad_alloc",
}
SMALLEST = {"threads": 1, "open files": 1, "memory": 16 << 10}  # That counts as a contribution
NOISE = 2 << 20  # Bytes; any test may be the one for which Python takes a new arena.
MOST_TRACED = 5
AFTER, BALLASTED = "after the contributors", "alone, with the resource used up"


def searches(case: Case) -> list[Search]:
    def estimate() -> Estimate | None:
        if not (found := case.failing_order) or len(found.cleared + found.suspects) < 2:
            return None
        is_exhaustion = _suggested(found.failure) or found.failure.ending == "SIGKILL"
        return Estimate(INDICATED) if is_exhaustion or case.needs_many_tests else None

    return [Search(estimate, lambda: _measure(case))]


def _measure(case: Case) -> Claim | None:
    assert case.failing_order
    cleared, suspects, failure, pool = case.failing_order
    # All of the given order runs, so that every contributor is ranked.
    order = pool if pool == case.before else cleared + suspects
    trial = Trial((*order, case.victim), record="gauges")
    gauges = case.run("measuring what tests leave", trial).gauges
    for resource in dict.fromkeys([*_suggested(failure), *EXHAUSTED]):
        gauge = gauges.get(resource)
        if gauge and (claim := _Contributors(case, order, failure, resource, gauge).claim()):
            return claim
    return None


def _suggested(failure: Failure) -> list[Consumable]:
    text = f"{failure.symptom} {failure.exception} {failure.message}"
    return [name for name, words in EXHAUSTED.items() if re.search(words, text, re.I)]


class _Contributors:
    """Finds the fewest tests that together use up enough of one resource."""

    def __init__(
        self, case: Case, order: Order, failure: Failure, resource: Consumable, gauge: Gauge
    ) -> None:
        self.case, self.order, self.failure = case, order, failure
        self.resource, self.gauge = resource, gauge
        self.search = OrderSearch(case, fails_like(failure))
        places = [n for n, added in enumerate(gauge.added) if added >= SMALLEST[resource]]
        self.ranked = sorted(places, key=lambda place: -gauge.added[place])

    def claim(self) -> Claim | None:
        case, ranked = self.case, self.ranked
        if len(ranked) < 2 or self._has_room() or not self._are_enough(len(ranked)):
            return None
        fewest = bisect_left(range(len(ranked)), True, lo=1, key=self._are_enough)
        # Some to spare, since a plain run starts with a little less in use than a trial does
        count = min(len(ranked), fewest + max(1, fewest // 4))
        if fewest < 2 or not (ballast := self._ballast(count)):
            return None
        if not (proof := self._prove(count) or self._prove(count := len(ranked))):
            return None
        needed = self.gauge.added[ranked[fewest - 1]]
        least = max(needed / 10, min(needed / 2, NOISE * (self.resource == "memory")))
        contributors = [
            Contributor(self.order[place], self.resource, added)
            for place in ranked
            if (added := self.gauge.added[place]) >= least
        ]
        verdict = Verdict(
            CAUSE.name,
            proof.outcome.failure,
            self._largest(fewest),
            proof=f"alone: passes {proof.without.misses} of {proof.without.runs}. After "
            f"{count} of those tests: fails {proof.after.hits} of {proof.after.runs}; {fewest} are "
            f"enough. Alone, with {amount_in_words(self.resource, ballast)} used up by whyred in "
            "their place: fails the same way. Confirmed in fresh processes.",
            contributors=tuple(contributors),
            failing=proof.trial,
        )
        explain = None if case.quick else partial(self._name_the_leak, proof, contributors)
        return Claim(verdict, proof.trial, explain)

    def _has_room(self) -> bool:
        """If it passes with more used up than the order ever held, no long order need be tried."""
        held = max(accumulate(self.gauge.added))
        return self.case.run(BALLASTED, self._with_ballast(max(held + held // 4, 1))).passed

    def _with_ballast(self, amount: int) -> Trial:
        return Trial((self.case.victim,), Conditions(ballast=Ballast(self.resource, amount)))

    def _largest(self, count: int) -> Order:
        return tuple(self.order[place] for place in sorted(self.ranked[:count]))

    def _are_enough(self, count: int) -> bool:
        return bool(self.search.first([self._largest(count)], AFTER))

    def _prove(self, count: int) -> Proof | None:
        with suppress(Unproved, ForksMislead):
            return prove(self.search, self._largest(count), AFTER, minimal=False)
        return None

    def _ballast(self, count: int) -> int | None:
        """Return an amount that fails the victim alone, which shows that any tests would do."""
        for places in dict.fromkeys([tuple(self.ranked[:count]), tuple(self.ranked)]):
            amount = sum(self.gauge.added[place] for place in places)
            runs = self.case.run_all(BALLASTED, [self._with_ballast(amount)] * 2)
            if all(self.search.hit(outcome) for _, outcome in list(runs)):
                return amount
        return None

    def _name_the_leak(self, proof: Proof, contributors: list[Contributor]) -> None:
        case, resource = self.case, self.resource
        tests = {function_of(each.test): each.test for each in contributors}.values()
        sample = tuple(test for test in self.order if test in [*tests][:MOST_TRACED])
        outcome = case.run("finding the line", Trial((*sample, case.victim), record="allocations"))
        allocations = [each for each in outcome.allocations if each.resource == resource]
        total = self.gauge.start + sum(each.amount for each in contributors)
        before, after = (
            amount_in_words(resource, n).removesuffix(f" {resource}")
            for n in (self.gauge.start, total)
        )
        leak = Leak(Change(resource, "resource", before=before, after=after), contributors[0].test)
        if allocations:
            line, example = allocations[0].line, allocations[0].example
            name = f"thread {example}" if resource == "threads" else resource
            if example and resource == "open files":
                after += f", such as {os.path.basename(example)}"
            change = replace(leak.change, name=name, after=after)
            leak = Leak(change, leak.culprit, Write((Frame(line.path, line.number),)), line.code)
        case.amend(leaks=(leak,))
        if resource != "threads":
            holders = state.locate_holders(case, proof.effect(self.failure))
            case.amend(leaks=(leak, *holders))
            if not holders:
                case.note(f"No Python object that we can reach holds the {resource}.")


CAUSE = Cause(
    "accumulation",
    "{fails} because many earlier tests each leak a little.",
    "release what that line takes, then run the replay",
    searches,
)
