"""Complete a hunt's findings: name the state, group those with one cause, and patch them."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager

from msgspec.structs import replace

from whyred.core.code.fix import Fix
from whyred.core.ids import function_of
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.fixes.verifier import PatchVerifier, name_the_state
from whyred.diagnosis.hunt.diagnosing import open_case, seconds_for
from whyred.diagnosis.hunt.model import ObservedFailure
from whyred.diagnosis.model import Diagnosis
from whyred.diagnosis.registry import BY_NAME
from whyred.trials.executor import TrialExecutor


def with_state(executor: TrialExecutor, diagnosis: Diagnosis) -> Diagnosis:
    with _reopened(executor, diagnosis, seconds_for(executor)) as case:
        case.lead = diagnosis.verdict
        name_the_state(case)
    return replace(diagnosis, verdict=case.lead, notes=(*diagnosis.notes, *case.notes))


def groups(findings: Sequence[Diagnosis]) -> list[int]:
    """Number the findings from 1. Those with the same culprits, state or line share a number."""
    owners = list(range(len(findings)))
    firsts: dict[Hashable, int] = {}

    def root(index: int) -> int:
        while owners[index] != index:
            index = owners[index]
        return index

    for index, finding in enumerate(findings):
        for mark in _marks(finding):
            one, other = sorted((root(firsts.setdefault(mark, index)), root(index)))
            owners[other] = one
    numbers = {each: n for n, each in enumerate(dict.fromkeys(map(root, owners)), 1)}
    return [numbers[root(index)] for index in range(len(findings))]


def _marks(finding: Diagnosis) -> Iterator[Hashable]:
    verdict = finding.verdict
    yield verdict.cause, function_of(finding.test)
    if verdict.cause != "second-run":
        yield from ((verdict.cause, effect.culprits) for effect in verdict.effects)
    if BY_NAME[verdict.cause].suspects:
        yield frozenset((finding.test, *verdict.culprits))
    yield from ((verdict.cause, leak.change.name) for leak in verdict.leaks)
    yield from ((verdict.cause, factor.used_at) for factor in verdict.factors if factor.used_at)


class Patcher:
    """Grows one patch. After each step it cures all of `fixed`, and breaks no other test."""

    def __init__(self, executor: TrialExecutor) -> None:
        self.executor = executor
        self.fix: Fix | None = None
        self.fixed: list[Diagnosis] = []
        self.notes: list[str] = []

    def add(self, diagnosis: Diagnosis) -> None:
        with _reopened(self.executor, diagnosis, self.executor.budget.left) as case:
            case.lead = diagnosis.verdict
            verifier = PatchVerifier(case, self.fix)
            if self.fix and verifier.cures(self.fix):
                self.fixed.append(diagnosis)
            elif case.lead.leaks:
                verifier.find_patch()
                self._accept(case.lead.fix, diagnosis)
        self.notes += [f"{diagnosis.test}: {note}" for note in case.notes]

    def _accept(self, fix: Fix | None, diagnosis: Diagnosis) -> None:
        if not (fix and fix.verified):
            return
        if undone := next((each for each in self.fixed if not self._cures(fix, each)), None):
            self.notes.append(
                f"{diagnosis.test}: its patch was not shown to keep {undone.test} cured."
            )
        else:
            self.fix, self.fixed = fix, [*self.fixed, diagnosis]

    def _cures(self, fix: Fix, diagnosis: Diagnosis) -> bool:
        with _reopened(self.executor, diagnosis, self.executor.budget.left) as case:
            case.lead = diagnosis.verdict
            return PatchVerifier(case).cures(fix)
        return False


def _reopened(
    executor: TrialExecutor, diagnosis: Diagnosis, seconds: float
) -> AbstractContextManager[Case]:
    verdict = diagnosis.verdict
    return open_case(
        executor,
        ObservedFailure(diagnosis.test, "order", verdict.order, len(verdict.order)),
        seconds,
    )
