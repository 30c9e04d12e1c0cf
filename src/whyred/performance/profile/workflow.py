"""Carry out `whyred profile`."""

from typing import Literal

from msgspec.structs import replace

from whyred.core.errors import OutOfBudget, UsageError
from whyred.performance.profile.single import TestProfiler
from whyred.performance.profile.suite import SuiteProfiler
from whyred.trials.executor import Progress, TrialExecutor
from whyred.trials.finding import find_test
from whyred.trials.model.costs import Profile
from whyred.trials.model.suite import Setup
from whyred.trials.resources.servers.drift import ServerChanged


def profile(setup: Setup, test: str | None, progress: Progress) -> Profile:
    """Profile one test, or the suite. Ctrl-C or a spent budget gives a partial result."""
    work: TestProfiler | SuiteProfiler | None = None
    stopped: Literal["budget", "interrupt"] | None = None
    with TrialExecutor(replace(setup, fork=setup.fork and not test), progress) as executor:
        try:
            executor.collect()
            work = (
                TestProfiler(executor, find_test(test, executor))
                if test
                else SuiteProfiler(executor)
            )
            work.run()
        except ServerChanged as change:
            executor.notes.append(str(change))
        except (OutOfBudget, KeyboardInterrupt) as stop:
            stopped = "budget" if isinstance(stop, OutOfBudget) else "interrupt"
    if isinstance(work, TestProfiler) and not (work.result or stopped):
        raise UsageError(f"{work.test} did not run: {work.reason}", "try it with pytest first")
    return Profile(
        work.result if work else None,
        tuple(executor.notes),
        stopped,
        executor.budget.spent,
    )
