"""Read the reports in which flaky and pytest-retry list the failures that they retried."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from whyred.reports.console.progress import LogRow
from whyred.reports.console.summary import guess_id
from whyred.reports.ids import without_group
from whyred.reports.model import LoggedFailure
from whyred.reports.tracebacks import parse_failure

_ENTRY = re.compile(
    r"\s*+(?P<name>\S.*?) (?:"
    r"(?P<retried>failed \(\d+ runs remaining out of \d+\)\.$|failed on attempt \d+! Retrying!$)"
    r"|(?P<repeated>passed \d+ out of the required \d+ times\. Running)"
    r"|(?P<passed>passed \d+ out of the required|passed on attempt \d)"
    r"|(?P<failed>failed; it passed|failed and was not selected|failed after \d+ attempts"
    r"|teardown failed on attempt \d))"
)
_CLASS = re.compile(r"\s*<class '(.+)'>")
_FRAME = re.compile(r"<TracebackEntry ([^<>]+):(\d{1,9})>")
_RUNNER = re.compile(r"[/\\](?:_pytest|pluggy)[/\\]|flaky_pytest_plugin\.py")


def add_retries(lines: Sequence[str], rows: list[LogRow], unplaced: list[LogRow]) -> list[LogRow]:
    """Put each retried failure before its test's verdict. Return those whose id is not known.

    The reports give a test's name without its file or class.
    """
    announced: dict[str, deque[LogRow]] = defaultdict(deque)  # pytest-retry prints one verdict.
    finished: dict[str, dict[str, LogRow]] = defaultdict(dict)
    for row in rows + unplaced:
        if row.word == "RERUN":
            announced[_name(row.test)].append(row)
        finished[_name(row.test)].setdefault(row.test, row)
    before: dict[int, list[LogRow]] = defaultdict(list)
    nameless = []
    for name, failures, passed_later in _retried(lines):
        if announced[name]:
            row = announced[name].popleft()
            row.failure = failures.pop()
        elif found := _only_match(list(finished[name].values()), failures[0], passed_later):
            row = found
        else:
            test = guess_id(LogRow(name, failure=failures[0]))
            nameless += [LogRow(test, "RERUN", failure=each) for each in failures]
            continue
        before[id(row)] += [LogRow(row.test, "RERUN", row.worker, each) for each in failures]
    for each in (rows, unplaced):
        each[:] = [row for last in each for row in (*before.get(id(last), ()), last)]
    return nameless


def _retried(lines: Sequence[str]) -> Iterator[tuple[str, list[LoggedFailure], bool]]:
    """Yield each test's name, its retried failures, and whether it passed in the end."""
    entries = {n: found for n, found in enumerate(map(_ENTRY.match, lines)) if found}
    name, failures = "", list[LoggedFailure]()
    for start, end in pairwise([*entries, len(lines)]):
        entry = entries[start]
        # With --no-success-flaky-report, nothing is printed for the try that passes.
        if failures and (entry["name"] != name or entry["passed"] or entry["failed"]):
            yield name, failures, entry["name"] != name or not entry["failed"]
            failures = []
        name = entry["name"]
        if entry["retried"]:
            failures.append(_failure(lines[start + 1 : end]))
    if failures:
        yield name, failures, True


def _failure(lines: Sequence[str]) -> LoggedFailure:
    if raised := _CLASS.fullmatch(lines[0] if lines else ""):
        # flaky prints the exception's class, its message, and a list of frames.
        message = lines[1].strip() if len(lines) > 2 else ""
        frames = [(path, int(line)) for path, line in _FRAME.findall(lines[-1])]
        own = tuple(frame for frame in frames if not _RUNNER.search(frame[0]))
        return replace(parse_failure(summary=f"{raised[1]}: {message}"), frames=own)
    # pytest-retry shortens the traceback, mostly to frames of pytest itself.
    failure = parse_failure(lines, phase="call")
    own = tuple(frame for frame in failure.frames if not _RUNNER.search(frame[0]))
    return replace(failure, frames=own, statement="", raised_by="")


def _only_match(
    same_name: list[LogRow], failure: LoggedFailure, passed_later: bool
) -> LogRow | None:
    fitting = [row for row in same_name if (row.word in ("FAILED", "ERROR")) != passed_later]
    if len(fitting) > 1:
        files = tuple(path.replace("\\", "/") for path, _ in failure.frames)
        fitting = [row for row in fitting if any(_is_in(row.test, file) for file in files)]
    return fitting[0] if len(fitting) == 1 else None


def _is_in(test: str, file: str) -> bool:
    return file.endswith("/" + test.partition("::")[0].rpartition("../")[2])


def _name(test: str) -> str:
    function, bracket, parameters = without_group(test).partition("[")
    return function.rpartition("::")[2] + bracket + parameters
