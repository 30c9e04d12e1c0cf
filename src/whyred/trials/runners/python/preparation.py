"""Migrate a test database once, in a process from which later trials fork."""

import threading
import time
from contextlib import suppress
from functools import partial

from whyred.core.errors import ConnectionRefused
from whyred.trials.model.trial import Trial
from whyred.trials.processes.events import EventReader
from whyred.trials.processes.factory import Parent
from whyred.trials.resources.lock import Lease
from whyred.trials.resources.protocol import Access
from whyred.trials.runners.isolated import IsolatedRunner

NAME = "prepared"
MOST_MISSES = 20  # Orders whose first test has no session fixtures


class Preparation:
    """Keeps a parent that has set up the session's fixtures, once there seems to be a database."""

    def __init__(self, runner: IsolatedRunner) -> None:
        self.runner = runner
        self.migrates = False  # Whether that is known before any trial has connected
        self.tests: frozenset[str] = frozenset()  # That would set up all those fixtures anyway
        self.tries = MOST_MISSES

    def parent(
        self, trial: Trial, collected: Parent, lease: Lease, stop: threading.Event
    ) -> Parent:
        runner = self.runner
        # Costs and traits are measured with each fixture's set-up.
        if trial.record or lease.needs_originals or runner.setup.runner != "pytest":
            return collected
        is_wanted = self.migrates or runner.server_copies.copied
        # A test that would run before those fixtures might change what they do.
        first, is_missing = trial.order[0], NAME not in runner.factory.parents
        if is_wanted and self.tries and is_missing and (first in self.tests or not self.tests):
            self._prepare(trial, collected, lease, stop)
        return runner.factory.parents.get(NAME, collected) if first in self.tests else collected

    def _prepare(
        self, trial: Trial, collected: Parent, lease: Lease, stop: threading.Event
    ) -> None:
        runner, began, has_fixtures = self.runner, time.monotonic(), True
        order = [runner.addresses.get(test) or (test, 0, 0) for test in trial.order[:1]]
        job = {"mode": "prepare", "order": order, "is_other_version": False}
        # It could not pause after using a real server, so it may not.
        access, start = (
            Access(lease, stop, is_altered=True),
            partial(runner.factory.fork, collected, job),
        )
        with (
            suppress(ConnectionRefused),
            runner.running(EventReader, start, access, collected.snapshot) as reader,
        ):
            reader.test, reader.deadline = trial.order[0], began + runner.limits.unmeasured
            for kind, value in reader:
                if kind == "prepared":
                    self.tests, has_fixtures = frozenset(value), bool(value)
                reader.paused = (kind, value) == ("paused", None)
                if kind != "prepared" or not value:
                    reader.finished = True
                    break
        if reader.paused:
            runner.factory.keep(access, collected.snapshot, name=NAME)
            runner.limits.floor = max(runner.limits.floor, 5 * (time.monotonic() - began))
        else:
            self.tries = 0 if has_fixtures else self.tries - 1
