"""Run the user's `--reset` command, which returns their servers to the starting state."""

import os
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import CancelledError
from contextlib import suppress

from whyred.core.errors import UsageError
from whyred.core.processes import POSIX, end_processes
from whyred.trials.budget import Budget
from whyred.trials.model.suite import Setup

TICK, GRACE = (
    0.01,
    10.0,
)  # Seconds. A cancelled reset may finish, as half of one is worse than none.
SHOWN_LINES = 12


def reset_servers(setup: Setup, budget: Budget, stop: threading.Event) -> None:
    """Run the command, if there is one. Whatever it leaves running, such as a server, stays."""
    if not setup.reset:
        return
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            setup.reset,
            shell=True,
            cwd=setup.project,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=POSIX,
        )
        try:
            while process.poll() is None:
                if stop.wait(TICK):
                    raise CancelledError
                budget.check()
        finally:
            try:
                process.wait(GRACE)
            except subprocess.TimeoutExpired:
                if POSIX:
                    with suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
                else:  # A job object would also end the servers of a command that succeeds.
                    end_processes([process.pid])
                process.wait()
        if process.returncode:
            output.seek(0)
            printed = output.read().decode(errors="replace").strip().splitlines()[-SHOWN_LINES:]
            message = f"the --reset command ended with status {process.returncode}"
            raise UsageError("\n".join([message, *printed]), f"make it work in {setup.project}")
