"""Find the last run on this machine, for when the user names no test and no file."""

import os
from pathlib import Path

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.settings import own_folder
from whyred.reports import Report, read_report
from whyred.reports.logged_run import failing_tests
from whyred.reports.pytest_cache import caches_below, nearest_cache
from whyred.reports.recordings import LAST_RUN

HINT = "run pytest first, name the test, or pass --from with the log of the failing run"


def last_run(project: Path) -> Report:
    """Return the record of `whyred run` or pytest's cache, whichever is newer."""
    record, cache = own_folder(project, make=False) / LAST_RUN, nearest_cache(Path.cwd(), project)
    recorded_at = record.stat().st_mtime if record.exists() else 0
    cached_at = cache.written_at if cache else 0
    below = max(caches_below(Path.cwd()), key=lambda each: each.written_at, default=None)
    if below and below.written_at > max(recorded_at, cached_at):
        folder = os.path.relpath(below.root)
        hint = f"run whyred in {folder}, or name the test"
        raise UsageError(f"the last pytest run was of the project in {folder}", hint)
    if recorded_at and recorded_at >= cached_at:
        report, runner = replace(read_report(record), name="the last run"), "`whyred run`"
    elif cache:
        report, runner = cache.report(), "run that pytest finished here"
    else:
        raise UsageError("which test?", HINT)
    if not failing_tests(report):
        raise UsageError(f"the last {runner} has no test that ran and failed", HINT)
    return report
