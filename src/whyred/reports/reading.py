"""Tell a file's format from its content, and hand it to that format's reader."""

import re
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.reports.console import Log, read_console
from whyred.reports.idlist import read_list
from whyred.reports.packages.logs import with_packages
from whyred.reports.recordings import is_recording, read_recording, sessions_of
from whyred.reports.reportlog import has_records, is_reportlog, read_reportlog
from whyred.reports.results import Report, ReportFormat, Session
from whyred.reports.text import decoded, is_xml, read_input
from whyred.reports.uncollected import CONFTEST_ERROR, read_conftest_errors
from whyred.reports.variables import with_variables

MAY_BE_UNITTEST = re.compile(r"-{70}|\) \.\.\. ").search


def read_report(path: Path) -> Report:
    """Read a console log, JUnit XML, a reportlog or a list of ids; `-` is standard input."""
    name = "standard input" if str(path) == "-" else str(path)
    found, sessions = _read(path, name)
    if not sessions:
        raise UsageError(
            f"{name} holds no test results that whyred can recognise",
            "pass the log of pytest or unittest (best with -v), JUnit XML, a --report-log file, "
            "or test ids, one to a line",
        )
    return Report(name, found, tuple(sessions))


def _read(path: Path, name: str) -> tuple[ReportFormat, list[Session]]:
    data = read_input(path, name)
    if is_xml(text := decoded(data, name)):
        from whyred.reports.junit.sessions import read_junit  # XML parsers are slow to import.

        return "junit", read_junit(data, name)
    del data  # It can take hundreds of megabytes.
    if is_recording(text):
        return "run", sessions_of(read_recording(text, name))
    if is_reportlog(text):
        return "reportlog", read_reportlog(text, name)
    log = Log(text, name)
    sessions = read_console(log)
    if CONFTEST_ERROR in text and not any(each.failures or each.uncollected for each in sessions):
        sessions += read_conftest_errors(line for _, line in log.numbered_lines())
    found: ReportFormat = "console"
    if not any(each.failures or each.uncollected for each in sessions) and MAY_BE_UNITTEST(text):
        from whyred.reports.unittest_logs import read_unittest

        others = read_unittest(line for _, line in log.numbered_lines())
        if others and (not sessions or any(each.failures or each.uncollected for each in others)):
            found, sessions = "unittest", others
    if sessions:
        sessions = with_variables(sessions, log) if "env:" in text else sessions
        return found, with_packages(sessions, log)
    if has_records(text):  # A damaged reportlog: its reader names the bad line.
        return "reportlog", read_reportlog(text, name)
    return "list", read_list(line for _, line in log.numbered_lines())
