"""Take turns between looking for failures and explaining them."""

import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from whyred.hunt import depth, pursuit
from whyred.hunt.experiments import Planner
from whyred.hunt.ledger import Ledger
from whyred.hunt.scouting import Scouts, first_pass
from whyred.model.diagnosis import Diagnosis
from whyred.model.errors import OutOfBudget
from whyred.model.hunts import Coverage, Sighting
from whyred.model.records import Traits
from whyred.model.trial import Order, Trial
from whyred.search.sharing import CHANGING, rivals
from whyred.trials.lab import Lab

HEAD_START, EXPLAINING = 5.0, 1.5  # Seconds, and the time for that to each second of looking
FOR_STATE, FOR_FIX = 0.12, 0.45  # Of the budget, kept back once there is a finding to use it
MOST_SUSPECTED = 8  # Of collisions


class Hunter:
    """If `run` is cut short, the ledger holds what has been found."""

    def __init__(
        self, lab: Lab, seed: int, focus: Order | None, announce: Callable[[Diagnosis], None]
    ) -> None:
        self.lab, self.seed, self.focus, self.announce = lab, seed, focus, announce
        self.ledger, self.patcher = Ledger(), depth.Patcher(lab)
        self.scouts: Scouts | None = None
        self.traits: dict[str, Traits] = {}
        self.is_complete = False
        self.looking = self.explaining = 0.0  # Seconds

    def run(self, *, fix: bool) -> None:
        lab, ledger = self.lab, self.ledger
        self._recall()
        self.traits = first_pass(lab, ledger, lab.suite.tests)
        self.scouts = Scouts(lab, ledger, Planner(lab, ledger, self.traits, self.seed, self.focus))
        self._suspect_collisions()
        with suppress(OutOfBudget):
            self._search(self.scouts, (FOR_FIX if fix else FOR_STATE) * lab.setup.budget)
        for pending in self.scouts.running:
            pending.cancel()
        self._go_deeper(fix=fix)

    @property
    def findings(self) -> list[Diagnosis]:
        return list(filter(self._is_in_focus, self.ledger.findings))

    @property
    def coverage(self) -> tuple[Coverage, ...]:
        first = Coverage(
            "the recorded pass", len(self.traits), len({*self.lab.suite.tests}), "tests"
        )
        return (
            first,
            *(each.coverage for each in (self.scouts.experiments if self.scouts else ())),
        )

    def _search(self, scouts: Scouts, reserve: float) -> None:
        lab, ledger, has_more = self.lab, self.ledger, True
        while lab.seconds_left > reserve * any(each.verdict.effects for each in self.findings):
            began, waiting = time.monotonic(), ledger.waiting()
            urgent = sum(map(ledger.is_urgent, waiting))
            each = self.explaining / max(ledger.attempts.total(), 1)
            is_due = self.explaining < HEAD_START + EXPLAINING * self.looking * (
                1 if urgent else 0.2
            )
            is_last_call = urgent * each > lab.seconds_left - reserve > 0 and self.looking > reserve
            if waiting and (is_due or is_last_call or not has_more):
                self._explain(ledger.take())
                self.explaining += time.monotonic() - began
            elif has_more:
                has_more = scouts.advance()
                self.looking += time.monotonic() - began
            else:
                self.is_complete = True
                return

    def _explain(self, sighting: Sighting) -> None:
        if not self._may_be_in_focus(sighting):
            return
        diagnosis = pursuit.diagnose(self.lab, self.ledger, sighting)
        if diagnosis.verdict.confirmed:
            self.lab.remember("findings", diagnosis)
        if sighting.failure or diagnosis.verdict.confirmed:
            self._conclude(diagnosis)

    def _conclude(self, diagnosis: Diagnosis) -> None:
        if self.ledger.conclude(diagnosis) and self._is_in_focus(diagnosis):
            self.announce(diagnosis)

    def _recall(self) -> None:
        """What an unfinished hunt found, on the same code."""
        for diagnosis in self.lab.recall("findings", Diagnosis):
            self._conclude(diagnosis)

    def _suspect_collisions(self) -> None:
        """No order shows them, so the tests that share a file or a port are tried on suspicion."""
        if "-n0" not in self.lab.configuration.flags:
            return
        touches = [touch for each in self.traits.values() for touch in each.touches]
        changed = {touch.name for touch in touches if touch.verb in CHANGING}
        near = [touch for touch in touches if touch.name in changed or touch.verb == "connects to"]
        suspects = (
            test
            for test in dict.fromkeys(touch.test for touch in near)
            if rivals(self.traits[test].touches, (t for t in near if t.test != test))[0]
        )
        for _, test in zip(range(MOST_SUSPECTED), suspects, strict=False):
            self.ledger.add(Sighting(test, "collision"))

    def _go_deeper(self, *, fix: bool) -> None:
        """The first of each group has its turn before the second of any."""
        findings = [each for each in self.findings if each.verdict.effects]
        numbers = depth.groups(findings)
        turns = sorted(range(len(findings)), key=lambda n: numbers[:n].count(numbers[n]))
        for diagnosis in (findings[n] for n in turns):
            if self.lab.seconds_left <= 0:
                raise OutOfBudget
            found = self.ledger.found[diagnosis.test]
            found[found.index(diagnosis)] = deeper = depth.with_state(self.lab, diagnosis)
            if fix:
                self.patcher.add(deeper)

    def _is_in_focus(self, diagnosis: Diagnosis) -> bool:
        verdict = diagnosis.verdict
        involved = {diagnosis.test, *verdict.culprits}.union(*verdict.other_culprits)
        files = {test.partition("::")[0] for test in self.focus or ()}
        return self.focus is None or not involved.isdisjoint({*self.focus, *files})

    def _may_be_in_focus(self, sighting: Sighting) -> bool:
        """An old test matters only if a changed one makes it fail."""
        if self.focus is None or sighting.victim in self.focus or not sighting.failure:
            return True
        without = tuple(test for test in sighting.before if test not in self.focus)
        files = tuple(
            f
            for f in self.lab.suite.files
            if all(not t.startswith(f"{f}::") for t in self.focus)
            or sighting.victim.startswith(f"{f}::")
        )
        if without != sighting.before and self.lab.run(Trial((*without, sighting.victim))).passed:
            return True
        conditions = msgspec.structs.replace(sighting.conditions, files=files)
        is_import = sighting.victim in self.ledger.fails_alone and files != self.lab.suite.files
        return is_import and self.lab.run(Trial((sighting.victim,), conditions)).passed
