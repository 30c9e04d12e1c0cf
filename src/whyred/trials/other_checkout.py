"""Run pytest in a throwaway checkout. It has other code and files, so it is an altered trial."""

import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from whyred.core.processes import uninterrupted
from whyred.trials.budget import Budget
from whyred.trials.model.suite import Setup
from whyred.trials.processes.probe import GracePeriods, Launched, default_spec
from whyred.trials.resources.lock import SharedLock
from whyred.trials.resources.protocol import Access
from whyred.trials.resources.servers.guard import ServerGuard
from whyred.trials.runners.pytest.outcomes import OutcomeReader


def run_pytest(
    setup: Setup, arguments: Sequence[str], folder: Path, variables: dict[str, str], deadline: float
) -> int | None:
    """Return pytest's exit status. Raises ConnectionRefused or OutOfBudget."""
    budget = Budget(deadline - time.monotonic())
    guard = ServerGuard(setup, budget)
    with (
        tempfile.TemporaryDirectory(prefix="whyred-") as scratch,
        SharedLock().lease(()) as lease,
        guard.lend(access := Access(lease, threading.Event(), is_altered=True), 0),
    ):
        spec = default_spec() | guard.probe_spec()
        access.process = process = Launched(setup.python, variables, spec, Path(scratch), folder)
        reader = OutcomeReader(access, budget.check)
        try:
            process.send("run", {"mode": "bare", "arguments": list(arguments)})
            status: int | None = next(value for kind, value in reader if kind == "exit")
            return status
        finally:
            with uninterrupted():
                reader.grace = GracePeriods(0, 0)  # Without our plugin, only an interrupt stops it.
                reader.wind_down()
                process.end()
                guard.release()
