"""Run the diagnosis engine on a simulated runner and clock, with no process and no waiting."""

import random
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace

from whyred.core.errors import OutOfBudget
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.loop import find_cause
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.registry import CAUSES
from whyred.reports.model import LoggedRun, Toolchain
from whyred.trials.budget import Budget
from whyred.trials.executor import Pending, TrialExecutor
from whyred.trials.limits import Limits
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.records import Footprint
from whyred.trials.model.suite import Configuration, Mentions, Setup, Suite
from whyred.trials.model.trial import STARTS, Failure, Outcome, Result, Trial

VICTIM = "test_v.py::test_victim"
START_SECONDS = {"collected": 0.02, "imported": 0.25, "fresh": 0.5}


def other(number):
    """Name the test at that place in the suite. Each file has ten."""
    return f"test_{number // 10}.py::test_{number}"


@dataclass
class Run:
    """What the victim can depend on in one trial."""

    before: tuple[str, ...]  # The tests that ran before it
    collected: tuple[str, ...]  # Files
    conditions: Conditions
    hash_seed: str
    is_fresh: bool
    luck: random.Random  # It follows the trial's random seed, if there is one.


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


class SimulatedRunner:
    """`victim(run)` returns True for a pass, and False or a message for a failure."""

    capabilities = frozenset({"order", "instruments"})
    hash_seed, start, stepped_down = "0", "collected", ""
    width, takes_turns, can_unmount = 1, False, False
    is_using_a_server, sees_all_file_changes = False, True

    def __init__(
        self, setup, workspace, budget, *, victim, tests, footprint, seconds, seed, reads=()
    ):
        self.budget, self.victim, self.tests = budget, victim, tests
        self.footprint, self.seconds, self.luck = footprint, seconds, random.Random(seed)
        self.reads = reads
        self.files = tuple(dict.fromkeys(test.partition("::")[0] for test in tests))
        self.configuration = Configuration(str(setup.project), "", (), (), (), Toolchain())
        self.limits, self.addresses = Limits(setup.budget), {}

    def collect(self, on_configured=lambda: None):
        on_configured()
        self.limits.collection = START_SECONDS["fresh"]
        return Suite(self.tests, self.tests, self.files, (), (), Mentions({}, {}), (), ())

    def start_of(self, trial):
        conditions = trial.conditions
        is_new = conditions.hash_seed not in (None, self.hash_seed) or conditions.locale
        is_fresh = trial.plain is not None or is_new or conditions.variables
        return max("fresh" if is_fresh else trial.start, self.start, key=STARTS.index)

    def run(self, trial, stop):
        start = self.start_of(trial)
        seconds = self.seconds * len(trial.order)
        gives_up = trial.give_up_after and seconds > trial.give_up_after
        self.budget.clock.now += START_SECONDS[start] + (
            trial.give_up_after if gives_up else seconds
        )
        self.budget.check()
        if gives_up:
            return Outcome("not-run")
        for test in trial.order:
            self.limits.measured(test, self.seconds)
        if trial.record == "reads":
            return replace(self._outcome(trial, start), reads=tuple(self.reads))
        if not trial.reports_all:
            return self._outcome(trial, start)
        results = []
        for end, test in enumerate(trial.order, 1):
            part = replace(trial, order=trial.order[:end])
            outcome = self._outcome(part, start) if test == VICTIM else Outcome("passed")
            results.append(Result(outcome.status, self.seconds, outcome.failure))
        return replace(outcome, results=tuple(results))

    def _outcome(self, trial, start):
        result = self.victim(self._run_of(trial, start))
        footprint = self.footprint if trial.footprint else None
        if result is True:
            return Outcome("passed", footprint=footprint, paused=trial.pause)
        exception, _, message = (result or "AssertionError").partition(": ")
        failure = Failure("failure", "call", exception, message, (("test_v.py", 1),))
        return Outcome("failed", failure, footprint=footprint, paused=trial.pause)

    def _run_of(self, trial, start):
        conditions, is_plain = trial.conditions, trial.plain is not None
        own = tuple(test.partition("::")[0] for test in trial.order)
        seed = conditions.random_seed
        return Run(
            before=trial.order[:-1],
            collected=conditions.files or (own if is_plain else self.files),
            conditions=conditions,
            hash_seed=conditions.hash_seed or (str(self.luck.randrange(99)) if is_plain else "0"),
            is_fresh=start == "fresh",
            luck=self.luck if seed is None else random.Random(seed),
        )

    def plain_arguments(self, tests, files):
        return (*tests, *files)

    def shell_command(self, trial):
        return " ".join(("pytest", *trial.plain)) if trial.plain else None

    def distrust_forks(self, reason):
        was_fresh = self.start == "fresh"
        self.start = STARTS[min(STARTS.index(self.start) + 1, 2)]
        return not was_fresh

    def use_suite(self, suite):
        pass

    def warm_up(self, *, plain):
        pass

    notes = ()

    def close(self):
        pass


class SimulatedExecutor(TrialExecutor):
    """It runs each trial at once, so that the number of trials is the same every time."""

    def submit(self, trial, *, is_idle=False):
        future, stop = Future(), threading.Event()
        try:
            future.set_result(self._run(trial, stop))
        except OutOfBudget as error:
            future.set_exception(error)
        return Pending(trial, future, stop)


@dataclass
class Answer:
    case: Case
    trials: int
    seconds: float

    def __getattr__(self, name):
        return getattr(self.case.lead, name)


@pytest.fixture
def simulate(tmp_path_factory):
    """Diagnose a victim that is the last of `tests` other tests, or sits at the place `at`."""

    def simulate(
        victim,
        *,
        tests=100,
        at=None,
        uses=(),  # What the victim is seen to call, such as "time.time"
        footprint=None,
        seconds=0.001,  # Of each test
        budget=600,
        logged=None,
        causes=CAUSES,
        capabilities=SimulatedRunner.capabilities,
        hint=None,
        quick=False,
        seed=0,
        code="",  # Of the project, which is only ever read
        reset=None,
        variables=None,  # That the log shows
        reads=(),  # The variables, files and facts that the victim is seen to read
        sources=None,
    ):
        suite = [other(number) for number in range(tests)]
        suite.insert(at := tests if at is None else at, VICTIM)
        footprint = footprint or Footprint(frozenset({"test_victim"}), calls=frozenset(uses))
        settings = {"victim": victim, "tests": tuple(suite), "footprint": footprint}
        runner = partial(SimulatedRunner, **settings, seconds=seconds, seed=seed, reads=reads)
        project = tmp_path_factory.mktemp("project")
        setup = Setup(project, Path(sys.executable), budget=budget, reset=reset)
        (project / "app.py").write_text(code)
        clock = Clock()
        executor = SimulatedExecutor(setup, lambda _: None, Budget(budget, clock=clock), runner)
        executor.runner.capabilities = capabilities
        with executor:
            executor.collect()
            told = LoggedRun(VICTIM, tuple(suite[:at]), exact=True, failure=logged)
            told = replace(told, toolchain=Toolchain(variables=(*(variables or {}).items(),)))
            alone = executor.submit(plain_trial(executor, Trial((VICTIM,))))
            case = Case(
                executor, told, alone, order_name="the default order", quick=quick, sources=sources
            )
            case.hint = hint or case.hint
            with suppress(OutOfBudget):
                find_cause(case, causes)
        return Answer(case, executor.trials, clock.now)

    return simulate
