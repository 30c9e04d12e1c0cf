"""One victim's case: what we were told, the evidence so far, and the best lead."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from whyred.core.ids import Order
from whyred.diagnosis.engine.ranking import rank
from whyred.diagnosis.model import Evidence, Finding, Verdict
from whyred.reports.model import LoggedFailure, LoggedRun
from whyred.trials.executor import Pending, TrialExecutor
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.records import Footprint
from whyred.trials.model.trial import Failure, Outcome, Trial, steady_part
from whyred.trials.resources.servers.drift import ServerChanged

T = TypeVar("T")
ALONE, ALONE_FRESH = "alone", "alone, in a fresh process"
RESERVE = 0.12  # Of the budget, kept for proving what a search finds at its very end


class Unproved(Exception):
    """The experiments do not support the lead. Its argument says why, for the user."""


class ByChance(Unproved):
    """It both passes and fails in the same order."""


class ForksMislead(Exception):
    """Fresh processes do not do what forks did."""


class Case:
    def __init__(
        self,
        executor: TrialExecutor,
        told: LoggedRun,
        alone: Pending,
        *,
        order_name: str,
        quick: bool,
    ):
        self.executor, self.quick = executor, quick
        self.victim, self.before, self.logged = told.victim, told.before, told.failure
        self.order_name = order_name
        self.later = told.later
        self.findings: list[Finding] = []
        self.contradictions = 0  # Fresh runs that did not do what forks had done
        self.hint = Conditions()  # Under which a hunt saw it fail
        self.is_parallel = told.parallel or "-n0" in executor.configuration.flags  # The failing run
        self.is_unsteady = False  # Whether it has both passed and failed with nothing varied
        self.may_follow = True  # Whether following its processes leaves its outcome as it is
        self.failures: dict[str, set[Failure]] = defaultdict(set)  # By experiment
        self.endings: dict[str, Counter[str]] = defaultdict(Counter)
        self.notes: list[str] = []
        self.lead = Verdict("inconclusive", proof="No order was run to its end.")
        self.baseline: list[Outcome] = []  # Of the victim alone, with the whole suite collected
        self.harmless = set[int]()  # Hashes of the long orders after which the victim has passed
        self._alone = alone
        self._traced: Pending | None = None

    @property
    def others(self) -> Order:
        return tuple(test for test in self.executor.suite.tests if test != self.victim)

    @cached_property
    def alone(self) -> Outcome:
        """Of a plain `pytest VICTIM`."""
        if self._alone.stop.is_set():
            self._alone = self.executor.submit(self._alone.trial)
        return self.count(ALONE_FRESH, self._alone.outcome())

    @property
    def solo(self) -> Trial:
        """The victim alone, for `baseline`."""
        follows = self.may_follow and "process" in self.footprint.started
        return Trial((self.victim,), family="exact" if follows else None)

    @property
    def seconds_alone(self) -> float:
        return self.executor.runner.limits.longest.get(self.victim, 0.0)

    @property
    def is_short_of_time(self) -> bool:
        """Whether one more brief experiment could leave none for the verdict."""
        return (
            self.executor.budget.left
            < RESERVE * self.executor.budget.seconds + 3 * self.seconds_alone
        )

    @property
    def forks_disagree(self) -> bool:
        return {"passed", "failed"} <= {outcome.status for outcome in self.baseline}

    def begin_footprint(self) -> None:
        self._traced = self.executor.submit(Trial((self.victim,), footprint=True))

    @cached_property
    def footprint(self) -> Footprint:
        if not self._traced or self._traced.stop.is_set():
            self.begin_footprint()
        assert self._traced
        return self.count("alone, traced", self._traced.outcome()).footprint or Footprint()

    @property
    def known_footprint(self) -> Footprint | None:
        """Without a further trial."""
        return vars(self).get("footprint")

    def ranked(self, candidates: Order) -> Order:
        return rank(candidates, self.victim, self.footprint, self.executor.suite.mentions)

    def run(self, experiment: str, trial: Trial) -> Outcome:
        self._say(experiment)
        return self.count(experiment, self.executor.run(trial))

    def race(
        self, experiment: str, trials: Iterable[Trial]
    ) -> Generator[tuple[Trial, Outcome], None, None]:
        self._say(experiment)
        with closing(self.executor.race(trials)) as results:
            for trial, outcome in results:
                self._say(experiment)
                yield trial, self.count(experiment, outcome)

    def count(self, experiment: str, outcome: Outcome) -> Outcome:
        if outcome.status != "not-run" or outcome.blocker:
            self.endings[experiment][outcome.ending] += 1
            self.failures[experiment].update(filter(None, [outcome.failure]))
        return outcome

    def for_a_share(self, share: float, things: Iterable[T], at_least: int = 1) -> Iterator[T]:
        """Stop early, once that share of the budget has gone by, or little is left."""
        budget, left = self.executor.budget.seconds, self.executor.budget.left
        deadline = time.monotonic() + min(share * budget, left - RESERVE * budget)
        for index, thing in enumerate(things):
            if index >= at_least and time.monotonic() > deadline:
                return
            yield thing

    def is_the_logged_failure(self, outcome: Outcome) -> bool:
        """With no log to go by, any failure is."""
        failure = outcome.failure
        return failure is not None and (not self.logged or _resembles(failure, self.logged))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def suspect(self, failure: Failure | None, suspects: Order, lead: str) -> None:
        """Keep a lead, unless there is a confirmed verdict to fall back on."""
        if not self.lead.confirmed:
            self.lead = Verdict("inconclusive", failure, suspects, proof=lead)

    def saw_by_chance(self, failure: Failure | None) -> None:
        self.is_unsteady = True
        self.suspect(failure, (), "It fails at times with no test before it.")

    def saw_server_change(self, change: ServerChanged) -> None:
        if self.lead.confirmed:
            self.note(str(change))
        self.suspect(self.lead.failure or change.failure, change.suspects, str(change))

    def source(self, path: str, line: int, patched: bytes | None = None) -> str:
        with suppress(OSError, IndexError):
            lines = (
                patched or Path(self.executor.configuration.root, path).read_bytes()
            ).splitlines()
            return lines[line - 1].decode("utf-8-sig", "replace").strip()
        return ""

    @property
    def runs(self) -> int:
        return sum(endings.total() for endings in self.endings.values())

    @property
    def passes(self) -> int:
        return sum(endings["passed"] for endings in self.endings.values())

    @property
    def varied(self) -> str:
        """The experiments so far, in words."""
        runs = Counter[str]()
        for experiment, endings in self.endings.items():
            runs[re.sub(r", (in a fresh process|traced)$", "", experiment)] += endings.total()
        return f"Tried: {'; '.join(f'{name} ({n:,})' for name, n in runs.items() if n)}."

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        return tuple(Evidence(name, n.total(), dict(n)) for name, n in self.endings.items() if n)

    def _say(self, experiment: str) -> None:
        left = len(self.lead.culprits) if not self.lead.confirmed else 0
        runs = self.endings[experiment].total()
        detail = f": {left:,} suspects left" if left > 1 else f": {runs:,} runs" * (runs > 1)
        self.executor.progress(experiment + detail)


def is_same_kind(failure: Failure, logged: LoggedFailure) -> bool:
    """Lines move and values differ between machines, but the kind of failure should not."""
    if "failure" in (failure.symptom, logged.symptom) and failure.exception and logged.exception:
        return failure.exception == logged.exception
    # A worker that a timeout or a lack of memory ended reads as a crash in the log.
    return (failure.symptom == "failure") == (logged.symptom == "failure")


def _resembles(failure: Failure, logged: LoggedFailure) -> bool:
    if not is_same_kind(failure, logged):
        return False
    if failure.symptom != "failure":
        return True
    if logged.phase not in (None, failure.phase):
        return False
    if failure.frames:
        path = failure.frames[0][0]
        theirs = {n for name, n in logged.frames if name.replace("\\", "/").endswith(path)}
        if theirs and theirs.isdisjoint(n for name, n in failure.frames if name == path):
            return False
    if failure.exception == "AssertionError":
        return True
    opening = re.split(r"\.\.\.|\*\*\*|['\"<\[{]", logged.message)[0].rpartition(" ")[0]
    return steady_part(failure.message).startswith(steady_part(opening))
