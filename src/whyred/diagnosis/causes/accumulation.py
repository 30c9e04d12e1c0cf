"""The victim fails once many tests have each used up some memory, descriptors or threads."""

import os
import re
from bisect import bisect_left
from contextlib import suppress

from msgspec.structs import replace

from whyred.core.ids import Order, function_of
from whyred.diagnosis.engine import state
from whyred.diagnosis.engine.case import Case, ForksMislead, Unproved
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like
from whyred.diagnosis.engine.proof import Proof, prove
from whyred.diagnosis.model import Contributor, Verdict
from whyred.trials.model.conditions import Ballast, Conditions, Consumable, amount_in_words
from whyred.trials.model.records import Gauge
from whyred.trials.model.state import Change, Frame, Leak, Write
from whyred.trials.model.trial import Failure, Trial
from whyred.trials.replays import replay_command

# Threads first, since each also takes memory
EXHAUSTED: dict[Consumable, str] = {
    "threads": r"can't start new thread",
    "open files": r"too many open files|filedescriptor out of range",
    "memory": r"out.of.memory|(can't|cannot) allocate memory|bad_alloc",
}
SMALLEST = {"threads": 1, "open files": 1, "memory": 16 << 10}  # That counts as a contribution
NOISE = 2 << 20  # Bytes; any test may be the one for which Python takes a new arena.
MOST_TRACED = 5
AFTER = "after the contributors"


def is_exhaustion(failure: Failure) -> bool:
    return bool(_suggested(failure)) or failure.ending == "SIGKILL"


def explain(case: Case, order: Order, failure: Failure) -> Verdict | None:
    """`order` makes the victim fail."""
    trial = Trial((*order, case.victim), record="gauges")
    gauges = case.run("measuring what tests leave", trial).gauges
    for resource in dict.fromkeys([*_suggested(failure), *EXHAUSTED]):
        if resource in gauges:
            search = _Search(case, order, failure, resource, gauges[resource])
            if verdict := search.explain():
                return verdict
    return None


def _suggested(failure: Failure) -> list[Consumable]:
    text = f"{failure.symptom} {failure.exception} {failure.message}"
    return [name for name, words in EXHAUSTED.items() if re.search(words, text, re.I)]


class _Search:
    def __init__(
        self, case: Case, order: Order, failure: Failure, resource: Consumable, gauge: Gauge
    ) -> None:
        self.case, self.order, self.failure = case, order, failure
        self.resource, self.gauge = resource, gauge
        self.search = OrderSearch(case, fails_like(failure))
        places = [n for n, added in enumerate(gauge.added) if added >= SMALLEST[resource]]
        self.ranked = sorted(places, key=lambda place: -gauge.added[place])

    def explain(self) -> Verdict | None:
        case, ranked = self.case, self.ranked
        if len(ranked) < 2 or not self._are_enough(len(ranked)):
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
        case.lead = Verdict(
            "accumulation",
            proof.outcome.failure,
            self._largest(fewest),
            proof=f"alone: passes {proof.without.misses} of {proof.without.runs}. After "
            f"{count} of those tests: fails {proof.after.hits} of {proof.after.runs}; {fewest} are "
            f"enough. Alone, with {amount_in_words(self.resource, ballast)} used up by whyred in "
            "their place: fails the same way. Confirmed in fresh processes.",
            replay=replay_command(case.executor, proof.trial),
            contributors=tuple(contributors),
            failing=proof.trial,
        )
        if not case.quick:
            self._name_the_leak(proof, contributors)
        return case.lead

    def _largest(self, count: int) -> Order:
        return tuple(self.order[place] for place in sorted(self.ranked[:count]))

    def _are_enough(self, count: int) -> bool:
        return bool(self.search.first([self._largest(count)], AFTER))

    def _prove(self, count: int) -> Proof | None:
        with suppress(Unproved, ForksMislead):
            return prove(self.search, self._largest(count), AFTER, minimal=False)
        return None

    def _ballast(self, count: int) -> int | None:
        """An amount that does the same with no test before the victim, so that any tests would."""
        for places in dict.fromkeys([tuple(self.ranked[:count]), tuple(self.ranked)]):
            amount = sum(self.gauge.added[place] for place in places)
            trial = Trial((self.case.victim,), Conditions(ballast=Ballast(self.resource, amount)))
            runs = self.case.race("alone, with the resource used up", [trial] * 2)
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
            after += (
                f", such as {os.path.basename(example)}"
                if example and resource == "open files"
                else ""
            )
            change = replace(leak.change, name=name, after=after)
            leak = Leak(change, leak.culprit, Write((Frame(line.path, line.number),)), line.code)
        case.lead = replace(case.lead, leaks=(leak,))
        if resource != "threads":
            holders = state.locate_holders(case, proof.effect(self.failure))
            case.lead = replace(case.lead, leaks=(leak, *holders))
            if not holders:
                case.note(f"No Python object that we can reach holds the {resource}.")
