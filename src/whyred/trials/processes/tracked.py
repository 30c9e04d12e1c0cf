"""Record the state of one process in a trial, and take its stacks."""

import os
import shutil
import subprocess
import sys
import time
from ast import literal_eval
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, Literal

import psutil

from whyred.exits import stacks, waits
from whyred.exits.stacks import Stack, StackFrame
from whyred.trials.processes import probe

NOTE = "whyred "  # Starts a line that probe/process_log.py wrote
PROBE, TIMEOUT = f"{probe.PROBE.parent}{os.sep}", "pytest_timeout.py"
SPY_TIMEOUT = 10.0
HELPERS = ("resource_tracker import main", "forkserver import main")  # Of multiprocessing


@dataclass(eq=False)
class TrackedProcess:
    pid: int
    file: Path  # Of its stacks and notes, if it runs Python
    handle: psutil.Process | None = None
    parent: int | None = None
    command: list[str] = field(default_factory=list)  # Empty in a fork
    name: str = ""
    traced: bool = False
    vforked: bool = False
    of_fixture: bool = False  # Started during set-up
    # It began to die between these moments.
    alive_at: float = field(default_factory=time.monotonic)
    dead_at: float = inf
    left_at: float = inf  # When its Python code was over
    exiting: bool = False
    code: int | None = None
    senders: dict[int, int] = field(default_factory=dict)  # By signal
    # Whether it was still running when the wait for it was given up
    overdue: Literal["no", "perhaps", "yes"] = "no"
    kernel: str | None = None
    stacks: list[Stack] = field(default_factory=list)  # From the last look
    error: str | None = None
    last_stacks: list[Stack] = field(default_factory=list)  # Of its crash or its exception

    @property
    def is_running(self) -> bool:
        return self.dead_at == inf

    @property
    def is_helper(self) -> bool:
        return not self.name and any(part in " ".join(self.command) for part in HELPERS)

    @property
    def is_python(self) -> bool:
        return self.wrote("dumps") or "python" in os.path.basename("".join(self.command[:1]))

    @property
    def wait(self) -> str | None:
        return waits.waits_for(without_ours(self.stacks[0]) if self.stacks else (), self.kernel)

    def read_command(self) -> list[str]:
        with suppress(psutil.Error):
            return self.handle.cmdline() if self.handle else []
        return []

    def poll(self) -> None:
        """Check whether it has died. Without a tracer, only a zombie shows its exit code."""
        now = time.monotonic()
        with suppress(psutil.Error, OSError, IndexError):
            if self.handle and self.handle.is_running():
                if self.handle.status() != psutil.STATUS_ZOMBIE:
                    self.alive_at = now
                    return
                fields = Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()
                self.code = os.waitstatus_to_exitcode(int(fields[49])) or None  # 0 may be withheld.
        self.dead_at = time.monotonic()

    def processor_seconds(self) -> float:
        with suppress(psutil.Error):
            return sum(self.handle.cpu_times()[:2]) if self.handle else 0.0
        return 0.0

    def text(self) -> str:
        with suppress(OSError):
            return self.file.read_text(errors="replace")
        return ""

    def notes(self) -> list[tuple[Any, ...]]:
        """Return what the process logged. Each note is a kind, a time and values."""
        found = []
        for line in self.text().splitlines():
            if line.startswith(NOTE):
                with suppress(SyntaxError, ValueError):  # Cut short by a kill
                    found.append(literal_eval(line.removeprefix(NOTE)))
        return found

    def wrote(self, kind: str) -> bool:
        return any(note[0] == kind for note in self.notes())

    def take_stacks(self, spy: str | None = None, *, gently: bool = False) -> None:
        """A signal would end a `pause`. With `gently`, sleeps and polls get none either."""
        self.kernel = waits.kernel_wait(self.pid)
        self.stacks = _py_spy_stacks(spy, self.pid) if spy and self.is_python else []
        undisturbed = (waits.SLEEP, waits.POLL, waits.BUSY, None) if gently else ()
        if self.stacks or self.kernel in (waits.SIGNAL, waits.STOPPED, *undisturbed):
            return
        if self.wrote("dumps") and self.handle and stacks.DUMP_SIGNAL:
            with suppress(psutil.Error, OSError):
                offset = self.file.stat().st_size
                self.handle.send_signal(stacks.DUMP_SIGNAL)
                self.stacks = stacks.await_dump(self.pid, self.file, offset)


def without_ours(stack: Stack) -> list[StackFrame]:
    """Drop the probe's frames, and pytest-timeout's handler on top of the wait that it ends."""
    return [f for f in stack.frames if not (f.path.startswith(PROBE) or f.path.endswith(TIMEOUT))]


def find_py_spy(python: Path) -> str | None:
    folders = (os.path.dirname(sys.executable), str(python.parent), *os.get_exec_path())
    return shutil.which("py-spy", path=os.pathsep.join(folders))


def _py_spy_stacks(spy: str, pid: int) -> list[Stack]:
    command = [spy, "dump", "--json", "--pid", str(pid)]
    if sys.platform != "darwin":
        command.append("--native")
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SPY_TIMEOUT
        )
        return stacks.parse_py_spy(done.stdout.decode(errors="replace"))
    return []
