"""The user's files, protected by an overlay where possible and by the journal elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from whyred.core.processes import POSIX
from whyred.core.settings import usable_memory
from whyred.trials.model.suite import Setup
from whyred.trials.resources.files.overlay import overlay_spec
from whyred.trials.resources.protocol import Access
from whyred.trials.workspace import Workspace

OVERLAY_SHARE = 8  # By default, one trial's files may take this part of the memory.
POLL_EVERY = 0.05  # Seconds


class Files:
    """A `Resource` whose versions are heights of the journal. An overlay forks with its process."""

    def __init__(self, setup: Setup, workspace: Workspace) -> None:
        self.workspace, self.journal = workspace, workspace.journal
        self.limit = setup.overlay_limit or usable_memory() // OVERLAY_SHARE
        self.overlay = overlay_spec(workspace, setup, self.limit) if setup.mount else None
        self.traced = True  # Whether the journal can see what C code and child processes change
        self.last_heartbeat = self.last_look = 0.0

    @property
    def needs_turns(self) -> bool:
        return not self.overlay

    def probe_spec(self) -> dict[str, Any]:
        log = str(self.journal.log)
        return {"overlay": self.overlay, "journal": log, "lock": self.workspace.lock}

    @contextmanager
    def lend(self, access: Access, version: int) -> Iterator[None]:
        if access.lease.held:  # Only the holder of the lock can change a real file.
            self.workspace.rewind(version, traced=self.traced)
        try:
            yield
        finally:
            if access.lease.held and access.has_ended:
                self.workspace.rewind(version, traced=self.traced)

    def poll(self, access: Access, *, is_last: bool) -> None:
        now, process = time.monotonic(), access.process
        if now - self.last_heartbeat > POLL_EVERY:
            self.last_heartbeat = now
            self.journal.heartbeat()
        if not (process and access.lease.held):
            return
        if is_last:
            self.journal.look_at_logs(process.pid)
        elif now - self.last_look > POLL_EVERY:
            sees_all = self.traced or not process.reached_outside  # Else a child may write unseen.
            sees_all &= POSIX  # Windows does not list every open file.
            self.journal.look(process.pid, sees_all=sees_all)
            self.last_look = time.monotonic()

    def snapshot(self, access: Access, since: int) -> int:
        if self.overlay and not access.lease.held:
            return since
        if self.journal.is_harmless(since):
            self.workspace.rewind(since)
        else:
            self.journal.hold()
        return self.journal.mark()

    def keeps(self, version: int, start: int) -> bool:
        return version <= start

    def forget(self, version: int) -> None:
        """Do nothing, as the next rewind frees it."""

    def release(self) -> None:
        self.workspace.rewind(0, traced=self.traced)
