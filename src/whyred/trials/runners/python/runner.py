"""Collect a suite, and carry out one trial at a time in the cheapest way that is safe."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import msgspec
from msgspec.structs import replace

from whyred.core.ids import Order, function_of, is_file
from whyred.core.secrets.masking import masked
from whyred.trials import local_files, locales
from whyred.trials.budget import Budget
from whyred.trials.interpreter import site_folders
from whyred.trials.model.code import Code, Unavailable
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.suite import Configuration, Setup, Suite
from whyred.trials.model.trial import STARTS, Outcome, Patch, Start, Trial
from whyred.trials.processes.events import UnfitForFork
from whyred.trials.processes.factory import Job, Parent
from whyred.trials.processes.probe import Forked, Process
from whyred.trials.resources.lock import Lease, LockBusy
from whyred.trials.resources.protocol import Access
from whyred.trials.runners.isolated import IsolatedRunner
from whyred.trials.runners.protocol import Capability
from whyred.trials.runners.python import commands, errors, jobs
from whyred.trials.runners.python.outcomes import OutcomeReader
from whyred.trials.runners.python.preparation import Preparation
from whyred.trials.workspace import Workspace

PRESTART_PAYS_UNTIL = 3.0  # Seconds of collection; on larger suites its memory matters more.


class CannotMount(Exception):
    pass


class PythonRunner(IsolatedRunner):
    """See `Runner` for what its public methods do."""

    capabilities: frozenset[Capability] = frozenset({"order", "instruments"})

    def __init__(self, setup: Setup, workspace: Workspace, budget: Budget) -> None:
        super().__init__(setup, workspace, budget)
        given = os.environ.get("PYTHONHASHSEED", "")
        self.hash_seed = given if given.isdigit() else setup.hash_seed or "0"
        self.start = "collected" if self.factory.can_fork else "fresh"
        self.heavy: Order = ()
        self.site_folders: tuple[str, ...] = ()
        self.patch: Patch = ()  # For collection, and for each trial that has none of its own
        self.preload: Order = ()  # Modules that each fork after collection would import anyway
        self.preparation = Preparation(self)
        self.starting_parent, self.building_locale = threading.Lock(), threading.Lock()

    def collect(self, on_configured: Callable[[], None] = lambda: None) -> Suite:
        """List the suite in a new process, which stays as the parent of forks if one is wanted."""
        while True:
            try:
                with self.lock.lease(()) as lease:
                    return self._collect(lease, threading.Event(), on_configured)
            except LockBusy:
                pass
            except CannotMount:
                self.stop_mounting()

    def collect_other_code(self, code: Code, files: Order = ()) -> Suite:
        """List those files of another version, or its whole suite. No trial may be running.

        Trials of other code can follow without `collect`, for which today's files must be sound.
        """
        earlier, stop = getattr(self, "configuration", None), threading.Event()
        while True:
            try:
                with self.lock.lease(()) as lease, self.copies.lend(code, is_undone=False) as copy:
                    # The first is a fresh process, which shows whether mounting works.
                    parent = self._parent(Trial(("",), code=code), lease, stop) if earlier else None
                    suite = self._collect(lease, stop, copy=copy, files=files, parent=parent)
                    self.heavy = self.heavy if earlier else suite.heavy
                    earlier = self.copies.for_any_copy(self.configuration, copy, earlier)
                    return suite
            except LockBusy:
                pass
            except CannotMount:
                self.stop_mounting()
            finally:
                if earlier:
                    self.configuration = earlier

    def use_suite(self, suite: Suite) -> None:
        if self.limits.collection > PRESTART_PAYS_UNTIL:
            self.factory.drop_prestarted()
        self.heavy, self.site_folders = suite.heavy, suite.imports_from
        self.preparation.migrates = suite.migrates
        sizes = Counter(map(function_of, suite.source_order))
        seen: Counter[str] = Counter()
        for test in suite.source_order:
            if (function := function_of(test)) != test:
                self.addresses[test] = (test, seen[function], sizes[function])
                seen[function] += 1

    def plain_arguments(self, tests: Order, files: Order) -> tuple[str, ...]:
        return commands.plain_arguments(tests, files, self.configuration)

    def shell_command(self, trial: Trial) -> str | None:
        if trial.plain is None or self.setup.memory_limit or commands.needs_probe(trial.conditions):
            return None
        arguments = commands.runner_arguments(trial, self.setup.arguments, self.configuration)
        command = commands.shell_command(
            self.setup.python,
            self.configuration,
            arguments,
            trial.conditions,
            self.workspace.folder,
        )
        # A command with a masked secret in it would not run.
        return command if masked((command, arguments)) == (command, arguments) else None

    def warm_up(self, *, plain: bool) -> None:
        self.factory.prestart(None if plain else self.hash_seed)

    def use_patch(self, patch: Patch, preload: Order) -> None:
        """Collect and run with that patch from now on. No trial may be running."""
        self.factory.clear()
        self.patch, self.preload, self.addresses = patch, preload, {}

    def distrust_forks(self, reason: str) -> bool:
        self.factory.drop_idle_checkpoints(None)
        self.preparation.tries = 0
        if self.start == "fresh":
            return False
        self.step_down(STARTS[STARTS.index(self.start) + 1], reason)
        return True

    def step_down(self, start: Start, reason: str) -> None:
        if STARTS.index(start) > STARTS.index(self.start):
            self.start, self.stepped_down = start, reason

    def run(self, trial: Trial, stop: threading.Event) -> Outcome:
        if locale := trial.conditions.locale:
            with self.building_locale:
                if not locales.variables(locale, self.workspace.folder):
                    return Outcome("not-run", reason=f"this machine has no locale {locale}")
        try:
            if trial.conditions.without:
                trial = local_files.with_files_hidden(trial, self.workspace)
        except Unavailable as reason:
            return Outcome("not-run", reason=str(reason))
        return super().run(trial, stop)

    def _installed_in(self) -> Iterable[str]:
        return self.site_folders or site_folders(self.setup.python)

    def _run_in_turn(self, trial: Trial, stop: threading.Event) -> tuple[Outcome, bool]:
        while True:
            try:
                return super()._run_in_turn(trial, stop)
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
        sets_variables = other_seed or conditions.locale or conditions.variables
        uses_xdist = conditions.overlap or conditions.in_worker
        needs_launch = sets_variables or uses_xdist or conditions.needs_environment
        if trial.plain is not None or needs_launch:
            start = "fresh"
        elif (
            trial.patch
            or trial.code
            or is_file(trial.order[-1])
            or before_pytest != Conditions()
            or self._needs_other_data(trial)
        ):
            start = max(start, "imported", key=STARTS.index)
        return max(start, self.start, key=STARTS.index)

    def _needs_other_data(self, trial: Trial) -> bool:
        """A fork would get its parent's copies of servers."""
        if not (trial.without_data or trial.lists_data or self.lock.needs_originals(trial.order)):
            return False
        return bool(self.server_copies.versions)

    def _run(
        self, trial: Trial, lease: Lease, stop: threading.Event, copy: Job | None = None
    ) -> Outcome:
        parent = self._parent(trial, lease, stop)
        tests = trial.order[len(parent.ran) if parent else 0 :]
        pause = trial.pause and len(tests) > 1 and self.start_of(trial) != "fresh"
        job = jobs.of_trial(trial, self.setup, self.configuration, copy) | {
            "order": [self.addresses.get(test) or (test, 0, 0) for test in tests],
            "memory_limit": self.limits.for_memory(trial),
            "scratch": str(self.workspace.run),
            "repeat_interrupted": self.repeats_interrupted,
            "pause": pause,
            "patch": trial.patch or self.patch,
            "is_preloaded": bool(parent and self._preload_for(trial)),
        }
        if pause:
            self.factory.drop_idle_checkpoints(parent)

        def start() -> Process:
            if parent:
                return self.factory.fork(parent, job)
            seed = trial.conditions.hash_seed or (self.hash_seed if trial.plain is None else None)
            variables = commands.variables(
                replace(trial.conditions, hash_seed=None), self.workspace.folder
            )
            if trial.conditions.needs_environment:
                return self.factory.fresh_in(trial.conditions, seed, job, variables)
            return self.factory.fresh(seed, job, variables)

        snapshot = parent.snapshot if parent else self.resources.initial
        access = self._access(trial, lease, stop)
        access.is_altered |= bool(self.patch)
        with self.running(OutcomeReader, start, access, snapshot) as reader:
            outcome = reader.outcome(trial, tests, self.limits, self.configuration.root)
            reader.paused = outcome is None
            if outcome:
                was_idle = isinstance(reader.process, Forked) and reader.process.was_mostly_idle()
                return self._with_servers(replace(outcome, was_idle=was_idle), access)
        self.factory.keep(access, snapshot, trial=trial)
        rest = replace(trial, pause=False, resume=True)
        return replace(self._run(rest, lease, stop), paused=True)

    def _parent(self, trial: Trial, lease: Lease, stop: threading.Event) -> Parent | None:
        while (start := self.start_of(trial)) != "fresh":
            may_resume = trial.resume and not self._needs_other_data(trial)
            if may_resume and (checkpoint := self.factory.checkpoint_for(trial)):
                return checkpoint
            preload = self._preload_for(trial)
            name = start if start == "collected" else "preloaded" if preload else "bare"
            with self.starting_parent:
                if parent := self.factory.parents.get(name):
                    is_collected = start == "collected"
                    return (
                        self.preparation.parent(trial, parent, lease, stop)
                        if is_collected
                        else parent
                    )
                if start == "collected":
                    self._collect(lease, stop)
                elif start == self.start_of(trial):
                    self._import(name, preload, lease, stop)
        return None

    def _preload_for(self, trial: Trial) -> Order:
        if trial.code:  # The project itself may be among the installed packages.
            return () if self.setup.build or self.copies.import_roots else self.heavy
        # A package imported beforehand would hide what collecting a file does.
        conditions = trial.conditions
        if conditions.process:  # A package may ask for those facts at import.
            return ()
        return self.heavy if conditions.files is None or conditions.sets_a_factor else ()

    def _import(self, name: str, preload: Order, lease: Lease, stop: threading.Event) -> None:
        snapshot = self.resources.initial
        start = partial(self.factory.launch, self.hash_seed, preload=preload)
        access = Access(lease, stop, is_altered=False)
        with self.running(OutcomeReader, start, access, snapshot) as reader:
            kind, obstacle = next(event for event in reader if event[0] in ("paused", "exit"))
            reader.paused = kind == "paused" and obstacle is None
        if reader.paused:
            self.factory.keep(access, snapshot, name=name)
        elif preload:
            self.heavy = ()
        else:
            self.step_down("fresh", str(obstacle))

    def _collect(
        self,
        lease: Lease,
        stop: threading.Event,
        on_configured: Callable[[], None] = lambda: None,
        *,
        copy: Job | None = None,
        files: Order = (),
        parent: Parent | None = None,
    ) -> Suite:
        pause = not copy and self.start == "collected" and "collected" not in self.factory.parents
        known = getattr(self, "configuration", None)
        job = jobs.of_listing(self.setup, files if copy else None, known) | {
            "pause": pause,
            "preload": self.preload if pause else (),
            "scratch": str(self.workspace.run),
            "copy": copy,
        }
        if self.patch:
            job |= {"patch": self.patch} | ({} if copy else {"root": self.configuration.root})
        began, suite = time.monotonic(), None
        access = Access(lease, stop, bool(self.patch or copy or self.server_copies.removals))
        snapshot = parent.snapshot if parent else self.resources.initial

        def start() -> Process:
            fresh = partial(self.factory.fresh, self.hash_seed)
            return self.factory.fork(parent, job) if parent else fresh(job)

        with self.running(OutcomeReader, start, access, snapshot) as reader:
            for kind, value in reader:
                if kind == "ready":
                    self.files.traced = value
                elif kind == "configured":
                    self.configuration = _with_names(msgspec.convert(value, Configuration), known)
                    on_configured()
                elif kind == "collected":
                    suite = msgspec.convert(value, Suite)
                    self.configuration = _with_names(self.configuration, suite)
                    if suite.options is not None:
                        self.configuration = replace(self.configuration, options=suite.options)
                    self.limits.collection = time.monotonic() - began
                    if suite.is_aborted and not copy:  # No fork can start after collection.
                        self.start = max(self.start, "imported", key=STARTS.index)
                    if suite.is_aborted or not pause:
                        break
                elif kind == "paused":
                    reader.paused = value is None
                    if value:
                        self.step_down("imported", f"after collection, {value}")
                    break
                elif kind == "no-mount":
                    raise CannotMount
                elif kind == "not-run":
                    raise Unavailable(value)
                else:
                    raise errors.startup_error(self.setup, kind, value, reader.process)
            reader.finished = True
        if reader.paused:
            self.factory.keep(access, snapshot, name="collected")
        assert suite
        return suite


def _with_names(
    configuration: Configuration, source: Configuration | Suite | None
) -> Configuration:
    if not source:
        return configuration
    modules, folders = configuration.modules | source.modules, source.import_path
    return replace(configuration, modules=modules, import_path=folders or configuration.import_path)
