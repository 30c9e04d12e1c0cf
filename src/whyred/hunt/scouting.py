"""Keep the lab busy with the experiments' trials, giving each experiment its share of the time."""

import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, CancelledError, wait
from dataclasses import dataclass

from msgspec.structs import replace

from whyred.hunt.experiments import Experiment, Planner
from whyred.hunt.ledger import Ledger
from whyred.model.errors import OutOfBudget
from whyred.model.records import Traits
from whyred.model.trial import Order, Trial
from whyred.trials.lab import Lab, Pending

RECORDING = 0.3  # Of the budget
FORK = 0.02  # Seconds


@dataclass
class Step:
    experiment: Experiment
    left: int  # Trials


@dataclass
class Task:
    trial: Trial
    step: Step
    seconds: float  # Expected

    @property
    def lateness(self) -> float:
        return (self.step.experiment.seconds + self.seconds) / self.step.experiment.weight


def recorded_pass(lab: Lab, ledger: Ledger, focus: Order) -> dict[str, Traits]:
    """The default order, traced; then those of `focus` that it did not get to."""
    lab.progress(f"recording what {len(lab.suite.tests):,} tests use and change")
    seconds, limits = RECORDING * lab.setup.budget, lab.engine.limits
    # On another core, for the tests' true times
    plain = lab.submit(Trial(lab.suite.tests, reports_all=True, stop_after=seconds))
    traits = _record(lab, ledger, lab.suite.tests, seconds)
    wait([plain.future], timeout=0.5)
    ledger.note(plain.trial, outcome := plain.outcome_so_far(), "order")
    ledger.has_default_order = len(outcome.results) == len(lab.suite.tests)
    missed = tuple(test for test in focus if test not in traits and test not in ledger.fatal)
    traits |= _record(lab, ledger, missed, seconds / 2)
    for test, taken in ledger.seconds.items():
        if test not in ledger.fatal:
            limits.measured(test, taken)
    limits.floor = 2 * limits.slowest
    return traits


def _record(lab: Lab, ledger: Ledger, order: Order, seconds: float) -> dict[str, Traits]:
    """After a crash or a hang, it goes on from the next test."""
    traits, deadline = dict[str, Traits](), time.monotonic() + seconds
    while order and time.monotonic() < deadline:
        trial = Trial(order, reports_all=True, record="traits", stop_after=seconds)
        outcome = lab.run(trial)
        traits |= {each.test: each for each in outcome.traits}
        order = ledger.note(trial, outcome, "order")
        seconds = max(seconds - sum(result.seconds for result in outcome.results), 1)
    return traits


class Scouts:
    def __init__(self, lab: Lab, ledger: Ledger, planner: Planner) -> None:
        self.lab, self.ledger, self.planner = lab, ledger, planner
        self.experiments = planner.experiments()
        self.ready: dict[str, deque[Task]] = {each.name: deque() for each in self.experiments}
        self.obstacles: dict[str, str] = {}  # By experiment, why a trial ran no test
        self.running: dict[Pending, Task] = {}

    def advance(self) -> bool:
        """Until a trial has ended. False once there is none left."""
        while len(self.running) < self.lab.width and (task := self._next()):
            task.step.experiment.seconds += task.seconds
            self.running[self.lab.submit(task.trial)] = task
        return self._wait()

    def make_way(self) -> None:
        """Where trials take turns or queue, a diagnosis would spend its budget behind ours."""
        while (self.lab.takes_turns or self.lab.setup.scheduler) and self._wait():
            pass

    def _next(self) -> Task | None:
        """The one that leaves its experiment least over its share, so that cheap ones go first."""
        heads = [ready[0] for each in self.experiments if (ready := self._filled(each))]
        best = min(heads, key=lambda task: task.lateness, default=None)
        return best and self.ready[best.step.experiment.name].popleft()

    def _filled(self, experiment: Experiment) -> deque[Task]:
        ready = self.ready[experiment.name]
        while not ready and (trials := next(experiment.steps, None)) is not None:
            step = Step(experiment, len(trials))
            ready.extend(self._task(trial, step) for trial in trials)
            experiment.done += not trials
        return ready

    def _task(self, trial: Trial, step: Step) -> Task:
        is_fork = self.lab.engine.start_of(trial) == "collected"
        seconds = self.planner.seconds(trial.order) + (
            FORK if is_fork else self.lab.collection_seconds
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
            if self.lab.seconds_left <= 0:
                raise OutOfBudget from None
            self.ready[experiment.name].append(task)
            return
        ran = sum(result.seconds for result in outcome.results)
        experiment.seconds += max(ran - task.seconds, 0)
        if rest := self.ledger.note(trial, outcome, experiment.angle):
            self.ready[experiment.name].append(self._task(replace(trial, order=rest), step))
        elif not outcome.results:
            self.obstacles.setdefault(experiment.name, outcome.reason)
        else:
            step.left -= 1
            experiment.done += not step.left
        self.lab.progress(f"{experiment.name}: {experiment.done:,} of {experiment.planned:,}")
