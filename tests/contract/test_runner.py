"""What the engine relies on in a `Runner`. The simulated one must agree with the real one."""

import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from simulation import VICTIM, Clock, SimulatedExecutor, SimulatedRunner, other

from whyred.core.errors import OutOfBudget
from whyred.diagnosis.engine.proof import plain_trial
from whyred.trials.budget import Budget
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.records import Footprint
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Outcome, Trial
from whyred.trials.runners.command.runner import CommandRunner

INNOCENT, CULPRIT = other(0), other(1)
COMMAND = 'test -z "$RED"'


def real(project, monkeypatch, budget):
    project.write(
        test_0="import state\ndef test_0(): pass\ndef test_1(): state.seen.append(1)",
        test_v="import os, state\ndef test_victim(): assert not (state.seen or os.getenv('RED'))",
    )
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return TrialExecutor(Setup(project.path, Path(sys.executable)), print, budget)


def simulated(project, monkeypatch, budget):
    runner = partial(
        SimulatedRunner,
        victim=lambda run: (
            CULPRIT not in run.before and ("RED", "1") not in run.conditions.variables
        ),
        tests=(INNOCENT, CULPRIT, VICTIM),
        footprint=Footprint(),
        seconds=0.001,
        seed=0,
    )
    budget = Budget(budget.seconds, budget.cancel, Clock())
    return SimulatedExecutor(Setup(project.path, Path(sys.executable)), print, budget, runner)


def command(project, monkeypatch, budget):
    monkeypatch.chdir(project.path)
    setup = Setup(project.path, Path(sys.executable), command=COMMAND)
    return TrialExecutor(setup, print, budget, CommandRunner)


@pytest.fixture(params=[real, simulated, command])
def executor(request, project, monkeypatch):
    with request.param(project, monkeypatch, Budget(120)) as executor:
        executor.collect()
        yield executor


@pytest.fixture
def victim(executor):
    return executor.suite.tests[-1]


with_order = pytest.mark.parametrize("executor", [real, simulated], indirect=True)


@with_order
def test_a_trial_depends_on_its_own_order_alone(executor):
    assert executor.suite.tests == (INNOCENT, CULPRIT, VICTIM)
    red = executor.run(Trial((CULPRIT, VICTIM)))
    assert red.failure.exception == "AssertionError"
    assert executor.run(Trial((INNOCENT, VICTIM))).passed
    assert executor.run(Trial.afresh((CULPRIT, VICTIM))).failure.signature == red.failure.signature


def test_a_trial_depends_on_its_own_conditions_alone(executor, victim):
    varied = Trial((victim,), Conditions(variables=(("RED", "1"),)))
    assert executor.runner.start_of(varied) == "fresh"
    assert executor.run(varied).failure
    traced = executor.run(Trial((victim,), footprint=True))
    assert traced.passed and traced.footprint is not None
    assert victim in executor.runner.limits.longest


def test_only_a_plain_trial_has_a_shell_command(executor):
    trial = Trial(executor.suite.tests[-2:])
    assert executor.runner.shell_command(trial) is None
    command = executor.runner.shell_command(plain_trial(executor, trial))
    assert command.endswith((f"pytest {CULPRIT} {VICTIM}", COMMAND))


def test_distrust_ends_with_fresh_trials_and_cancelling_ends_all(executor, victim):
    while executor.step_down("a test"):
        pass
    assert executor.runner.start_of(Trial((victim,))) == "fresh"
    executor.budget.cancel.set()
    with pytest.raises(OutOfBudget):
        executor.runner.run(Trial((victim,)), threading.Event())


def test_a_condition_that_no_shell_can_set_has_no_shell_command(project, monkeypatch):
    with real(project, monkeypatch, Budget(120)) as executor:
        executor.collect()
        trial = plain_trial(executor, Trial((VICTIM,), Conditions(random_seed=1)))
        assert executor.runner.shell_command(trial) is None


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="Linux measures it")
@pytest.mark.parametrize("executor", [real], indirect=True)
def test_a_trial_that_sleeps_is_told_from_one_that_computes(project, executor):
    project.write(
        test_w="""
        import time
        def test_sleeps(): time.sleep(2)
        def test_computes():
            while time.process_time() < 1: pass
        """
    )
    executor.runner.factory.clear()
    trials = [Trial((f"test_w.py::test_{name}",)) for name in ("sleeps", "computes")]
    assert [outcome.was_idle for _, outcome in executor.race(trials)] == [True, False]


@pytest.mark.parametrize(("is_jobs_named", "width"), [(False, 6), (True, 2)])
def test_idle_trials_exceed_the_cores_unless_jobs_is_given(project, is_jobs_named, width):
    setup = Setup(project.path, Path(sys.executable), jobs=2, is_jobs_named=is_jobs_named)
    together, asked = threading.Barrier(width, timeout=60), iter([Trial((VICTIM,))] * 6)
    with TrialExecutor(setup, print) as executor:
        executor.runner.lock.is_for_all = False
        executor.runner.run = lambda *_: (together.wait(), Outcome("passed"))[1]
        with closing(executor.race(asked, are_idle=True)) as results:
            assert next(results)[1].passed and len(list(asked)) == 6 - width
