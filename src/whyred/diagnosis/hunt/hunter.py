"""Take turns between looking for failures and explaining them."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from whyred.core.errors import OutOfBudget
from whyred.core.ids import Order, file_of, files_of
from whyred.diagnosis.hunt import diagnosing
from whyred.diagnosis.hunt import findings as details
from whyred.diagnosis.hunt.experiments import Planner
from whyred.diagnosis.hunt.model import Coverage, ObservedFailure
from whyred.diagnosis.hunt.observations import Observations
from whyred.diagnosis.hunt.scheduler import ExperimentScheduler, recorded_pass
from whyred.diagnosis.model import Diagnosis
from whyred.diagnosis.registry import CAUSES
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.records import Traits
from whyred.trials.model.trial import Trial

HEAD_START = 5.0  # Seconds of explaining
EXPLAINING, EXPLAINING_AGAIN = 1.5, 0.6  # Seconds of that for each one of looking
FOR_STATE, FOR_FIX = 0.12, 0.45  # Of the budget, kept back once there is a finding to use it
MOST_SUSPECTED = 8  # For each cause


class Hunter:
    """If `run` is cut short, `observations` holds what has been found."""

    def __init__(
        self,
        executor: TrialExecutor,
        seed: int,
        focus: Order | None,
        announce: Callable[[Diagnosis], None],
    ) -> None:
        self.executor, self.seed, self.focus, self.announce = executor, seed, focus, announce
        self.observations, self.patcher = Observations(), details.Patcher(executor)
        self.scheduler: ExperimentScheduler | None = None
        self.traits: dict[str, Traits] = {}
        self.suspected: dict[tuple[str, str], int] = {}  # Tests, by the cause's name and label
        self.is_complete = False
        self.looking = self.explaining = 0.0  # Seconds

    def run(self, *, fix: bool) -> None:
        executor, observations = self.executor, self.observations
        self._recall()
        self.traits = recorded_pass(executor, observations, self.focus or (), self._explain_next)
        self.explaining = 0  # That used a core which was idle.
        self.scheduler = ExperimentScheduler(
            executor,
            observations,
            Planner(executor, observations, self.traits, self.seed, self.focus),
        )
        self._add_suspects()
        with suppress(OutOfBudget):
            self._search(self.scheduler, (FOR_FIX if fix else FOR_STATE) * executor.setup.budget)
        for pending in self.scheduler.running:
            pending.cancel()
        self._find_state_and_patches(fix=fix)

    @property
    def findings(self) -> list[Diagnosis]:
        return list(filter(self._is_in_focus, self.observations.findings))

    @property
    def coverage(self) -> tuple[Coverage, ...]:
        tried = Counter(angle for _, angle in +self.observations.attempts)
        rows = [
            Coverage(
                "the recorded pass", len(self.traits), len({*self.executor.suite.tests}), "tests"
            ),
            *(each.coverage for each in (self.scheduler.experiments if self.scheduler else ())),
            *(
                Coverage(label, tried[cause], n, "tests")
                for (cause, label), n in self.suspected.items()
            ),
        ]
        return tuple(row for row in rows if row.planned)

    @property
    def notes(self) -> list[str]:
        obstacles = self.scheduler.obstacles.items() if self.scheduler else ()
        return [
            *(f"A trial of {name} ran no test: {why}." for name, why in obstacles),
            *self.patcher.notes,
        ]

    def _search(self, scheduler: ExperimentScheduler, reserve: float) -> None:
        has_more = True
        while (left := self._seconds_left(reserve)) > 0:
            began, waiting = time.monotonic(), self.observations.waiting()
            if waiting and (not has_more or self._is_time_to_explain(waiting, left)):
                scheduler.wait_if_trials_queue()
                self._explain_next()
            elif has_more:
                has_more = scheduler.advance()
                self.looking += time.monotonic() - began
            else:
                self.is_complete = True
                return

    def _seconds_left(self, reserve: float) -> float:
        has_leak = any(each.verdict.effects for each in self.findings)
        return self.executor.budget.left - (reserve if has_leak else 0)

    def _is_time_to_explain(self, waiting: list[ObservedFailure], left: float) -> bool:
        """Near the end, new failures would only join those that are waiting."""
        novel = sum(map(self.observations.is_novel, waiting))
        needed = len(waiting) * self.explaining / max(self.observations.attempts.total(), 1)
        is_nearly_over = needed > left and self.looking > 3 * left
        share = EXPLAINING if novel else EXPLAINING_AGAIN
        return is_nearly_over or self.explaining < HEAD_START + share * self.looking

    def _explain_next(self) -> None:
        began = time.monotonic()
        self._explain(self.observations.take())
        self.explaining += time.monotonic() - began

    def _explain(self, observed: ObservedFailure) -> None:
        if not self._may_be_in_focus(observed):
            return
        diagnosis = diagnosing.diagnose(self.executor, self.observations, observed)
        if diagnosis.verdict.confirmed:
            self.executor.remember("findings", diagnosis)
        if observed.failure or diagnosis.verdict.confirmed:
            self._conclude(diagnosis)

    def _conclude(self, diagnosis: Diagnosis) -> None:
        if self.observations.conclude(diagnosis) and self._is_in_focus(diagnosis):
            self.announce(diagnosis)

    def _recall(self) -> None:
        """Take over what an unfinished hunt found on the same code."""
        for diagnosis in self.executor.recall("findings", Diagnosis):
            self._conclude(diagnosis)

    def _add_suspects(self) -> None:
        focus = set(self.focus or self.traits)
        for cause in CAUSES:
            if not cause.suspects:
                continue
            groups = cause.suspects.groups(self.executor, self.traits.values())
            tests = {
                test: None for group in groups if not focus.isdisjoint(group) for test in group
            }
            self.suspected[cause.name, cause.suspects.label] = len(tests)
            for test in sorted(tests, key=lambda test: test not in focus)[:MOST_SUSPECTED]:
                self.observations.add(ObservedFailure(test, cause.name))

    def _find_state_and_patches(self, *, fix: bool) -> None:
        """The first of each group has its turn before the second of any."""
        findings = [each for each in self.findings if each.verdict.effects]
        numbers = details.groups(findings)
        turns = sorted(range(len(findings)), key=lambda n: numbers[:n].count(numbers[n]))
        for diagnosis in (findings[n] for n in turns):
            found = self.observations.found[diagnosis.test]
            found[found.index(diagnosis)] = deeper = details.with_state(self.executor, diagnosis)
            if not deeper.verdict.confirmed:
                found.remove(deeper)
                self.observations.conclude(deeper)
            elif fix:
                self.patcher.add(deeper)
            if self.executor.budget.left <= 0:
                raise OutOfBudget

    def _is_in_focus(self, diagnosis: Diagnosis) -> bool:
        verdict = diagnosis.verdict
        involved = {diagnosis.test, *verdict.culprits}.union(*verdict.other_culprits)
        return self.focus is None or not involved.isdisjoint({*self.focus, *files_of(self.focus)})

    def _may_be_in_focus(self, observed: ObservedFailure) -> bool:
        """An old test matters only if a changed one makes it fail, by running or by its import."""
        victim, focus = observed.victim, self.focus
        if focus is None or victim in focus or not observed.failure:
            return True
        without = tuple(test for test in observed.before if test not in focus)
        if without != observed.before and self.executor.run(Trial((*without, victim))).passed:
            return True
        changed = set(files_of(focus)) - {file_of(victim)}
        files = tuple(file for file in self.executor.suite.files if file not in changed)
        may_be_import = bool(changed) and victim in self.observations.fails_alone
        return may_be_import and self.executor.run(Trial((victim,), Conditions(files))).passed
