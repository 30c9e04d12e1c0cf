"""Find the last run on this machine, for when the user names no test and no file."""

from pathlib import Path

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.settings import own_folder
from whyred.reports import Report, read_report
from whyred.reports.logged_run import failing_tests
from whyred.reports.pytest_cache import latest_cache
from whyred.reports.recordings import LAST_RUN

HINT = "run pytest first, name the test, or pass --from with the log of the failing run"


def last_run(project: Path) -> Report:
    """Return the record of `whyred run` or pytest's cache, whichever is newer."""
    record, cache = own_folder(project, make=False) / LAST_RUN, latest_cache(Path.cwd(), project)
    if record.exists() and (not cache or record.stat().st_mtime >= cache.written_at):
        report, runner = replace(read_report(record), name="the last run"), "`whyred run`"
    elif cache:
        report, runner = cache.report(), "run that pytest finished here"
    else:
        raise UsageError("which test?", HINT)
    if not failing_tests(report):
        raise UsageError(f"the last {runner} has no test that ran and failed", HINT)
    return report
