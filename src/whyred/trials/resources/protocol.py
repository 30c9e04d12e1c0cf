"""What a runner needs from the things that trials share outside their own processes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from whyred.trials.model.data import Removal
from whyred.trials.processes.probe import Process
from whyred.trials.resources.lock import Lease, LockBusy

Snapshot = tuple[int, ...]  # A version of each resource


@dataclass(eq=False)
class Access:
    """One process's use of the resources, including that of its descendants."""

    lease: Lease
    stop: threading.Event
    is_altered: bool  # Whether it differs from any plain run, and so could act on other data
    process: Process | None = None  # Set once it has started
    has_ended: bool = False  # Whether it is dead, as opposed to running or paused
    servers: dict[str, None] = field(default_factory=dict)  # Those that it has reached
    is_closed: bool = False  # Whether its further connections are refused
    lock: threading.Lock = field(default_factory=threading.Lock)  # For the two fields above

    # For its copies of servers:
    removals: tuple[Removal, ...] = ()
    is_proof: bool = False
    logs_statements: bool = False
    counter: str = ""  # A file that grows with each statement, so that the probe can find its line
    has_met_a_local_server: bool = False  # One that we cannot copy, and that may use the others
    is_copying: bool = False  # Whether it waits for a copy, which is not its own time
    copying_seconds: float = 0
    gets_a_copy: Callable[[str, int], bool] = lambda *_: False  # Of the server at that address
    ask_copies: Callable[..., Any] = lambda *_: None

    def close_if_no_server_used(self) -> bool:
        """Return True if it has reached no server. It then never will, so it is safe to kill."""
        with self.lock:
            self.is_closed = not self.servers
            return self.is_closed

    def claim_real_files(self) -> bool:
        """Take the turn that a change outside its overlays needs, or have the trial run again."""
        assert self.process
        with self.lock:
            if self.lease.held or not self.is_closed:
                with suppress(LockBusy):
                    self.lease.claim("file", None)
                    self.process.reached_outside = True
                    return True
                self.is_closed = True
                self.process.events.put(("lock busy", None))
            return False


class Resource(Protocol):
    """State that outlives a trial. Version 0 is the user's own; later versions count upward."""

    @property
    def needs_turns(self) -> bool:
        """Whether all trials must run one at a time."""

    def probe_spec(self) -> dict[str, Any]:
        """Return the settings that a new probe needs in order to protect the resource."""

    def lend(self, access: Access, version: int) -> AbstractContextManager[None]:
        """Give a process that version, and discard those that it no longer `keeps`.

        Enter this before the process starts, and leave it once that has ended or paused. The
        changes of a process that has ended are undone, as far as the resource can undo them.
        """

    def poll(self, access: Access, *, is_last: bool) -> None:
        """Observe a running process. The last call comes just before it is ended."""

    def snapshot(self, access: Access, since: int) -> int:
        """Keep the changes of a process that has paused, and return the version for its forks."""

    def keeps(self, version: int, start: int) -> bool:
        """Check whether that version can still be lent after a process has had `start`."""

    def forget(self, version: int) -> None:
        """Free a version whose paused process has ended."""

    def release(self) -> None:
        """Go back to version 0 once all processes are dead. It may be lent again afterwards."""


class Resources:
    """Several resources as one. They are lent in order and given back in reverse."""

    def __init__(self, *members: Resource) -> None:
        self.members = members
        self.initial: Snapshot = (0,) * len(members)

    @property
    def need_turns(self) -> bool:
        return any(each.needs_turns for each in self.members)

    def probe_spec(self) -> dict[str, Any]:
        return {key: value for each in self.members for key, value in each.probe_spec().items()}

    @contextmanager
    def lend(self, access: Access, start: Snapshot) -> Iterator[None]:
        with ExitStack() as stack:
            for each, version in zip(self.members, start, strict=True):
                stack.enter_context(each.lend(access, version))
            yield

    def poll(self, access: Access, *, is_last: bool = False) -> None:
        for each in self.members:
            each.poll(access, is_last=is_last)

    def snapshot(self, access: Access, since: Snapshot) -> Snapshot:
        return tuple(r.snapshot(access, at) for r, at in zip(self.members, since, strict=True))

    def keeps(self, snapshot: Snapshot, start: Snapshot) -> bool:
        return all(r.keeps(*at) for r, *at in zip(self.members, snapshot, start, strict=True))

    def forget(self, snapshot: Snapshot) -> None:
        for each, version in zip(self.members, snapshot, strict=True):
            each.forget(version)

    def release(self) -> None:
        with ExitStack() as stack:  # One that fails must not keep the others from their release.
            for each in self.members:
                stack.callback(each.release)
