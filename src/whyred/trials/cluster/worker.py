"""Run trials on a Dask worker, with a runner that keeps its paused parents between them."""

import asyncio
import os
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from distributed import WorkerPlugin, get_worker
from msgspec.structs import replace

from whyred.core.errors import OutOfBudget, UsageError
from whyred.core.ids import function_of
from whyred.core.settings import find_project
from whyred.trials.budget import Budget
from whyred.trials.cluster import comparison
from whyred.trials.interpreter import find_python
from whyred.trials.limits import Limits
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Outcome, Trial
from whyred.trials.resources.lock import MachineLock
from whyred.trials.runners.protocol import Address
from whyred.trials.runners.python.runner import PythonRunner
from whyred.trials.workspace import Workspace

Answer = tuple[Outcome, Limits] | str | None
ENDED = (CancelledError, OutOfBudget)
IDLE = 60.0  # Seconds after which it ends its processes, since the client may have been killed


@dataclass
class RemoteTrial:
    trial: Trial
    addresses: dict[str, Address]
    limits: Limits


@dataclass
class TrialBatch:
    """Wraps the list, which Dask would otherwise search for tasks."""

    trials: list[RemoteTrial]


class ClusterWorker(WorkerPlugin):
    """The scheduler gives a copy to each worker, also to one that joins later."""

    def __init__(
        self,
        name: str,
        setup: Setup,
        folder: str,
        hash_seed: str,
        files: comparison.Facts,
        environment: comparison.Facts,
        collected: set[str],
        timeout: float,
    ) -> None:
        """`folder` leads from the project to where pytest is run. `timeout` is for collection."""
        self.name, self.settings, self.folder, self.hash_seed = name, setup, folder, hash_seed
        self.files, self.environment = files, environment
        self.collected, self.timeout = collected, timeout
        self.runner: PythonRunner | None = None
        self.busy, self.last_use = 0, 0.0

    def setup(self, worker: Any) -> None:
        self.lock = threading.RLock()

    async def teardown(self, worker: Any) -> None:
        await asyncio.to_thread(self.close)
        MachineLock(self.name).remove()

    def run(self, remote: RemoteTrial, stop: threading.Event) -> tuple[Outcome, Limits]:
        if stop.is_set():
            raise CancelledError
        with self.lock:
            runner = self.open()
            self.busy += 1
        try:
            runner.addresses |= remote.addresses
            runner.limits.learn(remote.limits)
            outcome = runner.run(remote.trial, stop)
            return outcome, runner.limits.about(remote.trial.order)
        finally:
            with self.lock:
                self.busy, self.last_use = self.busy - 1, time.monotonic()

    def open(self) -> PythonRunner:
        """Start the runner. Raises UsageError if this worker differs from the client."""
        with self.lock:
            if self.runner:
                return self.runner
            setup = self._own_setup()
            os.chdir(setup.project / self.folder)
            workspaces = (Workspace(setup.project, f"workers/{n}") for n in count())
            workspace = next(each for each in workspaces if each.is_free())
            workspace.open(float("inf"), lambda _: None)
            runner = self.runner = PythonRunner(setup, workspace, Budget(self.timeout))
            runner.hash_seed, runner.lock.mutex = self.hash_seed, MachineLock(self.name)
            self.last_use = time.monotonic()
            try:
                suite = runner.collect()
                runner.heavy, runner.budget.deadline = suite.heavy, float("inf")
                if odd := self.collected ^ {*map(function_of, suite.tests), *suite.conftests}:
                    raise UsageError(f"only one side collects {min(odd)}")
            except BaseException:
                self.close()
                raise
            threading.Thread(target=self._close_when_idle, args=(runner,), daemon=True).start()
            return runner

    def close(self) -> None:
        with self.lock:
            runner, self.runner = self.runner, None
            if runner:
                runner.budget.deadline = 0  # It ends the trials that are under way.
        while runner and self.busy:
            time.sleep(0.01)
        if runner:
            runner.factory.clear()
            runner.workspace.close()

    def _own_setup(self) -> Setup:
        """Use the checkout in which the worker started, or else the one at the client's path."""
        project, given = find_project(), self.settings
        files = [name.removeprefix("file ") for name in self.files]
        if not any(os.path.exists(project / name) for name in files if name.endswith(".py")):
            project = given.project
        python = given.python
        if python.is_relative_to(given.project):
            python = project / python.relative_to(given.project)
        python = python if python.exists() else find_python(None, project)
        theirs = comparison.file_facts(project, files) | comparison.environment_facts(python)
        if found := comparison.differences(self.files | self.environment, theirs):
            raise UsageError(f"in {project}, with {python}:\n" + "\n".join(f"  {x}" for x in found))
        return replace(given, project=project, python=python)

    def _close_when_idle(self, runner: PythonRunner) -> None:
        while self.runner is runner:
            time.sleep(1)
            with self.lock:
                if (
                    self.runner is runner
                    and not self.busy
                    and time.monotonic() > self.last_use + IDLE
                ):
                    self.close()


class _Cancelled(threading.Event):
    """Dask cannot stop a running task, but it marks one that nobody waits for."""

    def __init__(self, worker: Any) -> None:
        super().__init__()
        self.task = worker.state.tasks.get(worker.get_current_task())

    def is_set(self) -> bool:
        return bool(self.task and self.task.state == "cancelled")


def run_batch(name: str, batch: TrialBatch) -> list[Answer]:
    worker = get_worker()
    return [_answer(worker, name, remote) for remote in batch.trials]


def _answer(worker: Any, name: str, remote: RemoteTrial) -> Answer:
    """Return the outcome, the reason why this worker cannot run it, or None if cancelled."""
    with suppress(KeyError, *ENDED):
        try:
            plugin: ClusterWorker = worker.plugins[name]
            return plugin.run(remote, _Cancelled(worker))
        except UsageError as error:
            return f"the worker at {worker.address} is not like this machine: {error}"
    return None


async def warm_up(name: str, dask_worker: Any) -> str | None:
    try:
        await asyncio.to_thread(dask_worker.plugins[name].open)
    except UsageError as error:
        return str(error)
    except OutOfBudget:
        return "it takes far longer to collect the tests"
    return None
