"""Cancelling a call of the internal API from another thread."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from unittest import mock

import psutil
import pytest
from projects import VICTIM

from whyred.frontends.api import diagnosis as api


@pytest.fixture
def cancel_midway(project, monkeypatch):
    """Return a function that makes a call, and cancels it once the victim waits for a child."""
    project.plant(victim="import subprocess; subprocess.run(['sleep', '600'])")
    project.write({"order.json": json.dumps({"format": 1, "order": [VICTIM]})})
    monkeypatch.chdir(project.path)

    def call(function, *arguments):
        cancel, before = Event(), project.files()
        with (
            mock.patch.dict(os.environ, project.environment, clear=True),
            ThreadPoolExecutor() as pool,
        ):
            future = pool.submit(function, *arguments, python=project.python, cancel=cancel)
            try:
                project.wait_for(lambda: future.done() or is_sleeping())
            finally:
                cancel.set()
        assert not project.processes()
        assert project.files() == before
        return future.result()

    return call


def is_sleeping():
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.cmdline() == ["sleep", "600"]:
                return True
    return False


def test_diagnose(cancel_midway, capfd):
    result = cancel_midway(api.diagnose, VICTIM)
    assert (result.stopped, result.verdict.confirmed) == ("interrupt", False)
    assert capfd.readouterr() == ("", "")


def test_replay(cancel_midway):
    _, outcome = cancel_midway(api.replay, "order.json")
    assert (outcome.status, outcome.reason) == ("not-run", "cancelled")


def test_hunt(cancel_midway):
    assert cancel_midway(api.hunt).stopped == "interrupt"
