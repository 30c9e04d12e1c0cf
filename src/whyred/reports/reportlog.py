"""Read pytest-reportlog's JSON lines, which hold a record for each phase of each attempt."""

import json
import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE
from whyred.reports.model import LoggedFailure, Toolchain
from whyred.reports.results import Attempt, Outcome, Session
from whyred.reports.text import clean_lines
from whyred.reports.tracebacks import parse_failure

_LINE = re.compile(r"\S[^\r\n]*")
_WORKER = re.compile(r"gw\d+")


class _Location(Struct):
    path: str = ""
    lineno: int = 0
    message: str = ""


class _Entry(Struct):
    lines: list[str] = []
    reprfileloc: _Location | None = None


class _TypedEntry(Struct):
    data: _Entry


class _Traceback(Struct):
    reprentries: list[_TypedEntry] = []


class _Longrepr(Struct):
    reprcrash: _Location | None = None
    reprtraceback: _Traceback | None = None  # That of the last exception in a chain


class _Record(Struct):
    kind: str = field(name="$report_type")
    pytest_version: str | None = None
    nodeid: str | None = None
    when: str | None = None
    outcome: str | None = None
    longrepr: _Longrepr | str | list[object] | None = None  # A skip's is a list.
    duration: float | None = None
    exitstatus: int | None = None
    worker_id: str | None = None
    node: str | None = None  # All that names the worker in the record of its crash.


def has_records(text: str) -> bool:
    return '"$report_type"' in text


def is_reportlog(text: str) -> bool:
    return bool(re.match(r"\s*\{", text)) and has_records(text)


def read_reportlog(text: str, name: str) -> list[Session]:
    groups: list[list[_Record]] = []
    for record in _records(text, name):
        if record.kind == "SessionStart" or not groups:
            groups.append([])
        groups[-1].append(record)
    return [_session(records, name) for records in groups]


def _records(text: str, name: str) -> Iterator[_Record]:
    decoder = msgspec.json.Decoder(_Record)
    for line in _LINE.finditer(text):
        try:
            try:
                yield decoder.decode(line[0])
            except msgspec.DecodeError:  # Python writes NaN and lone surrogates; JSON has neither.
                yield msgspec.convert(json.loads(line[0]), _Record)
        except UNREADABLE:
            if text[line.end() :].strip():  # A killed run may leave half of its last line.
                number = text.count("\n", 0, line.start()) + 1
                raise UsageError(
                    f"line {number} of {name} is not a reportlog record",
                    "pass the file as pytest --report-log=FILE wrote it, one record to a line",
                ) from None


def _session(records: list[_Record], name: str) -> Session:
    attempts: list[Attempt] = []
    running: dict[str | None, int] = {}  # Each worker's attempt that has not been torn down.
    uncalled: dict[str | None, int] = {}  # Each worker's last attempt, if only its setup passed.
    for record in records:
        if record.kind not in ("TestReport", "SubTestReport") or not record.nodeid:
            continue
        worker = record.worker_id or next(iter(_WORKER.findall(record.node or "")), None)
        at = running.get(worker)
        last = None if record.when == "teardown" else uncalled.pop(worker, None)
        if at is None and last is not None and attempts[last].test == record.nodeid:
            # flaky writes no record of a call that failed, and starts the test again.
            failure = LoggedFailure(phase="call")
            attempts[last] = replace(attempts[last], outcome="rerun", failure=failure)
        if at is None or _begins_attempt(record, attempts[at]):
            at = running[worker] = len(attempts)
            attempts.append(Attempt(record.nodeid, "passed", worker))
        attempts[at] = _advance(attempts[at], record)
        if (record.when, record.outcome) == ("setup", "passed"):
            uncalled[worker] = at
        if record.when not in ("setup", "call"):
            del running[worker]

    parallel = any(attempt.worker for attempt in attempts)
    finished = any(record.kind == "SessionFinish" for record in records)
    # If several tests were running, none of them can be blamed for the end of the run.
    if not finished and len(running) == 1:
        (at,) = running.values()
        if not attempts[at].failed:
            attempts[at] = replace(attempts[at], outcome="failed", failure=LoggedFailure("crash"))
    collected = (r for r in records if r.kind == "CollectReport" and r.outcome == "failed")
    return Session(
        tuple(attempts),
        parallel=parallel,
        toolchain=Toolchain(pytest=records[0].pytest_version),
        notes=() if finished else (f"{name} ends before its session does.",),
        uncollected=tuple(Attempt(r.nodeid or "", "failed", None, _failure(r)) for r in collected),
        is_finished=finished,
        stopped_early=any(record.exitstatus not in (None, 0, 1, 5) for record in records),
    )


def _begins_attempt(record: _Record, running: Attempt) -> bool:
    """Return whether the record starts an attempt. pytest-retry writes no setup for a retry."""
    is_retry = running.outcome == "rerun" and (record.kind, record.when) == ("TestReport", "call")
    return record.when == "setup" or running.test != record.nodeid or is_retry


def _advance(attempt: Attempt, record: _Record) -> Attempt:
    if record.kind == "TestReport" and 0 < (record.duration or 0) < 1e8:
        attempt = replace(attempt, seconds=attempt.seconds + (record.duration or 0))
    if record.outcome not in (None, "passed", "skipped"):
        # Each plugin that retries has its own word for the outcome.
        is_final = record.outcome == "failed" and attempt.outcome != "rerun"
        outcome: Outcome = "failed" if is_final else "rerun"
        return replace(attempt.with_failure(_failure(record)), outcome=outcome)
    if record.outcome == "skipped" and record.kind == "TestReport" and not attempt.failed:
        return replace(attempt, outcome="skipped")
    return attempt


def _failure(record: _Record) -> LoggedFailure:
    longrepr = record.longrepr
    if not isinstance(longrepr, _Longrepr):
        printed = longrepr if isinstance(longrepr, str) else ""
        return parse_failure(list(clean_lines(printed)), phase=record.when)
    lines = []
    for entry in longrepr.reprtraceback.reprentries if longrepr.reprtraceback else ():
        at = entry.data.reprfileloc
        if at and at.message.startswith("in "):  # The short style puts the location first.
            lines += [f"{at.path}:{at.lineno}: {at.message}", *entry.data.lines]
        else:
            lines += [*entry.data.lines, *([f"{at.path}:{at.lineno}:"] if at else [])]
    summary = longrepr.reprcrash.message if longrepr.reprcrash else ""
    return parse_failure(list(clean_lines("\n".join(lines))), summary, record.when)
