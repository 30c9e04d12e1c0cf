"""Run pytest in a throwaway checkout. It has other code and files, so it is an altered trial."""

import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from whyred.core.errors import OutOfBudget
from whyred.core.processes import uninterrupted
from whyred.trials.model.suite import Setup
from whyred.trials.processes.probe import Launched, Patience, probe_spec
from whyred.trials.resources.lock import SharedLock
from whyred.trials.resources.servers.connections import Connections, Visit
from whyred.trials.resources.servers.reset import reset_servers
from whyred.trials.runners.pytest.outcomes import OutcomeReader


def run_pytest(
    setup: Setup, arguments: Sequence[str], folder: Path, variables: dict[str, str], deadline: float
) -> int | None:
    """Returns pytest's exit status. Raises ConnectionRefused or OutOfBudget."""

    def pulse() -> None:
        if time.monotonic() > deadline:
            raise OutOfBudget

    stop, connections = threading.Event(), Connections()
    visit = Visit(is_allowed=bool(setup.reset))
    reset_servers(setup, deadline, stop)
    with (
        tempfile.TemporaryDirectory(prefix="whyred-") as scratch,
        SharedLock().ticket(()) as ticket,
        connections.following(visit),
    ):
        spec = probe_spec(connections.contact)
        visit.process = process = Launched(setup.python, variables, spec, Path(scratch), folder)
        watch = OutcomeReader(visit, ticket, stop, pulse)
        try:
            process.send("run", {"mode": "bare", "arguments": list(arguments)})
            status: int | None = next(value for kind, value in watch if kind == "exit")
            return status
        finally:
            with uninterrupted():
                watch.patience = Patience(0, 0)  # Without our plugin, only an interrupt stops it.
                watch.wind_down()
                process.end()
                connections.close()
