"""Locks that keep trials, and whole runs, from using the same thing at once."""

import os
import sys
import tempfile
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path


def lock_file(descriptor: int, *, blocking: bool = False) -> bool:
    """Lock an open file, or return False if another holds it. Only POSIX can block.

    The lock lasts until every copy of the descriptor is closed. Keepers inherit the workspace's, so
    after `kill -9` the next run waits until the last trial is dead.
    """
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        if blocking:
            raise
        return False
    return True


class LockBusy(Exception):
    """A trial needs the lock and does not hold it, so it must run again later."""


class MachineLock:
    """A lock that also holds among the Dask workers on one machine, which share its ports."""

    def __init__(self, name: str) -> None:
        self.path, self.lock = Path(tempfile.gettempdir(), f"{name}.turn"), threading.Lock()
        self.file = -1

    def acquire(self, blocking: bool = True) -> bool:
        if not self.lock.acquire(blocking):
            return False
        self.file = os.open(self.path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        if not (is_ours := lock_file(self.file, blocking=blocking)):
            self.release()
        return is_ours

    def release(self) -> None:
        os.close(self.file)
        self.lock.release()

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()


class SharedLock:
    """One trial at a time may use a socket, a child process or an unprotected file."""

    def __init__(self) -> None:
        self.mutex: threading.Lock | MachineLock = threading.Lock()
        self.is_for_all = False  # Whether all trials must take turns
        self.sharing: set[str] = set()  # Tests that are known to need a turn
        self.uncopied: set[str] = set()  # Those of them that need the real servers, not copies

    def needs_originals(self, tests: Iterable[str]) -> bool:
        """Collection counts as the test "", which is in every order."""
        return not self.uncopied.isdisjoint(("", *tests))

    def lease(self, tests: Collection[str]) -> "Lease":
        lease = Lease(self, needs_originals=self.needs_originals(tests))
        if self.is_for_all or lease.needs_originals or not self.sharing.isdisjoint(tests):
            self.mutex.acquire()
            lease.held = True
        return lease


class Lease:
    """One trial's hold on the shared lock, taken at its start or when it first needs it."""

    def __init__(self, lock: SharedLock, *, needs_originals: bool = False) -> None:
        self.lock, self.held, self.needs_originals = lock, False, needs_originals
        self.claiming = threading.Lock()  # Connections are claimed from another thread.

    def claim(self, what: str, test: str | None) -> None:
        """Take the lock or raise LockBusy. `test` is None during collection."""
        if what == "process" and test is None:
            return
        if self.lock.is_for_all and not self.held:  # Another may have left the real files changed.
            raise LockBusy
        if what == "file" or test is None:
            self.lock.is_for_all = True
        else:
            self.lock.sharing.add(test)
        # Waiting here would distort the test's timing, and could trip its own timeout.
        with self.claiming:
            self.held = self.held or self.lock.mutex.acquire(blocking=False)
        if not self.held:
            raise LockBusy

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *_: object) -> None:
        if self.held:
            self.lock.mutex.release()
