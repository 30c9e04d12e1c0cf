"""Processes that are started outside a lab, and all that they start, ended even if we are killed.

As a script, it is the watcher: once its standard input closes, it ends those with the given mark.
"""

import os
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

POSIX = os.name == "posix"


class ProcessGroup:
    """A context manager. A mark in the environment gives away even a daemon."""

    def __enter__(self) -> Self:
        self.mark = f"WHYRED_BROOD_{uuid.uuid4().hex}"
        self.started: list[subprocess.Popen[bytes]] = []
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
    ) -> "subprocess.Popen[bytes]":
        """In a session of its own, so that only we decide which signals it gets."""
        marked = {**variables, self.mark: "1"}
        self.started.append(
            subprocess.Popen(command, env=marked, start_new_session=POSIX, **options)
        )
        return self.started[-1]

    def end(self) -> None:
        for process in self.started:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL) if POSIX else process.kill()
            process.wait()
        if self.started:
            _end_marked(self.mark)
        self.started.clear()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not cut short the clearing up after the first."""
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


def _end_marked(mark: str) -> None:
    import psutil

    for _ in range(100):  # One may start another as we go.
        found = [p for p in psutil.process_iter(["environ"]) if mark in (p.info["environ"] or ())]
        if not found:
            return
        for process in found:
            with suppress(psutil.Error):
                process.kill()


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _end_marked(sys.argv[1])
