"""End processes and all that they started, even if we are killed.

Run as a script, this waits for its standard input to close, then ends the processes of one group.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from psutil import Process  # It is slow to import, and most trials do not need it.

POSIX = os.name == "posix"


def end_processes(
    roots: "Iterable[int | Process]", *, wait: float = 0, gently: bool = False
) -> None:
    """Kill those processes and their descendants, and give them `wait` seconds to die.

    `gently` sends SIGTERM in place of SIGKILL, so that they can clean up.
    """
    import psutil

    found: list[Process] = []
    for root in roots:
        with suppress(psutil.Error):
            found.append(psutil.Process(root) if isinstance(root, int) else root)
            found += found[-1].children(recursive=True)
    for process in found:
        with suppress(psutil.Error):
            process.terminate() if gently else process.kill()
    deadline = time.monotonic() + wait
    for process in found:
        with suppress(psutil.Error):  # `wait_procs` would take exit codes from their owners.
            while time.monotonic() < deadline and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.002)


def end_children(*, gently: bool = False) -> None:
    """End every descendant of this process."""
    import psutil

    end_processes(psutil.Process().children(), gently=gently)


class Session(subprocess.Popen[bytes]):
    """A process that can be ended with those that it starts.

    On POSIX it leads a new session, so only we decide which signals it gets. On Windows it is in
    a job object, and gets the console's Ctrl-C unless it is in a new process group.
    """

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        if sys.platform == "win32":
            from whyred.core import windows

            flags = options.pop("creationflags", 0) | windows.CREATE_SUSPENDED
            super().__init__(command, creationflags=flags, **options)
            try:
                self.job = windows.Job(self.pid)
            except BaseException:
                self.kill()
                raise
        else:
            super().__init__(command, start_new_session=True, **options)

    def end(self) -> None:
        """Kill it with its process group or job, and reap it."""
        if sys.platform == "win32":
            self.job.end()
        else:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()


def new_mark() -> str:
    """Return the name of a variable by which `end_marked` finds even a daemon."""
    return f"WHYRED_GROUP_{os.urandom(16).hex().upper()}"


class ProcessGroup:
    """Ends its processes on exit. A mark in their environment identifies even a daemon."""

    def __enter__(self) -> Self:
        self.mark = new_mark()
        self.started: list[Session] = []
        self.may_have_strays = False
        quiet, command = subprocess.DEVNULL, [sys.executable, "-P", __file__, self.mark]
        self.watcher = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=POSIX
        )
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():
            self.end()
            self.watcher.kill()
            self.watcher.communicate()

    def start(
        self, command: Sequence[str | Path], variables: Mapping[str, str], **options: Any
    ) -> Session:
        self.started.append(Session(command, env={**variables, self.mark: "1"}, **options))
        return self.started[-1]

    def forget(self, process: Session) -> None:
        """Call it for one that ended long before the group, as its id may be used again."""
        self.started.remove(process)
        self.may_have_strays = True

    def end(self) -> None:
        for process in self.started:
            process.end()
        if POSIX and (self.started or self.may_have_strays):
            end_marked(self.mark)
        self.started.clear()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore SIGINT and SIGTERM, so that a second Ctrl-C cannot cut a cleanup short."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(number, signal.SIG_IGN) for number in signals]
    try:
        yield
    finally:
        for number, handler in zip(signals, handlers, strict=True):
            signal.signal(number, handler)


def end_marked(mark: str) -> None:
    import psutil

    for _ in range(100):  # One may start another as we go.
        found = [p for p in psutil.process_iter(["environ"]) if mark in (p.info["environ"] or ())]
        if not found:
            return
        end_processes(found)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    end_marked(sys.argv[1])
