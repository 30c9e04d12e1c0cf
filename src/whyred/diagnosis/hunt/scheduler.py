"""Keep the executor busy with trials, giving each experiment its share of the time."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, wait
from dataclasses import dataclass
from itertools import zip_longest

from msgspec.structs import replace

from whyred.core.errors import OutOfBudget
from whyred.core.ids import Order, files_of
from whyred.diagnosis.hunt.diagnosing import seconds_for
from whyred.diagnosis.hunt.experiments import Experiment, Planner
from whyred.diagnosis.hunt.observations import Observations
from whyred.trials.executor import Pending, TrialExecutor
from whyred.trials.model.records import Traits
from whyred.trials.model.trial import Outcome, Trial

RECORDING = 0.3  # Of the budget
TRACING = 10  # About how many times longer the tests take when they are traced
FORK = 0.02  # Seconds


@dataclass
class CoverageStep:
    experiment: Experiment
    left: int  # Trials


@dataclass
class Task:
    trial: Trial
    step: CoverageStep
    seconds: float  # Expected

    @property
    def lateness(self) -> float:
        return (self.step.experiment.seconds + self.seconds) / self.step.experiment.weight


def recorded_pass(
    executor: TrialExecutor, observations: Observations, focus: Order, explain: Callable[[], None]
) -> dict[str, Traits]:
    """Trace the default order, and then the tests of `focus` that it did not reach.

    Tracing is slow, so meanwhile it calls `explain` for each failure that is waiting.
    """
    executor.progress(f"recording what {len(executor.suite.tests):,} tests use and change")
    seconds = RECORDING * executor.setup.budget
    # On another core: the tests' true times, and then the order that shows the most failures
    tests = executor.suite.tests
    plain = Trial(tests, reports_all=True, stop_after=seconds)
    first = executor.submit(replace(plain, record="traits"))
    beside = [executor.submit(plain)]
    if executor.width > 1 and not executor.runner.takes_turns:
        # The default order must reach a server first, or a test may never be seen to pass.
        wait([first.future, beside[0].future], return_when=FIRST_COMPLETED)
        beside.append(
            executor.submit(replace(plain, order=executor.suite.sorted_by_stage(tests[::-1])))
        )
        while beside and not first.future.done():
            wait([first.future, beside[0].future], return_when=FIRST_COMPLETED)
            if beside[0].future.done():
                _note_order(observations, beside.pop(0))
        _set_limits(executor, observations)
        # A diagnosis that runs out of its time ends all trials, so the pass should end before that.
        fits = min(seconds, TRACING * sum(observations.seconds.values())) < seconds_for(executor)
        while fits and observations.waiting() and not first.future.done():
            if executor.runner.takes_turns:
                break
            explain()
    traits = _record(executor, observations, first)
    wait([each.future for each in beside], timeout=0.5)
    for pending in beside:
        _note_order(observations, pending)
    missed = tuple(test for test in focus if test not in traits and test not in observations.fatal)
    if missed:
        again = replace(first.trial, order=missed, stop_after=seconds / 2)
        traits |= _record(executor, observations, executor.submit(again))
    _set_limits(executor, observations)
    return traits


def _set_limits(executor: TrialExecutor, observations: Observations) -> None:
    limits = executor.runner.limits
    for test, taken in observations.seconds.items():
        if test not in observations.fatal:
            limits.measured(test, taken)
    limits.floor = 2 * limits.slowest


def _note_order(observations: Observations, pending: Pending) -> None:
    observations.note(pending.trial, outcome := pending.outcome_so_far(), "order")
    if len(outcome.results) == len(pending.trial.order):
        observations.finished_orders.append(pending.trial.order)


def _record(
    executor: TrialExecutor, observations: Observations, pending: Pending
) -> dict[str, Traits]:
    """After a crash, a hang or a stop, it goes on from the next test."""
    traits, seconds = dict[str, Traits](), pending.trial.stop_after or 0
    deadline = time.monotonic() + seconds
    while True:
        try:
            outcome = pending.outcome()
        except (CancelledError, OutOfBudget):  # A diagnosis beside it may have ended all trials.
            executor.budget.check()
            outcome = executor.run(pending.trial)
        traits |= {each.test: each for each in outcome.traits}
        rest = observations.note(pending.trial, outcome, "order")
        if pending.stop.is_set():  # By a diagnosis beside it
            rest = pending.trial.order[len(outcome.results) :]
        if not rest or time.monotonic() > deadline:
            return traits
        seconds = max(seconds - sum(result.seconds for result in outcome.results), 1)
        pending = executor.submit(replace(pending.trial, order=rest, stop_after=seconds))


class ExperimentScheduler:
    def __init__(
        self, executor: TrialExecutor, observations: Observations, planner: Planner
    ) -> None:
        self.executor, self.observations, self.planner = executor, observations, planner
        self.experiments = planner.experiments()
        self.ready: dict[str, deque[Task]] = {each.name: deque() for each in self.experiments}
        self.obstacles: dict[str, str] = {}  # By experiment, why a trial ran no test
        self.running: dict[Pending, Task] = {}

    def advance(self) -> bool:
        """Keep trials running until one ends. Return False once there is none left."""
        while len(self.running) < self.executor.width and (task := self._next()):
            task.step.experiment.seconds += task.seconds
            self.running[self.executor.submit(task.trial)] = task
        return self._wait()

    def wait_if_trials_queue(self) -> None:
        """Where trials take turns or queue, a diagnosis would spend its budget behind ours."""
        while (self.executor.runner.takes_turns or self.executor.setup.scheduler) and self._wait():
            pass

    def _next(self) -> Task | None:
        """Pick the task that leaves its experiment least over its share, so cheap ones go first."""
        heads = [ready[0] for each in self.experiments if (ready := self._filled(each))]
        best = min(heads, key=lambda task: task.lateness, default=None)
        return best and self.ready[best.step.experiment.name].popleft()

    def _filled(self, experiment: Experiment) -> deque[Task]:
        ready = self.ready[experiment.name]
        while not ready and (trials := next(experiment.steps, None)) is not None:
            step = CoverageStep(experiment, len(trials))
            ready.extend(self._task(trial, step) for trial in trials)
            experiment.done += not trials
        return ready

    def _task(self, trial: Trial, step: CoverageStep) -> Task:
        is_fork = self.executor.runner.start_of(trial) == "collected"
        seconds = self.planner.seconds(trial.order) + (
            FORK if is_fork else self.executor.collection_seconds
        )
        return Task(trial, step, seconds * (1 + trial.conditions.after_itself))

    def _wait(self) -> bool:
        ended, _ = wait([each.future for each in self.running], return_when=FIRST_COMPLETED)
        for pending in [each for each in self.running if each.future in ended]:
            self._take(pending, self.running.pop(pending))
        return bool(ended)

    def _take(self, pending: Pending, task: Task) -> None:
        trial, step, experiment = task.trial, task.step, task.step.experiment
        try:
            outcome = pending.outcome()
        except (CancelledError, OutOfBudget):  # A diagnosis beside it has ended all trials.
            if self.executor.budget.left <= 0:
                raise OutOfBudget from None
            self.ready[experiment.name].append(task)
            return
        ran = sum(result.seconds for result in outcome.results)
        experiment.seconds += max(ran - task.seconds, 0)
        if trial.glance and any(result.failure for result in outcome.results):
            # It may have failed only because its imports saw another clock.
            self.ready[experiment.name].appendleft(
                self._task(_set_before_imports(trial, outcome), step)
            )
        elif rest := self.observations.note(trial, outcome, experiment.angle):
            self.ready[experiment.name].append(self._task(replace(trial, order=rest), step))
        elif outcome.refused:
            pass  # The executor's notes tell of it, and the step stays undone.
        elif not outcome.results:
            self.obstacles.setdefault(experiment.name, outcome.reason)
        else:
            step.left -= 1
            experiment.done += not step.left
        self.executor.progress(f"{experiment.name}: {experiment.done:,} of {experiment.planned:,}")


def _set_before_imports(glance: Trial, outcome: Outcome) -> Trial:
    """Rerun the tests that failed or did not run, with the conditions set from the start."""
    results = zip_longest(glance.order, outcome.results)
    order = tuple(test for test, result in results if not result or result.failure)
    conditions = replace(glance.conditions, files=files_of(order))
    return replace(glance, order=order, conditions=conditions, start="imported", glance=False)
