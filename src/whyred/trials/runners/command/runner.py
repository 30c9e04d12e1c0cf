"""Run the user's command in a new shell for each trial, with the protection of any trial."""

import os
import re
import shlex
import threading
import time
from collections.abc import Callable
from functools import cached_property, partial

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.core.secrets import masking
from whyred.exits import codes
from whyred.reports.model import Toolchain
from whyred.reports.telling_line import telling_line
from whyred.trials.budget import Budget
from whyred.trials.model.code import Code
from whyred.trials.model.conditions import size_in_words
from whyred.trials.model.records import Footprint
from whyred.trials.model.suite import Configuration, Mentions, Setup, Suite
from whyred.trials.model.trial import OVERDUE, Failure, Outcome, Trial
from whyred.trials.processes.events import EventReader, OverlayFull, unless_refused
from whyred.trials.processes.factory import Job
from whyred.trials.resources.lock import Lease
from whyred.trials.runners.command import tools
from whyred.trials.runners.isolated import IsolatedRunner
from whyred.trials.runners.protocol import Capability
from whyred.trials.workspace import Workspace

# These statuses say nothing of the tests. 125 is what `git bisect run` takes for "skip".
UNDECIDED = {125: "asked to be skipped", 126: "could not be executed", 127: "was not found"}
FOOTPRINT = Footprint(started=frozenset({"thread"}))  # We cannot see, so assume that it can vary.
SHORTEST_LIMIT, FIRST_LIMIT = 5.0, 30.0  # Seconds
OUTPUT_TAIL = 4 << 20
NO_ROOM = re.compile("no space left on device", re.IGNORECASE)


class CommandRunner(IsolatedRunner):
    """See `Runner`. The suite is one test, whose id is the command."""

    capabilities: frozenset[Capability] = frozenset()

    def __init__(self, setup: Setup, workspace: Workspace, budget: Budget) -> None:
        super().__init__(setup, workspace, budget)
        assert setup.command
        self.command = setup.command
        self.configuration = Configuration(str(setup.project), "", (), (), (), Toolchain())
        self.lock.is_for_all = True  # It may use a fixed port, and we would not see that.
        self.limits.floor, self.has_passed = SHORTEST_LIMIT, False
        masking.learn_arguments([word.strip("'\"") for word in self.command.split()])

    def collect(self, on_configured: Callable[[], None] = lambda: None) -> Suite:
        on_configured()
        return Suite((self.command,), (self.command,), (), (), (), Mentions({}, {}), (), ())

    def use_suite(self, suite: Suite) -> None:
        """Do nothing, as the one id never changes."""

    def warm_up(self, *, plain: bool) -> None:
        """Do nothing, as the probe starts quickly without pytest."""

    def plain_arguments(self, tests: Order, files: Order) -> tuple[str, ...]:
        return ()

    def shell_command(self, trial: Trial) -> str | None:
        if trial.plain is None:
            return None
        settings = (
            f"unset {name}; " if value is None else f"export {name}={shlex.quote(value)}; "
            for name, value in trial.conditions.variables
        )
        return f"({prefix}{self.command})" if (prefix := "".join(settings)) else self.command

    @cached_property
    def _prepared(self) -> tuple[str, dict[str, str]]:
        return tools.prepare(self.command, self.setup.project, self.workspace.run / "caches")

    def _run(self, trial: Trial, lease: Lease, stop: threading.Event, copy: Job | None) -> Outcome:
        command, variables = self._prepared
        job: Job = {"command": command, "variables": variables, "copy": copy}
        job |= {"arguments": [], "root": self.configuration.root}
        access = self._access(trial, lease, stop)
        start = partial(self.factory.fresh, None, job, trial.conditions.variables)
        with self.running(EventReader, start, access, self.resources.initial) as reader:
            outcome = unless_refused(partial(self._follow, reader, trial))
            outcome = outcome and self._with_servers(outcome, access)
        if outcome is None:
            self.stop_mounting()
            return self._run(trial, lease, stop, copy)
        footprint = FOOTPRINT if trial.footprint else None
        return replace(outcome, footprint=footprint)

    def _follow(self, reader: EventReader, trial: Trial) -> Outcome | None:
        """Return None if the system refuses the overlay."""
        began, limits = time.monotonic(), self.limits
        reader.deadline = began + max(limits.unmeasured, FIRST_LIMIT)  # For a build
        for kind, value in reader:
            seconds = time.monotonic() - began
            if kind == "ready":
                self.files.traced = value
            elif kind == "no-mount":
                return None
            elif kind == "test":
                began, reader.test = time.monotonic(), self.command
                reader.deadline = began + self._limit(trial)
                if limits.memory:
                    reader.memory_limit = limits.memory
                    reader.measure_memory()
            elif kind in ("ended", "exit") and reader.test:  # Our probe exits on `kill 0`.
                reader.finished = True
                if value not in UNDECIDED:
                    limits.measured(self.command, seconds)
                    self.has_passed |= value == 0
                return self._outcome(value, reader.process.printed(OUTPUT_TAIL))
            elif kind == "overdue" and reader.test:
                limits.hung.add(self.command)
                return Outcome("failed", Failure("hang", message=f"{OVERDUE} {seconds:.0f} s"))
            elif kind == "over the limit":
                message = f"it went past --memory-limit, {size_in_words(limits.memory or 0)}"
                return Outcome("failed", Failure("out-of-memory", message=message))
            elif kind == "not-run":
                return Outcome("not-run", reason=value)
            elif kind in ("exit", "overdue"):
                why = telling_line(reader.process.printed()) or "the build did not end"
                return Outcome("not-run", reason=f"the command did not start: {why}")
        raise AssertionError("unreachable")

    def _limit(self, trial: Trial) -> float:
        """Until one has passed, we do not know how long a run of sound code takes."""
        may_be_sound = trial.code not in (None, Code()) and not self.has_passed
        return max(self.limits.for_victim(trial), FIRST_LIMIT if may_be_sound else 0)

    def _outcome(self, status: int | None, printed: str) -> Outcome:
        if status == 0:
            return Outcome("passed")
        if self.files.overlay and NO_ROOM.search(printed):
            raise OverlayFull
        message = telling_line(printed)
        if status in UNDECIDED and os.name == "posix":
            reason = f"the command {UNDECIDED[status]} (status {status})"
            return Outcome("not-run", reason=f"{reason}: {message}" if message else reason)
        is_crash = status is None or codes.signal_of(status)
        failure = Failure("crash" if is_crash else "failure", message=message, exit_code=status)
        return Outcome("failed", failure)
