"""What a runner needs from the things that trials share outside their own processes."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from whyred.trials.processes.probe import Process
from whyred.trials.resources.lock import Lease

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

    def close_if_no_server_used(self) -> bool:
        """Return True if it has reached no server. It then never will, so it is safe to kill."""
        with self.lock:
            self.is_closed = not self.servers
            return self.is_closed


class Resource(Protocol):
    """State that outlives a trial. Version 0 is the user's own; later versions count upward."""

    @property
    def needs_turns(self) -> bool:
        """Whether all trials must run one at a time."""

    def probe_spec(self) -> dict[str, Any]:
        """Return the settings that a new probe needs in order to protect the resource."""

    def lend(self, access: Access, version: int) -> AbstractContextManager[None]:
        """Give a process that version, and discard any later ones.

        Enter this before the process starts, and leave it once that has ended or paused. The
        changes of a process that has ended are undone, as far as the resource can undo them.
        """

    def poll(self, access: Access, *, is_last: bool) -> None:
        """Observe a running process. The last call comes just before it is ended."""

    def snapshot(self, since: int) -> int:
        """Keep the changes of a process that has paused, and return the version for its forks."""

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

    def snapshot(self, since: Snapshot) -> Snapshot:
        return tuple(each.snapshot(at) for each, at in zip(self.members, since, strict=True))

    def release(self) -> None:
        with ExitStack() as stack:  # One that fails must not keep the others from their release.
            for each in self.members:
                stack.callback(each.release)
