"""Collect a suite, and carry out one trial at a time in the cheapest way that is safe."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from whyred.model.conditions import Conditions
from whyred.model.errors import OutOfBudget, UsageError
from whyred.model.suite import Configuration, Setup, Suite
from whyred.model.trial import STARTS, Order, Outcome, Patch, Start, Trial, function_of
from whyred.trials import commands
from whyred.trials.gate import Crowded, Gate, Ticket
from whyred.trials.interpreter import HINT
from whyred.trials.limits import Limits
from whyred.trials.nursery import Job, Nursery, Parent
from whyred.trials.process import Process
from whyred.trials.watch import UnfitForFork, Watch
from whyred.trials.workspace import Workspace

HEARTBEAT = 0.05
ERROR_LINES = 12
Address = tuple[str, int, int]  # See whyred.probe.items


class CannotMount(Exception):
    pass


class Engine:
    def __init__(self, setup: Setup, workspace: Workspace, deadline: float) -> None:
        self.setup, self.workspace, self.deadline = setup, workspace, deadline
        given = os.environ.get("PYTHONHASHSEED", "")
        # The same in all trials, so that only what we vary differs between them
        self.hash_seed = given if given.isdigit() else setup.hash_seed or "0"
        self.nursery = Nursery(setup, workspace)
        self.gate = Gate()
        self.gate.everyone = not self.nursery.overlay
        self.limits = Limits(setup.budget, setup.memory_limit)
        self.start: Start = "collected" if self.nursery.can_fork else "fresh"
        self.stepped_down = ""  # Why `start` is not "collected", on a system that can fork
        self.configuration: Configuration
        self.heavy: Order = ()
        self.patch: Patch = ()  # For collection, and for each trial that has none of its own
        self.preload: Order = ()  # Modules that each fork after collection would import anyway
        self.addresses: dict[str, Address] = {}
        self.starting_parent = threading.Lock()
        self.last_pulse = 0.0

    def collect(self, on_configured: Callable[[], None] = lambda: None) -> Suite:
        """List the suite in a new process, which stays as the parent of forks if one is wanted."""
        while True:
            try:
                with self.gate.ticket(()) as ticket:
                    return self._collect(ticket, threading.Event(), on_configured)
            except Crowded:
                pass
            except CannotMount:
                self.stop_mounting()

    def know(self, suite: Suite) -> None:
        """Take the ids of this collection as the ones that trials use."""
        self.heavy = suite.heavy
        sizes = Counter(map(function_of, suite.source_order))
        seen: Counter[str] = Counter()
        for test in suite.source_order:
            if (function := function_of(test)) != test:
                self.addresses[test] = (test, seen[function], sizes[function])
                seen[function] += 1

    def stop_mounting(self) -> None:
        """Go on with the journal alone. No trial may be running."""
        spares = len(self.nursery.spares)
        self.nursery.clear()
        self.nursery.overlay = None
        self.gate.everyone = True
        for _ in range(spares):
            self.nursery.add_spare()

    def step_down(self, start: Start, reason: str) -> None:
        if STARTS.index(start) > STARTS.index(self.start):
            self.start, self.stepped_down = start, reason

    def run(self, trial: Trial, stop: threading.Event) -> Outcome:
        while True:
            try:
                with self.gate.ticket(("", *trial.order)) as ticket:
                    return self._run(trial, ticket, stop)
            except Crowded:
                pass
            except UnfitForFork as error:
                lower = STARTS[min(STARTS.index(self.start_of(trial)) + 1, len(STARTS) - 1)]
                self.step_down(lower, str(error).strip().rpartition("\n")[2])

    def start_of(self, trial: Trial) -> Start:
        conditions, start = trial.conditions, trial.start
        other_seed = conditions.hash_seed not in (None, self.hash_seed)
        before_pytest = replace(
            conditions, hash_seed=None, random_seed=None, timing=None, ballast=None
        )
        if trial.glance:
            before_pytest = replace(before_pytest, clock=None, zone=None)
        if trial.plain is not None or other_seed or conditions.locale or conditions.overlap:
            start = "fresh"
        elif trial.patch or before_pytest != Conditions():
            start = max(start, "imported", key=STARTS.index)
        return max(start, self.start, key=STARTS.index)

    def _run(self, trial: Trial, ticket: Ticket, stop: threading.Event) -> Outcome:
        parent = self._parent(trial, ticket, stop)
        tests = trial.order[len(parent.ran) if parent else 0 :]
        pause = trial.pause and len(tests) > 1 and self.start_of(trial) != "fresh"
        arguments = commands.pytest_arguments(trial, self.setup.arguments, self.configuration)
        mode = "plain" if trial.plain else "ordered"
        job = {
            "mode": "overlap" if trial.conditions.overlap else mode,
            "arguments": arguments,
            "order": [self.addresses.get(test) or (test, 0, 0) for test in tests],
            "after_itself": trial.conditions.after_itself,
            "footprint": trial.footprint,
            "conditions": msgspec.to_builtins(trial.conditions),
            "reports_all": trial.reports_all,
            "record": trial.record,
            "switch": msgspec.to_builtins(trial.switch),
            "slices": msgspec.to_builtins(trial.slices),
            "body": msgspec.to_builtins(trial.body),
            "family": trial.family,
            "scratch": str(self.workspace.run),
            "pause": pause,
            "inspection": msgspec.to_builtins(trial.inspection),
            "root": self.configuration.root,
            "patch": trial.patch or self.patch,
        }
        if pause:
            self.nursery.make_room(parent)
        floor = self._rewind(parent.mark if parent else 0, ticket)
        if parent:
            process: Process = self.nursery.fork(parent, job)
        else:
            seed = trial.conditions.hash_seed or (self.hash_seed if trial.plain is None else None)
            variables = commands.variables(
                replace(trial.conditions, hash_seed=None), self.workspace.folder
            )
            process = self.nursery.fresh(seed, job, variables)
        with self._watching(process, ticket, stop, floor) as watch:
            outcome = watch.outcome(trial, tests, self.limits, self.configuration.root)
            watch.paused = outcome is None
        if outcome:
            return outcome
        self.nursery.keep(process, floor, trial=trial)
        rest = replace(trial, pause=False, resume=True)
        return replace(self._run(rest, ticket, stop), paused=True)

    def _parent(self, trial: Trial, ticket: Ticket, stop: threading.Event) -> Parent | None:
        while (start := self.start_of(trial)) != "fresh":
            if trial.resume and (checkpoint := self.nursery.checkpoint_for(trial)):
                return checkpoint
            # A package imported beforehand would hide what collecting a file does.
            conditions = trial.conditions
            preload = self.heavy if conditions.files is None or conditions.sets_a_factor else ()
            name = start if start == "collected" else "preloaded" if preload else "bare"
            with self.starting_parent:
                if parent := self.nursery.parents.get(name):
                    return parent
                if start == "collected":
                    self._collect(ticket, stop)
                elif start == self.start_of(trial):
                    self._import(name, preload, ticket, stop)
        return None

    def _import(self, name: str, preload: Order, ticket: Ticket, stop: threading.Event) -> None:
        floor = self._rewind(0, ticket)
        process = self.nursery.launch(self.hash_seed, preload=preload)
        with self._watching(process, ticket, stop, floor) as watch:
            kind, obstacle = next(event for event in watch if event[0] in ("paused", "exit"))
            watch.paused = kind == "paused" and obstacle is None
        if watch.paused:
            self.nursery.keep(process, floor, name=name)
        elif preload:
            self.heavy = ()
        else:
            self.step_down("fresh", str(obstacle))

    def _collect(
        self,
        ticket: Ticket,
        stop: threading.Event,
        on_configured: Callable[[], None] = lambda: None,
    ) -> Suite:
        pause = self.start == "collected" and "collected" not in self.nursery.parents
        job: Job = {
            "mode": "list",
            "arguments": list(self.setup.arguments),
            "shuffle": msgspec.structs.asdict(self.setup.shuffle),
            "pause": pause,
            "definitions": self.setup.definitions,
            "preload": self.preload if pause else (),
        }
        if self.patch:
            job |= {"patch": self.patch, "root": self.configuration.root}
        began, suite = time.monotonic(), None
        floor = self._rewind(0, ticket)
        process = self.nursery.fresh(self.hash_seed, job)
        with self._watching(process, ticket, stop, floor) as watch:
            for kind, value in watch:
                if kind == "ready":
                    self.nursery.traced = value
                elif kind == "configured":
                    self.configuration = msgspec.convert(value, Configuration)
                    on_configured()
                elif kind == "collected":
                    suite = msgspec.convert(value, Suite)
                    self.limits.collection = time.monotonic() - began
                    if not pause:
                        break
                elif kind == "paused":
                    watch.paused = value is None
                    if value:
                        self.step_down("imported", f"after collection, {value}")
                    break
                elif kind == "no-mount":
                    raise CannotMount
                else:
                    raise self._refusal(kind, value, process)
            watch.finished = True
        if watch.paused:
            self.nursery.keep(process, floor, name="collected")
        assert suite
        return suite

    def _refusal(self, kind: str, value: object, process: Process) -> UsageError:
        python = commands.short_path(self.setup.python)
        if kind == "no-pytest":
            hint = f"install pytest 7.4 or later there, or {HINT}"
            return UsageError(f"{python} cannot run pytest ({value})", hint)
        printed = "\n".join(process.printed().strip().splitlines()[-ERROR_LINES:])
        if process.pid is None:
            return UsageError(f"{python} is not a working Python 3.10 or later\n{printed}", HINT)
        command = commands.quoted([python, "-m", "pytest", "--collect-only", *self.setup.arguments])
        message = f"pytest ended before it had collected the tests (status {value})\n{printed}"
        return UsageError(message, f"make this work first: {command}")

    def _rewind(self, mark: int, ticket: Ticket) -> int:
        if ticket.held:  # Only the holder of the turn can have changed a real file.
            self.nursery.rewind(mark)
        return mark

    @contextmanager
    def _watching(
        self, process: Process, ticket: Ticket, stop: threading.Event, floor: int
    ) -> Iterator[Watch]:
        """Afterwards the process is gone and its changes are undone, unless it has paused."""
        watch = Watch(process, ticket, stop, self._pulse)
        try:
            yield watch
        finally:
            if not watch.paused:
                if process.reached_outside and not watch.exited:
                    process.wind_down(interrupt=not watch.finished)
                self.nursery.end(process)
                self._rewind(floor, ticket)

    def _pulse(self) -> None:
        now = time.monotonic()
        if now > self.deadline:
            raise OutOfBudget
        if now - self.last_pulse > HEARTBEAT:
            self.last_pulse = now
            self.workspace.show_life()
