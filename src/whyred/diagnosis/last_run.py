"""Find the last run on this machine, for when the user names no test and no file."""

import os
import shlex
from pathlib import Path

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.settings import own_folder
from whyred.diagnosis import tox
from whyred.diagnosis.preparation import with_runner
from whyred.reports import Report, read_report
from whyred.reports.logged_run import failing_tests
from whyred.reports.pytest_cache import latest_cache
from whyred.reports.recordings import LAST_RUN
from whyred.trials.model.suite import Setup

NAME_IT = "name the test, or pass --from with the log of the failing run"
HINT = f"run pytest first, {NAME_IT}"


def last_run(setup: Setup) -> Report:
    """Return the record of `whyred run` or pytest's cache, whichever is newer."""
    record = own_folder(setup.project, make=False) / LAST_RUN
    of_tox = tox.environment_of(setup.python)
    cache = latest_cache(Path.cwd(), setup.project, of_tox)
    if record.exists() and (not cache or record.stat().st_mtime >= cache.written_at):
        report, runner = replace(read_report(record), name="the last run"), "`whyred run`"
    elif cache and cache.environment and not of_tox:
        hint = f"add --python {shlex.quote(os.path.relpath(cache.environment))}"
        raise UsageError("tox made the last run, with a Python of its own", hint)
    elif cache:
        report, runner = cache.report(), "run that pytest finished here"
    else:
        is_pytest = with_runner(setup).runner == "pytest"  # The other runners keep no record.
        raise UsageError("which test?", HINT if is_pytest else NAME_IT)
    if not failing_tests(report):
        raise UsageError(f"the last {runner} has no test that ran and failed", HINT)
    return report
