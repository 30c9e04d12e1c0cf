"""The memory limit holds in real trials, whenever the samples fall."""

import os
from pathlib import Path

import pytest
from projects import CULPRIT, VICTIM

from whyred.trials.executor import TrialExecutor
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial
from whyred.trials.processes import meter

SPIKE = "b'x' * (200 << 20)"


@pytest.fixture
def unsampled(project, monkeypatch):
    """An executor with a memory limit, whose sampler never looks after a trial's start."""
    monkeypatch.setattr(meter, "INTERVAL", 3600)
    monkeypatch.setattr(os, "environ", project.environment)
    monkeypatch.chdir(project.path)
    setup = Setup(project.path, Path(project.python), memory_limit=150 << 20)
    return TrialExecutor(setup, lambda _: None)


@pytest.mark.parametrize("start", ["collected", "fresh"])
def test_a_spike_between_two_samples_is_past_the_memory_limit(project, unsampled, start):
    project.plant(culprit=SPIKE, victim="pass")
    with unsampled as executor:
        executor.collect()
        alone, before, innocent = (
            executor.run(Trial(order, start=start, pause=True))
            for order in [(CULPRIT,), (CULPRIT, VICTIM), ("test_a.py::test_0", VICTIM)]
        )
    assert (alone.status, alone.failure and alone.failure.symptom) == ("failed", "out-of-memory")
    assert (before.blocker, before.blocked_by.symptom) == (CULPRIT, "out-of-memory")
    assert innocent.passed and innocent.paused == (start == "collected")


def test_a_profile_blames_a_spike_on_the_test_that_made_it(project, unsampled):
    project.plant(culprit=SPIKE, victim="pass")
    with unsampled as executor:
        executor.collect()
        outcome = executor.run(Trial((VICTIM, CULPRIT, VICTIM), record="costs"))
    assert ([cost.name for cost in outcome.costs], outcome.blocker) == ([VICTIM], CULPRIT)
