"""Every trial goes through here: it checks the budget, runs trials at once and saves outcomes."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec.structs import replace

from whyred.core.errors import OutOfBudget, UsageError
from whyred.core.ids import Order, affects
from whyred.core.processes import POSIX, uninterrupted
from whyred.core.secrets import masking
from whyred.core.secrets.aliases import aliases_of
from whyred.trials.budget import Budget
from whyred.trials.model.code import Code, Unavailable
from whyred.trials.model.data import Removal
from whyred.trials.model.suite import Configuration, Setup, Suite
from whyred.trials.model.trial import Outcome, Patch, Trial
from whyred.trials.resources.servers.usage import ServerUsage
from whyred.trials.runners.protocol import Runner
from whyred.trials.runners.python.errors import collection_error
from whyred.trials.runners.python.runner import PythonRunner
from whyred.trials.saved import Listing, SavedTrials, fingerprint, list_files, mask_again
from whyred.trials.workspace import Workspace

if TYPE_CHECKING:
    from whyred.trials.cluster.client import Cluster
    from whyred.trials.packages.environments import Environments

T = TypeVar("T")
MOST_IN_FLIGHT = 1024  # Trials, each with a thread here
WIDTH_IF_IDLE = 6  # For trials that mostly sleep
LEFT_OUT = "We left out"  # Starts the note on files that cannot be collected
WORKERS_DIFFER = (
    "Trials on the workers and fresh processes here disagreed, so later trials ran here. The "
    "workers may have other variables or files."
)
LOCAL_CONDITIONS = {"locale", "variables", "packages", "python", "process", "without"}
Progress = Callable[[str], None]


class Pending:
    """A trial that is under way."""

    def __init__(self, trial: Trial, future: Future[Outcome], stop: threading.Event) -> None:
        self.trial, self.future, self.stop = trial, future, stop

    def outcome(self) -> Outcome:
        while not (POSIX or self.future.done()):  # On Windows, Ctrl-C does not end a wait.
            wait([self.future], 0.1)
        return self.future.result()

    def outcome_so_far(self) -> Outcome:
        """Stop the trial now. One with `stop_after` still gives what it has recorded."""
        self.stop.set()
        with suppress(CancelledError, OutOfBudget):
            return self.outcome()
        return Outcome("not-run")

    def cancel(self) -> None:
        self.stop.set()
        self.future.cancel()


class TrialExecutor:
    """On leaving its `with` block, no process is left and the user's files are as before."""

    suite: Suite

    def __init__(
        self,
        setup: Setup,
        progress: Progress,
        budget: Budget | None = None,
        make_runner: Callable[[Setup, Workspace, Budget], Runner] = PythonRunner,
    ) -> None:
        self.setup, self.progress, self.budget = setup, progress, budget or Budget(setup.budget)
        self.trials = self.saved_trials = 0
        self.notes: list[str] = []
        masking.learn_arguments(setup.arguments)
        self.workspace = Workspace(setup.project)
        self.runner = make_runner(setup, self.workspace, self.budget)
        # One more than the cores, for a fresh process that mostly waits for its imports
        room = setup.jobs + (setup.jobs > 1)
        self._local_slots = threading.Semaphore(room)  # With a cluster, the pool is larger.
        self._pool = ThreadPoolExecutor(MOST_IN_FLIGHT if setup.scheduler else room)
        self._idle_pool = ThreadPoolExecutor(WIDTH_IF_IDLE)
        self._cluster: Cluster | None = None
        self._trusts_workers = True
        self._pending: set[Pending] = set()
        self._counting = threading.Lock()
        self._saved: SavedTrials | None = None
        self._patch: Patch = ()
        self.removals: tuple[Removal, ...] = ()  # From every trial's copies of servers
        self.servers = ServerUsage(disposable=bool(setup.reset))

    def __enter__(self) -> Self:
        self.notes += self.workspace.open(self.budget.deadline, self.progress)
        self._files = self._pool.submit(list_files, self.setup.project)
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():
            if self.runner.is_using_a_server:
                self.progress("waiting for a trial to clean up on its server")
            if environments := vars(self).get("environments"):
                environments.close()
            self._cancel_all()
            self._pool.shutdown()
            self._idle_pool.shutdown()
            if self._cluster:
                self._cluster.close()
                self.notes += self._cluster.notes
            self.runner.close()
            mask_again(self.workspace.folder / "trials.jsonl")
            self.notes += [*self.runner.notes, *self.servers.notes, *self.workspace.close()]
            if reason := self.runner.stepped_down:
                how = "ran in fresh processes" if self.runner.start == "fresh" else "each collected"
                self.notes.append(f"Trials {how}, which is slower: {reason}.")
            if not self.runner.sees_all_file_changes:
                self._note_untraced_changes()

    @property
    def configuration(self) -> Configuration:
        return self.runner.configuration

    @cached_property
    def environments(self) -> "Environments":
        from whyred.trials.packages.environments import Environments  # Few diagnoses need it.

        return Environments(self.setup, self.workspace, self.budget)

    @property
    def collection_seconds(self) -> float:
        return self.runner.limits.collection

    @property
    def width(self) -> int:
        """How many trials to have under way."""
        if self._cluster and self._cluster.threads and self._trusts_workers:
            return min(self._cluster.width, MOST_IN_FLIGHT - self.setup.jobs - 1)
        return self.runner.width

    @property
    def is_parallel(self) -> bool:
        return self.width > 1

    @property
    def forks_after_collection(self) -> bool:
        return self.runner.start == "collected"

    @property
    def hash_seed(self) -> str:
        return self.runner.hash_seed

    @property
    def varies_hash_seed(self) -> bool:
        """Whether a plain command gets another seed each time."""
        return os.environ.get("PYTHONHASHSEED") != self.hash_seed

    def is_only_case(self, test: str) -> bool:
        return self.runner.addresses.get(test) == (test, 0, 1)

    def begun_like(self, control: Trial, trial: Trial) -> Trial:
        """Start the control as the trial starts, since forks share what was drawn at import."""
        start = self.runner.start_of(trial)
        return control if self.runner.start_of(control) == start else replace(control, start=start)

    def warm_up(self, *, plain: bool = True) -> None:
        """Prepare for one fresh trial, on a core that would be idle."""
        if self.setup.jobs > 1:
            self.runner.warm_up(plain=plain)

    def collect(
        self, on_configured: Callable[[], None] = lambda: None, *, whole: bool = True
    ) -> Suite:
        """Collect the suite. Fresh trials can start as soon as `on_configured` is called.

        Unless the `whole` suite is needed, files that cannot be collected are left out.
        """
        self.progress("collecting")
        suite = self.runner.collect(on_configured)
        if suite.errors and whole:
            raise collection_error(suite.errors, self.configuration)
        if suite.errors and suite.tests:
            more = f" and {len(suite.errors) - 1:,} more" if suite.errors[1:] else ""
            self.notes.append(
                f"{LEFT_OUT} {suite.errors[0][0]}{more}, which {self.setup.runner} cannot collect."
            )
        self.suite = suite
        self.runner.use_suite(suite)
        masking.learn_aliases(aliases_of(suite.tests))
        # We cannot tell whether the tools and packages behind a command have changed since.
        if (files := self._files.result()) is not None and not self.setup.command:
            state = fingerprint(self.setup, suite, files)
            self._saved = SavedTrials(self.workspace.folder / "trials.jsonl", state)
        if self.setup.scheduler:
            self._join(self.setup.scheduler)
        return suite

    def require_collected(self, tests: Iterable[str]) -> None:
        """Raise UsageError with pytest's own error if collection failed for one, or for all."""
        tests, errors = list(tests), self.suite.errors
        for name, text in errors:
            if any(affects(name, test) for test in tests):
                error = collection_error([(name, text)], self.configuration)
                raise UsageError(str(error), "fix that first, or set what its import needs")
        if errors and not self.suite.tests:
            raise collection_error(errors, self.configuration)

    def use_patch(self, patch: Patch, preload: Order = ()) -> None:
        """Apply a patch to all later trials, whose parent also imports those modules."""
        assert isinstance(self.runner, PythonRunner)
        if patch != self._patch:
            self._cancel_all()
            self._saved, self._patch = None, patch
            self.runner.use_patch(patch, preload)

    def project_files(self) -> Listing:
        return self._files.result() or {}

    def collect_again(self) -> Suite:
        """Collect again, without changing `suite` or raising for collection errors."""
        return self.runner.collect()

    def tests_of(self, code: Code, files: Order) -> Order:
        """Return the tests that those files hold in another version. Raises Unavailable."""
        assert isinstance(self.runner, PythonRunner)
        self._cancel_all()
        configuration = self.configuration
        try:
            return self.runner.collect_other_code(code, files).tests
        finally:
            self.runner.configuration = configuration

    def unstable_ids(self) -> set[str]:
        """Return the suite's ids that a second collection does not give again."""
        return set(self.suite.tests) - set(self.collect_again().tests)

    def submit(self, trial: Trial, *, is_idle: bool = False) -> Pending:
        stop, pool = threading.Event(), self._idle_pool if is_idle else self._pool
        pending = Pending(trial, pool.submit(self._run, trial, stop), stop)
        self._pending.add(pending)
        pending.future.add_done_callback(lambda _: self._pending.discard(pending))
        return pending

    def run(self, trial: Trial) -> Outcome:
        return self.submit(trial).outcome()

    def race(
        self, trials: Iterable[Trial], *, are_idle: bool = False
    ) -> Generator[tuple[Trial, Outcome], None, None]:
        """Yield outcomes in the order asked. Later trials start early, and closing cancels them.

        If they `are_idle` for most of their time, there may be more at once than there are cores.
        """
        trials, running = iter(trials), deque[Pending]()
        are_idle = are_idle and self._may_exceed_the_cores()
        submit = partial(self.submit, is_idle=are_idle)
        try:
            while True:
                room = (WIDTH_IF_IDLE if are_idle else self.width) - len(running)
                running.extend(map(submit, islice(trials, max(room, 0))))
                if not running:
                    return
                outcome = running[0].outcome()
                yield running.popleft().trial, outcome
        finally:
            for pending in running:
                pending.cancel()

    @contextmanager
    def within(self, seconds: float, subject: str, *, saves: bool = False) -> Iterator[None]:
        """Use a smaller budget for one diagnosis, then restore the trust in forks and workers."""
        runner, trusted_workers = self.runner, self._trusts_workers
        before = runner.start, runner.stepped_down, self.progress, self._saved
        if not saves:  # The diagnosis must not make us forget the saved trials.
            self._saved = None
        name = self.configuration.spelled(subject) if "::" in subject else subject
        self.progress = lambda text: before[2](f"{name}: {text}")
        try:
            with self.budget.limited_to(seconds):
                yield
        finally:
            runner.start, runner.stepped_down, self.progress, self._saved = before
            self._trusts_workers = trusted_workers

    def remember(self, subject: str, value: object) -> None:
        """Save a value for as long as the saved trials stay valid."""
        if self._saved:
            self._saved.add(subject, value)

    def recall(self, subject: str, kind: type[T]) -> Iterator[T]:
        while self._saved and (value := self._saved.take(subject, kind)):
            yield value

    def step_down(self, reason: str) -> bool:
        """Trust workers, or else forks, less from now on. Return False if all trials are fresh."""
        self._cancel_all()
        self.forget_saved_trials()
        if self._cluster and self._cluster.has_answered and self._trusts_workers:
            self._cluster.notes[WORKERS_DIFFER], self._trusts_workers = None, False
            return True
        return self.runner.distrust_forks(reason)

    @contextmanager
    def unmounted(self) -> Iterator[None]:
        """Run fresh trials on the real files, under the journal. Paused parents stay."""
        self._cancel_all()
        with self.runner.unmounted():
            try:
                yield
            finally:
                self._cancel_all()

    def start_without(self, removals: tuple[Removal, ...]) -> None:
        """Leave that data out of all later trials' copies of servers."""
        self._cancel_all()
        self.removals = removals
        self.runner.start_without(removals)

    def stop_mounting(self) -> None:
        self._cancel_all()
        self.forget_saved_trials()
        self.runner.stop_mounting()

    def forget_saved_trials(self) -> None:
        if self._saved:
            self._saved.forget()

    def _may_exceed_the_cores(self) -> bool:
        is_limited = self.setup.is_jobs_named or self.setup.memory_limit or self._cluster
        # A trial that waits for a database keeps the server's cores busy.
        return 1 < self.width < WIDTH_IF_IDLE and not (is_limited or self.servers.uses_copies)

    def _run(self, trial: Trial, stop: threading.Event) -> Outcome:
        if stop.is_set():
            raise CancelledError
        # What an inspection sees may hold secrets, so it stays off the disk.
        saving = None if trial.proof or trial.inspection else self._saved
        self.servers.check()
        if refusal := self.servers.foresee_refusal(trial):
            return refusal
        saved = saving.take(trial, Outcome) if saving else None
        if not saved:
            self.budget.check()
            try:
                if trial.conditions.needs_environment:
                    self.environments.build(trial.conditions)
            except Unavailable as reason:  # It is not saved, as the network may come back.
                return Outcome("not-run", reason=str(reason))
        outcome = saved or self._run_anywhere(trial, stop)
        for change in outcome.findings.changes if outcome.findings else ():
            masking.learn_state(change.name, change.before, change.after)
        if saving and not (saved or stop.is_set() or self.servers.may_have_decided(outcome)):
            saving.add(trial, outcome)
        with self._counting:
            self.trials += 1
            self.saved_trials += bool(saved)
        if control := self.servers.note(trial, outcome):
            self._run(replace(control, proof=True), stop)
        return outcome

    def _run_anywhere(self, trial: Trial, stop: threading.Event) -> Outcome:
        cluster = None if self._stays_here(trial) else self._cluster
        if cluster and (outcome := cluster.run(trial, stop)):
            return outcome
        with self._local_slots if self.setup.scheduler else nullcontext():
            return self.runner.run(trial, stop)

    def _stays_here(self, trial: Trial) -> bool:
        """A proof must hold on this machine, and only it has our variables, locales and git."""
        # Other machines would not take turns with us, and have other servers.
        if self.setup.reset or self.servers.reached or self.servers.uses_copies:
            return True
        if not self._trusts_workers:
            return True
        given = trial.conditions
        is_local = not LOCAL_CONDITIONS.isdisjoint(given.changes) or trial.record == "reads"
        return bool(trial.proof or trial.inspection or trial.pause or trial.code or is_local)

    def _join(self, address: str) -> None:
        if not isinstance(self.runner, PythonRunner) or self.setup.runner != "pytest":
            raise UsageError("--scheduler works only with pytest", "leave it out")
        try:
            from whyred.trials.cluster.client import Cluster
        except ModuleNotFoundError as error:
            hint = "install whyred with its `dask` extra"
            raise UsageError(f"--scheduler needs {error.name}", hint) from None
        self.progress("checking the cluster's workers")
        self._cancel_all()  # The cluster replaces the lock that trials hold.
        self._cluster = Cluster(address, self.runner)
        self._cluster.join(self.suite, self.project_files())

    def _cancel_all(self) -> None:
        """Cancel all trials, and wait until they are gone."""
        pending = list(self._pending)
        for each in pending:
            each.cancel()
        wait([each.future for each in pending if not each.future.cancelled()])

    def _note_untraced_changes(self) -> None:
        before = {} if self._files.cancelled() else self._files.result() or {}
        after = list_files(self.setup.project) if before else None
        if after and (changed := sorted({path for path, _ in before.items() ^ after.items()})):
            self.notes.append(
                f"{len(changed)} of the project's files changed meanwhile, such as {changed[0]}. "
                "We could not trace that to a trial, so we left it; if a test's child process or "
                "C code did it, later trials saw it too."
            )
