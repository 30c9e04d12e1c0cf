"""What all runners share: each trial's process is kept from the user's files and servers."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.trials.budget import Budget
from whyred.trials.limits import Limits
from whyred.trials.model.code import Unavailable
from whyred.trials.model.conditions import size_in_words
from whyred.trials.model.data import Removal
from whyred.trials.model.suite import Configuration, Setup
from whyred.trials.model.trial import Outcome, Start, Trial
from whyred.trials.processes.events import EventReader, OverlayFull
from whyred.trials.processes.factory import Job, ProcessFactory
from whyred.trials.processes.probe import Process
from whyred.trials.resources.files.resource import Files
from whyred.trials.resources.lock import Lease, LockBusy, SharedLock
from whyred.trials.resources.protocol import Access, Resources, Snapshot
from whyred.trials.resources.servers.copies import ServerCopies
from whyred.trials.resources.servers.guard import ServerGuard
from whyred.trials.runners.protocol import Address
from whyred.trials.workspace import Workspace

if TYPE_CHECKING:
    from whyred.trials.copies.pool import Copies

Reader = TypeVar("Reader", bound=EventReader)
INTERRUPTED, INTERRUPTED_TRIES = re.compile("InterruptedError|Interrupted system call"), 4

LONG_WAIT = 1.0  # Seconds for copies of servers, after which a client may have given up


class IsolatedRunner(ABC):
    """Most of a `Runner`, which documents the public methods. By default, all trials are fresh."""

    configuration: Configuration

    def __init__(self, setup: Setup, workspace: Workspace, budget: Budget) -> None:
        self.setup, self.workspace, self.budget = setup, workspace, budget
        self.files = Files(setup, workspace)
        self.server_copies = ServerCopies(setup, workspace.folder / "server-copies")
        self.guard = ServerGuard(setup, budget, self.server_copies)
        # --reset must see the files restored.
        self.resources = Resources(self.files, self.server_copies, self.guard)
        self.factory = ProcessFactory(setup, workspace, self.resources)
        self.lock = SharedLock()
        self.lock.is_for_all = self.resources.need_turns
        self.limits = Limits(setup.budget, setup.memory_limit)
        self.start: Start = "fresh"
        self.hash_seed = self.stepped_down = ""
        self.addresses: dict[str, Address] = {}
        self.repeats_interrupted = False  # Whether trials repeat a call that a signal interrupts

    @abstractmethod
    def _run(self, trial: Trial, lease: Lease, stop: threading.Event, copy: Job | None) -> Outcome:
        """Carry out the trial through `running`. `copy` is for its job, if it has other code."""

    @property
    def width(self) -> int:
        return 1 if self.lock.is_for_all else self.setup.jobs

    @property
    def takes_turns(self) -> bool:
        return self.lock.is_for_all or bool(self.lock.sharing)

    @property
    def can_unmount(self) -> bool:
        return self.files.overlay is not None and self.files.traced

    @property
    def is_using_a_server(self) -> bool:
        return any(access.servers for access in list(self.guard.active))

    @property
    def sees_all_file_changes(self) -> bool:
        return bool(self.files.overlay or self.files.traced)

    @property
    def notes(self) -> Iterable[str]:
        return self.server_copies.notes

    @cached_property
    def copies(self) -> "Copies":
        from whyred.trials.copies.pool import Copies  # Few diagnoses need it.

        copies = Copies(self.setup, self.workspace)
        copies.find_installed(self._installed_in())
        return copies

    def _installed_in(self) -> Iterable[str]:
        """Return the folders of installed packages, which may hold a copy of the project."""
        return ()

    def start_of(self, trial: Trial) -> Start:
        return "fresh"

    def distrust_forks(self, reason: str) -> bool:
        return False

    def start_without(self, removals: tuple[Removal, ...]) -> None:
        self.factory.drop_parents(lambda parent: self._has_copies(parent.snapshot))
        self.server_copies.removals = removals

    def close(self) -> None:
        self.factory.clear()

    @contextmanager
    def unmounted(self) -> Iterator[None]:
        files, factory, lock = self.files, self.factory, self.lock
        before = files.overlay, factory.prestarted, lock.is_for_all
        files.overlay, factory.prestarted, lock.is_for_all = None, [], True
        try:
            yield
        finally:
            files.overlay, factory.prestarted, lock.is_for_all = before

    def stop_mounting(self) -> None:
        prestarted = len(self.factory.prestarted)
        self.factory.clear()
        self.files.overlay = None
        self.lock.is_for_all = True
        for _ in range(prestarted):
            self.factory.prestart()

    def run(self, trial: Trial, stop: threading.Event) -> Outcome:
        # A signal can make a call fail that the keeper holds, so such a failure must repeat.
        earlier = None
        for _ in range(INTERRUPTED_TRIES):
            outcome, was_interrupted = self._run_in_turn(trial, stop)
            # The wait may have caused a timeout.
            if outcome.has_waited and (outcome.failure or outcome.also_failed):
                outcome, was_interrupted = self._run_in_turn(trial, stop)
            failure = outcome.failure
            is_our_doing = failure and self.files.traced and INTERRUPTED.search(str(failure))
            is_doubtful = was_interrupted and (failure or outcome.also_failed)
            result = failure and failure.signature, outcome.also_failed
            if not is_our_doing and (not is_doubtful or result == earlier):
                return outcome
            earlier, self.repeats_interrupted = result, True
        reason = "signals keep interrupting the calls that we trace; set WHYRED_NO_SECCOMP=1"
        return Outcome("not-run", reason=reason) if is_our_doing else outcome

    def _run_in_turn(self, trial: Trial, stop: threading.Event) -> tuple[Outcome, bool]:
        """Also return whether a signal interrupted a held call once its turn had come."""
        while True:
            try:
                with self.lock.lease(("", *trial.order)) as lease:
                    count = self.guard.interruptions
                    outcome = self._run_its_code(trial, lease, stop)
                    return outcome, self.guard.interruptions > count
            except LockBusy:
                pass
            except Unavailable as reason:
                return Outcome("not-run", reason=str(reason)), False
            except OverlayFull:
                limit = size_in_words(self.files.limit)
                message = f"a trial ran out of room for its files, of which it may write {limit}"
                hint = "pass --no-mount to write them to the disk, or raise `overlay-limit`"
                raise UsageError(message, hint) from None

    def _run_its_code(self, trial: Trial, lease: Lease, stop: threading.Event) -> Outcome:
        if not trial.code:
            return self._run(trial, lease, stop, None)
        with self.copies.lend(trial.code, is_undone=self.sees_all_file_changes) as copy:
            return self._run(trial, lease, stop, copy)

    def _access(self, trial: Trial, lease: Lease, stop: threading.Event) -> Access:
        is_altered = bool(trial.alteration or self.server_copies.removals)
        access = Access(lease, stop, is_altered, removals=trial.without_data)
        access.logs_statements, access.is_proof = trial.lists_data, trial.proof
        return access

    def _with_servers(self, outcome: Outcome, access: Access) -> Outcome:
        """Add what it has done with servers. Its process must not have been ended yet."""
        copies = self.server_copies
        copies.poll(access, is_last=False)
        return replace(
            outcome,
            servers=tuple(access.servers),
            used_copies=copies.is_in_use(access),
            originals=copies.originals_used(access),
            stored=copies.stored(access) if access.logs_statements else (),
            has_waited=access.copying_seconds > LONG_WAIT,
        )

    def _has_copies(self, snapshot: Snapshot) -> bool:
        return bool(snapshot[self.resources.members.index(self.server_copies)])

    @contextmanager
    def running(
        self, kind: type[Reader], start: Callable[[], Process], access: Access, snapshot: Snapshot
    ) -> Iterator[Reader]:
        """Start a process. Afterwards it is dead and its changes are undone, unless it paused."""

        def on_tick() -> None:
            self.budget.check()
            self.resources.poll(access)

        if access.stop.is_set():
            raise CancelledError
        self.factory.drop_parents_after(snapshot)
        with self.resources.lend(access, snapshot):
            access.process = start()
            reader = kind(access, on_tick)
            try:
                yield reader
            finally:
                if not reader.paused:
                    self._end(reader)
                    access.has_ended = True

    def _end(self, reader: EventReader) -> None:
        try:
            self.resources.poll(reader.access, is_last=True)
            reader.wind_down()
        finally:
            self.factory.end(reader.process)
