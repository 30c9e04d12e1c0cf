"""Find the files that a run could not collect, and say which of ours they are."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from whyred.core.ids import file_of
from whyred.reports.model import LoggedFailure, LoggedRun
from whyred.reports.results import Attempt, Report, Session
from whyred.reports.tracebacks import parse_failure

CONFTEST_ERROR = "ImportError while loading conftest"
_CONFTEST = re.compile(rf"{CONFTEST_ERROR} '(.+)'\.$")
_SUMMARY = re.compile(r"ERROR ([^\s:]+|[^:]+?\.py)(?: - (.*))?")
_EXPLANATION = re.compile(r"\s*E( |$)")
LONGEST_TRACEBACK = 2000  # Lines


def read_conftest_errors(lines: Iterable[str]) -> list[Session]:
    """pytest prints these instead of a session, since it stops before it is configured."""
    sessions, lines = [], iter(lines)
    for line in lines:
        if found := _CONFTEST.search(line):
            error = Attempt(found[1], "failed", failure=parse_failure(list(_traceback(lines))))
            sessions.append(Session(uncollected=(error,), stopped_early=True))
    return sessions


def read_summary_errors(lines: Iterable[str]) -> tuple[Attempt, ...]:
    """With --tb=no, only the short summary names the files."""
    found = filter(None, map(_SUMMARY.fullmatch, lines))
    return tuple(Attempt(m[1], "failed", failure=parse_failure(summary=m[2] or "")) for m in found)


def uncollected_files(report: Report, root: Path, known: Sequence[str]) -> list[LoggedRun]:
    """Return a run for each file that failed to be collected, and that exists here.

    `known` are the files that pytest collects here, from its rootdir `root`.
    """
    runs: dict[str, LoggedRun] = {}
    for session, error in ((s, error) for s in report.sessions for error in s.uncollected):
        failure = replace(error.failure or LoggedFailure(), phase="collect")
        spellings = _spellings(error.test, failure, is_dotted=report.is_dotted)
        if path := next(filter(None, (_local(each, root, known) for each in spellings)), None):
            run = LoggedRun(path, (), exact=True, failure=failure, toolchain=session.toolchain)
            runs.setdefault(path, run)
    return list(runs.values())


def _traceback(lines: Iterator[str]) -> Iterator[str]:
    has_explained = False
    for line in islice(lines, LONGEST_TRACEBACK):
        if has_explained and not _EXPLANATION.match(line):
            return
        has_explained = bool(_EXPLANATION.match(line))
        yield line


def _spellings(name: str, failure: LoggedFailure, *, is_dotted: bool) -> Iterator[str]:
    path = file_of(name).replace("\\", "/")
    if is_dotted and path:
        path = path.replace(".", "/")
        yield f"{path}.py"
    yield path
    # An error in a conftest is named after its folder or, by pytest 7, after the whole session.
    yield from (file for file, _ in failure.frames if file.endswith("conftest.py"))
    yield f"{path}/conftest.py"


def _local(printed: str, root: Path, known: Sequence[str]) -> str | None:
    """The run may have started in another folder, or printed an absolute path."""
    parts = [part for part in printed.replace("\\", "/").split("/") if part.strip(".")]
    for ending in ("/".join(parts[start:]) for start in range(len(parts))):
        if ending in known or (":" not in ending and os.path.isfile(root / ending)):
            return ending
    wanted = "/" + "/".join(parts).replace(".", "/")  # JUnit XML loses the dots in a folder's name.
    fitting = {file for file in known if f"/{file}".replace(".", "/").endswith(wanted)}
    return fitting.pop() if len(fitting) == 1 else None
