"""From the user's request to a profile."""

import time
from typing import Literal

from msgspec.structs import replace

from whyred.core.errors import OutOfBudget, UsageError
from whyred.performance.profile.suite import Survey
from whyred.performance.profile.test import Accountant
from whyred.trials.executor import Lab, Progress
from whyred.trials.finding import find_test
from whyred.trials.model.costs import Profile
from whyred.trials.model.suite import Setup
from whyred.trials.resources.servers.drift import ServerChanged


def profile(setup: Setup, test: str | None, progress: Progress) -> Profile:
    """Ctrl-C and the budget end it with what has been measured."""
    work: Accountant | Survey | None = None
    stopped: Literal["budget", "interrupt"] | None = None
    with Lab(replace(setup, fork=setup.fork and not test), progress) as lab:
        try:
            lab.collect()
            work = Accountant(lab, find_test(test, lab)) if test else Survey(lab)
            work.run()
        except ServerChanged as change:
            lab.notes.append(str(change))
        except (OutOfBudget, KeyboardInterrupt) as stop:
            stopped = "budget" if isinstance(stop, OutOfBudget) else "interrupt"
    if isinstance(work, Accountant) and not (work.result or stopped):
        raise UsageError(f"{work.test} did not run: {work.reason}", "try it with pytest first")
    return Profile(
        work.result if work else None, tuple(lab.notes), stopped, time.monotonic() - lab.began
    )
