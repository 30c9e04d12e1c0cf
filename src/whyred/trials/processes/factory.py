"""Start a trial's process, by forking a paused one where that is safe or else by a launch."""

import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whyred.core.errors import UsageError
from whyred.core.ids import Order
from whyred.trials.interpreter import HINT
from whyred.trials.model.conditions import Conditions, Variables
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial
from whyred.trials.packages import places
from whyred.trials.processes.probe import Forked, Launched, Process, default_spec
from whyred.trials.resources.protocol import Access, Resources, Snapshot
from whyred.trials.workspace import Workspace

OUTER_RUN = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "PYTEST_VERSION")
CREDENTIALS = ("TOKEN", "APP_KEY", "UPLOAD_TOKEN", "READ_TOKEN", "WEBHOOK_SECRET", "DB")
WITHHELD = (*OUTER_RUN, *(f"WHYRED_{name}" for name in CREDENTIALS))  # From every trial

Job = dict[str, Any]


@dataclass(eq=False)
class Parent:
    """A paused probe that forks on request."""

    process: Process
    snapshot: Snapshot  # The resources as they were when it paused
    ran: Order = ()
    setting: object = None  # All else that a trial must share with a checkpoint to resume from it
    children: list[Forked] = field(default_factory=list)


class ProcessFactory:
    def __init__(self, setup: Setup, workspace: Workspace, resources: Resources) -> None:
        self.setup, self.workspace, self.resources = setup, workspace, resources
        self.lock = threading.RLock()
        self.parents: dict[str, Parent] = {}  # "collected", "prepared", "bare" and "preloaded"
        self.checkpoints: list[Parent] = []
        self.prestarted: list[tuple[str | None, Launched]] = []  # Each with its hash seed
        self.launched: set[Launched] = set()

    @property
    def can_fork(self) -> bool:
        return self.setup.fork and sys.platform == "linux"

    def launch(
        self,
        hash_seed: str | None,
        variables: Variables = (),
        *,
        preload: Order | None = None,
        python: Path | None = None,
    ) -> Launched:
        """With `preload`, the process pauses for forks. A seed of None keeps the shell's."""
        python = python or self.setup.python
        given = {**os.environ, **dict(variables)}.items()
        environment = {k: v for k, v in given if v is not None and not k.startswith(WITHHELD)}
        if hash_seed is not None:
            environment["PYTHONHASHSEED"] = hash_seed
        spec = default_spec() | self.resources.probe_spec()
        spec |= {"forks": preload is not None, "preload": preload or ()}
        spec |= {"runs_a_command": bool(self.setup.command), "runner": self.setup.runner}
        try:
            process = Launched(python, environment, spec, self.workspace.run)
        except OSError as error:
            raise UsageError(f"cannot start {python}: {error.strerror}", HINT) from None
        self.launched.add(process)
        return process

    def prestart(self, hash_seed: str | None = None) -> None:
        """Start an interpreter now, so that a fresh trial need not wait for pytest's import."""
        ready = hash_seed, self.launch(hash_seed)
        with self.lock:  # A trial may be taking another just now.
            self.prestarted.append(ready)

    def drop_prestarted(self) -> None:
        with self.lock:
            prestarted, self.prestarted = self.prestarted, []
        for _, ready in prestarted:
            self.end(ready)

    def fresh(self, hash_seed: str | None, job: Job, variables: Variables = ()) -> Launched:
        with self.lock:
            fitting = (each for each in self.prestarted if each[0] == hash_seed and not variables)
            ready = next(fitting, None)
            self.prestarted = [each for each in self.prestarted if each is not ready]
        process = ready[1] if ready else self.launch(hash_seed, variables)
        process.send("run", job)
        return process

    def fresh_in(
        self, conditions: Conditions, hash_seed: str | None, job: Job, variables: Variables
    ) -> Launched:
        """Start it in the environment that the executor has built for those conditions."""
        folder = places.folder_for(conditions, self.workspace.outside())
        variables = (*places.variables(folder, self.setup.python), *variables)
        process = self.launch(hash_seed, variables, python=places.python_in(folder))
        process.send("run", job)
        return process

    def fork(self, parent: Parent, job: Job) -> Forked:
        with self.lock:
            finished = [child for child in parent.children if child.ended and child.is_dead]
            job = job | {"reap": [child.pid for child in finished if child.pid]}
            child = Forked(parent.process, job, self.workspace.run)
            parent.children = [*(c for c in parent.children if c not in finished), child]
        return child

    def checkpoint_for(self, trial: Trial) -> Parent | None:
        with self.lock:
            alike = [c for c in self.checkpoints if c.setting == _setting(trial)]
        fitting = [c for c in alike if trial.order[:-1][: len(c.ran)] == c.ran]
        return max(fitting, key=lambda checkpoint: len(checkpoint.ran), default=None)

    def keep(
        self, access: Access, start: Snapshot, *, name: str = "", trial: Trial | None = None
    ) -> Parent:
        """Keep a process that has paused, as a parent of forks. It began from `start`."""
        process = access.process
        assert process
        parent = Parent(process, self.resources.snapshot(access, start))
        if isinstance(process, Launched) and process.reached_outside:
            process.expected |= process.adopted()
        with self.lock:
            if trial:
                parent.ran, parent.setting = trial.order[:-1], _setting(trial)
                self.checkpoints.append(parent)
            else:
                self.parents[name] = parent
        return parent

    def drop_idle_checkpoints(self, origin: Parent | None) -> None:
        """Free their memory, since each keeps a copy of the pages that its tests changed."""
        with self.lock:
            idle = [c for c in self.checkpoints if c is not origin and not self._is_busy(c)]
            self.drop_parents(lambda parent: parent in idle)

    def drop_parents_after(self, start: Snapshot) -> None:
        """End the parents whose versions of the resources are lost by going back to `start`."""
        self.drop_parents(lambda parent: not self.resources.keeps(parent.snapshot, start))

    def end(self, process: Process) -> None:
        process.end()
        if isinstance(process, Launched):
            self.launched.discard(process)
        elif isinstance(process, Forked) and (process.reached_outside or self.resources.need_turns):
            process.await_death()
            if process.reached_outside:
                process.ancestor.end_strays()

    def clear(self) -> None:
        """End every process, and release the resources."""
        for parent in self.parents.values():
            if parent.process.reached_outside:
                parent.process.wind_down(interrupt=True)
        for process in self.launched:
            process.cut_lifeline()
        self.drop_parents(lambda _: True)
        for process in list(self.launched):
            self.end(process)
        self.prestarted.clear()
        self.resources.release()

    def _is_busy(self, parent: Parent) -> bool:
        paused = {checkpoint.process for checkpoint in self.checkpoints}
        return any(not child.ended and child not in paused for child in parent.children)

    def drop_parents(self, unwanted: Callable[[Parent], bool]) -> None:
        with self.lock:
            dropped = list(filter(unwanted, [*self.checkpoints, *self.parents.values()]))
            gone = {parent.process for parent in dropped}
            dropped += [
                fork
                for fork in (*self.checkpoints, *self.parents.values())
                if fork not in dropped and getattr(fork.process, "ancestor", None) in gone
            ]
            self.checkpoints = [c for c in self.checkpoints if c not in dropped]
            self.parents = {name: p for name, p in self.parents.items() if p not in dropped}
        for parent in dropped:
            self.end(parent.process)
            self.resources.forget(parent.snapshot)


def _setting(trial: Trial) -> object:
    look = trial.inspection
    return trial.conditions, trial.start, trial.patch, look and (look.test, look.watch)
