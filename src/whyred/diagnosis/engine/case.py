"""One victim's case: what we were told, what the trials have shown, and the best lead."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from whyred.core.ids import Order, file_of, is_file
from whyred.diagnosis.engine.allowance import Allowance
from whyred.diagnosis.engine.evidence import TrialLog
from whyred.diagnosis.engine.logged import resembles
from whyred.diagnosis.engine.ranking import rank
from whyred.diagnosis.model import Finding, Sources, Verdict
from whyred.reports.model import LoggedRun
from whyred.trials.executor import Pending, TrialExecutor
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.records import Footprint, Read
from whyred.trials.model.trial import Failure, Outcome, Trial
from whyred.trials.resources.servers.drift import ServerChanged

ALONE, ALONE_FRESH, TRACED = "alone", "alone, in a fresh process", "alone, traced"
NO_LEAD = Verdict("inconclusive", proof="No order was run to its end.")

# What varying the conditions did to a victim that fails alone; see `screening.py`.
Screening = Literal["no change", "other message", "other outcome", "passed"]


class Unproved(Exception):
    """The experiments do not support the lead. Its argument says why, for the user."""


class ByChance(Unproved):
    """The victim both passes and fails in the same order."""


class ForksMislead(Exception):
    """Fresh processes do not do what forks did."""


class FailingOrder(NamedTuple):
    """The victim fails after `cleared + suspects`, but not after `cleared` alone."""

    cleared: Order
    suspects: Order
    failure: Failure
    pool: Order  # The tests from which those were picked


class Case:
    def __init__(
        self,
        executor: TrialExecutor,
        told: LoggedRun,
        alone: Pending,
        *,
        order_name: str,
        quick: bool,
        sources: Sources | None = None,
    ):
        """`alone` is a plain `pytest VICTIM` that is already running."""
        self.executor, self.quick, self.order_name = executor, quick, order_name
        self.victim, self.before, self.later = told.victim, told.before, told.later
        self.logged, self.sources = told.failure, sources or Sources()
        self.logged_toolchain = told.toolchain
        self.is_parallel = told.parallel or executor.configuration.is_parallel  # The failing run
        self.hint = Conditions()  # Under which a hunt saw it fail
        self.allowance, self.log = Allowance(executor, told.victim), TrialLog()
        self.lead = NO_LEAD
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.untried: list[str] = []  # What could not be varied, in case nothing explains it
        self.doubt = ""  # Why it must not be called broken, though it has always failed
        self.contradictions = 0  # Fresh runs that did not do what forks had done
        self.may_follow = True  # Whether following its processes leaves its outcome as it is
        self.announce: Callable[[], None] = lambda: None  # Tells the user of the lead so far
        self._alone = alone
        self._traced: Pending | None = None
        self._early: dict[Trial, Pending] = {}
        self.start_over()

    def start_over(self) -> None:
        """Forget what forks have shown."""
        self.log.passes = int(bool(self.known_alone and self.known_alone.passed))
        self.baseline: list[Outcome] = []  # Of the victim alone, with the whole suite collected
        self.failure: Failure | None = None  # With no test before it, always or at times
        self.is_unsteady = False  # Whether it has both passed and failed with nothing varied
        self.chance = ""  # Why no order can be blamed, once it is known to fail by chance
        self.screening: Screening | None = None
        self.failing_order: FailingOrder | None = None
        self.needs_many_tests = False  # Whether no small part of that order is enough
        self.set_orders: dict[Trial, Outcome] = {}  # Each proof asks for the same ones.
        while self._early:
            self._early.popitem()[1].cancel()
        self.harmless = set[int]()  # Hashes of the long orders after which the victim has passed

    def start_on_other_data(self) -> None:
        """Forget all that the victim did alone, once the trials' copies of servers have changed."""
        self._alone = self.executor.submit(self._alone.trial)
        for name in ("alone", "footprint"):
            vars(self).pop(name, None)
        self.start_over()

    @property
    def others(self) -> Order:
        """The tests that could run before the victim. None can before a file is collected."""
        tests = () if is_file(self.victim) else self.executor.suite.tests
        stages = self.executor.suite.stages
        own = stages.get(self.victim, 0)
        return tuple(test for test in tests if test != self.victim and stages.get(test, 0) <= own)

    @cached_property
    def green_commit(self) -> str | None:
        """Where it is believed to have passed. The history is slow to open, so --quick does not."""
        sources = self.sources
        return sources.green_commit or (None if self.quick else sources.last_pass(self.victim))

    @property
    def passes_alone(self) -> bool:
        return self.baseline[0].passed and not self.chance

    @property
    def fails_alone(self) -> bool:
        return bool(self.baseline[0].failure) and not self.chance

    @property
    def forks_disagree(self) -> bool:
        return {"passed", "failed"} <= {outcome.status for outcome in self.baseline}

    @cached_property
    def alone(self) -> Outcome:
        """Wait for the outcome of a plain `pytest VICTIM`."""
        if self._alone.stop.is_set():
            self._alone = self.executor.submit(self._alone.trial)
        return self.wait(ALONE_FRESH, self._alone)

    @property
    def known_alone(self) -> Outcome | None:
        return vars(self).get("alone")

    @property
    def solo(self) -> Trial:
        """The trial that adds to `baseline`."""
        follows = self.may_follow and "process" in self.footprint.started
        return Trial((self.victim,), family="exact" if follows else None)

    def begin_footprint(self) -> None:
        vars(self).pop("footprint", None)  # It may be from forks or workers that have misled us.
        alone = Conditions(files=(self.victim,) if is_file(self.victim) else None)
        self._traced = self.executor.submit(Trial((self.victim,), alone, footprint=True))

    @cached_property
    def footprint(self) -> Footprint:
        """What the victim calls and starts while it runs; only a file's includes its imports."""
        if not self._traced or self._traced.stop.is_set():
            self.begin_footprint()
        assert self._traced
        return self.wait(TRACED, self._traced).footprint or Footprint()

    @property
    def known_footprint(self) -> Footprint | None:
        return vars(self).get("footprint")

    @cached_property
    def reads(self) -> tuple[Read, ...]:
        """The variables, files and facts that it looks at, from its import on."""
        own = Conditions(files=(file_of(self.victim),))
        return self.run(
            "noting what it reads", Trial((self.victim,), own, "imported", record="reads")
        ).reads

    def ranked(self, candidates: Order) -> Order:
        return rank(candidates, self.victim, self.footprint, self.executor.suite.mentions)

    def begin_early(self, trial: Trial) -> None:
        """Start a trial that `run` will soon be asked for, if it holds up no other."""
        executor = self.executor
        if executor.is_parallel and not executor.runner.takes_turns and trial not in self._early:
            self._early[trial] = executor.submit(trial)

    def run(self, experiment: str, trial: Trial) -> Outcome:
        """`experiment` names the trial in the progress line and in the evidence."""
        self._show_progress(experiment)
        pending = self._early.pop(trial, None)
        if not pending or pending.stop.is_set():
            pending = self.executor.submit(trial)
        return self.wait(experiment, pending)

    def run_all(
        self, experiment: str, trials: Iterable[Trial]
    ) -> Generator[tuple[Trial, Outcome], None, None]:
        """Yield outcomes in the sequence asked. Later trials start early; closing cancels them."""
        self._show_progress(experiment)
        with closing(self.executor.race(trials)) as results:
            for trial, outcome in results:
                self._show_progress(experiment)
                yield trial, self.log.add(experiment, trial, outcome)

    def wait(self, experiment: str, pending: Pending) -> Outcome:
        return self.log.add(experiment, pending.trial, pending.outcome())

    def is_the_logged_failure(self, outcome: Outcome) -> bool:
        """With no log to go by, any failure counts."""
        failure = outcome.failure
        return failure is not None and (not self.logged or resembles(failure, self.logged))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def suspect(self, failure: Failure | None, suspects: Order, lead: str) -> None:
        """Keep a lead for the user, unless there is a confirmed verdict."""
        if not self.lead.confirmed:
            self.lead = Verdict("inconclusive", failure, suspects, proof=lead)

    def amend(self, **details: Any) -> None:
        """Add details to the verdict at once, so that an interruption does not lose them."""
        assert "confirmed" not in details
        self.lead = replace(self.lead, **details)

    def saw_by_chance(self, failure: Failure | None) -> None:
        self.is_unsteady, self.failure = True, self.failure or failure
        self.suspect(failure, (), "It fails at times with no test before it.")

    def saw_server_change(self, change: ServerChanged) -> None:
        if self.lead.confirmed:
            self.note(str(change))
        self.suspect(self.lead.failure or change.failure, change.suspects, str(change))

    def source(self, path: str, line: int, patched: bytes | None = None) -> str:
        with suppress(OSError, IndexError):
            data = patched or Path(self.executor.configuration.root, path).read_bytes()
            return data.splitlines()[line - 1].decode("utf-8-sig", "replace").strip()
        return ""

    def _show_progress(self, experiment: str) -> None:
        suspects = 0 if self.lead.confirmed else len(self.lead.culprits)
        if suspects > 1:
            experiment += f": {suspects:,} suspects left"
        elif (runs := self.log.endings[experiment].total()) > 1:
            experiment += f": {runs:,} runs"
        self.executor.progress(experiment)
