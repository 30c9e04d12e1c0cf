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

FIRST_PASS = 0.3  # Of the budget
FORK = 0.02  # Seconds


@dataclass
class Step:
    experiment: Experiment
    left: int  # Trials


def first_pass(lab: Lab, ledger: Ledger, order: Order) -> dict[str, Traits]:
    """The order as it is, for outcomes and times; beside it, once more for each test's traits."""
    lab.progress(f"recording what {len(order):,} tests use and change")
    share = FIRST_PASS * lab.setup.budget
    plain = Trial(order, reports_all=True, stop_after=share)
    running = [lab.submit(trial) for trial in (plain, replace(plain, record="traits"))]
    traits, deadline = dict[str, Traits](), time.monotonic() + share
    while running:
        pending = running.pop(0)
        trial, outcome = pending.trial, pending.outcome()
        traits |= {each.test: each for each in outcome.traits}
        # Tracing can fail a test, so only its crashes count.
        rest = (Ledger() if trial.record else ledger).note(trial, outcome, "order")
        if rest and time.monotonic() < deadline:
            running.append(lab.submit(replace(trial, order=rest, stop_after=share / 2)))
    for test, seconds in ledger.seconds.items():  # Saved trials have not told the limits.
        if test not in ledger.fatal:
            lab.engine.limits.measured(test, seconds)
    return traits


class Scouts:
    def __init__(self, lab: Lab, ledger: Ledger, planner: Planner) -> None:
        self.lab, self.ledger, self.planner = lab, ledger, planner
        self.experiments = planner.experiments()
        self.open = list(self.experiments)
        self.ready: dict[str, deque[tuple[Trial, Step]]] = {e.name: deque() for e in self.open}
        self.running: dict[Pending, Step] = {}

    def advance(self) -> bool:
        """Until a trial has ended. False once there is none left."""
        self._fill()
        if not self.running:
            return False
        wait([pending.future for pending in self.running], return_when=FIRST_COMPLETED)
        for pending in [each for each in self.running if each.future.done()]:
            self._take(pending, self.running.pop(pending))
        return True

    def _fill(self) -> None:
        while len(self.running) < self.lab.width:
            waiting = [e for e in self.experiments if e in self.open or self.ready[e.name]]
            if not waiting:
                return
            experiment = min(waiting, key=lambda each: (each.seconds / each.weight, -each.weight))
            if ready := self.ready[experiment.name]:
                trial, step = ready.popleft()
                experiment.seconds += self._expected(trial)
                self.running[self.lab.submit(trial)] = step
            elif (trials := next(experiment.steps, None)) is None:
                self.open.remove(experiment)
            else:
                step = Step(experiment, len(trials))
                ready.extend((trial, step) for trial in trials)
                experiment.done += not trials

    def _take(self, pending: Pending, step: Step) -> None:
        trial, experiment = pending.trial, step.experiment
        try:
            outcome = pending.outcome()
        except (CancelledError, OutOfBudget):  # A diagnosis beside it has ended all trials.
            if self.lab.seconds_left <= 0:
                raise OutOfBudget from None
            self.ready[experiment.name].append((trial, step))
            return
        ran = sum(result.seconds for result in outcome.results)
        experiment.seconds += max(ran - self.planner.seconds(trial.order), 0)
        if rest := self.ledger.note(trial, outcome, experiment.angle):
            self.ready[experiment.name].append((replace(trial, order=rest), step))
        else:
            step.left -= 1
            experiment.done += not step.left
        self.lab.progress(f"{experiment.name}: {experiment.done:,} of {experiment.planned:,}")

    def _expected(self, trial: Trial) -> float:
        start = (
            FORK if self.lab.engine.start_of(trial) == "collected" else self.lab.collection_seconds
        )
        return start + self.planner.seconds(trial.order) * (1 + trial.conditions.after_itself)
