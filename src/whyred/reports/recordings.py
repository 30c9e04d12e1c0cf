"""Read the file that `whyred run` writes, as sessions to diagnose or entries for the history."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE, check_format
from whyred.core.secrets.masking import mask_echoes, mask_named, masked
from whyred.core.setting_tables import EndingKind
from whyred.reports.contents import (
    Contents,
    Counts,
    Ending,
    Entry,
    Signature,
    Status,
    Summary,
    packed,
)
from whyred.reports.legs import leg_of
from whyred.reports.results import Attempt, Session
from whyred.reports.run_record import Execution, Problem, RecordedTest, Recording, Worker
from whyred.reports.signatures import storable, storable_json, storable_line

LAST_RUN = "last-run.json"
_MARKER = re.compile(r'"whyred":\s*"run"')
_UNSTORABLE = re.compile(r"\\u(?:d[89a-f]|0000)", re.I)
_STATUSES = {"passed": Status.PASSED, "failed": Status.FAILED, "flaky": Status.FLAKY}


def is_recording(text: str) -> bool:
    """Look for the marker at both ends, since a tool that sorts keys moves it to the end."""
    return bool(re.match(r"\s*\{", text) and _MARKER.search(text[:4100] + text[-9000:]))


def read_recording(text: str, name: str) -> Recording:
    hint = "pass the file as `whyred run` wrote it"
    try:
        document = json.loads(text)
        check_format(document, name)
        document = storable_json(document) if _UNSTORABLE.search(text) else document
        return msgspec.convert(document, Recording, str_keys=True)
    except UNREADABLE as error:
        raise UsageError(f"{name} is not the whole record of a run: {error}", hint) from None


def without_secrets(recording: Recording) -> Recording:
    """Mask the record, including values that only a traceback or a name shows to be secret."""

    def hidden(problem: Problem) -> Problem:
        headline, text = (mask_echoes(t, problem.text) for t in (problem.headline, problem.text))
        failure = replace(problem.failure, statement="", raised_by="", detail="")
        return replace(problem, failure=failure, headline=headline, text=text)

    def cleaned(each: Execution) -> Execution:
        if not (each.problems or each.properties):
            return each
        properties = tuple((name, mask_named(name, value)) for name, value in each.properties)
        return replace(each, problems=tuple(map(hidden, each.problems)), properties=properties)

    workers = (replace(w, executions=(*map(cleaned, w.executions),)) for w in recording.workers)
    trouble = recording.trouble and hidden(recording.trouble)
    return replace(
        masked(replace(recording, workers=(*workers,), trouble=trouble)), run=recording.run
    )


def sessions_of(recording: Recording) -> list[Session]:
    """Return a session for each start of pytest."""
    launches = defaultdict(list)
    for worker in recording.workers:
        launches[worker.launch].append(worker)
    tolerated = {result.test for result in recording.results if result.label != "failed"}
    return [
        Session(
            tuple(attempt for worker in workers for attempt in _attempts(worker, tolerated)),
            parallel=workers[0].name != "main",
            toolchain=replace(recording.toolchain, variables=(*recording.variables.items(),)),
            shuffle=recording.shuffle,
            hash_seed=workers[0].hash_seed,
            arguments=recording.arguments,
            memory_limit=recording.memory_limit,
            uncollected=tuple(error for worker in workers for error in _uncollected(worker)),
        )
        for workers in launches.values()
    ] or [Session()]


def _attempts(worker: Worker, tolerated: set[str]) -> Iterator[Attempt]:
    """Yield a worker's attempts. A failure that did not fail the run counts as a retried one."""
    for each in (each for each in worker.executions if each.slot >= 0):
        outcome = "failed" if each.outcome == "interrupted" else each.outcome
        outcome = "rerun" if each.outcome == "failed" and each.test in tolerated else outcome
        failure = each.problems[0].failure if each.problems else None
        yield Attempt(each.test, outcome, worker.name, failure)


def _uncollected(worker: Worker) -> Iterator[Attempt]:
    for each in worker.executions:
        if each.slot < 0 and each.problems:
            yield Attempt(each.test, "failed", worker.name, each.problems[0].failure)


def contents_of(recording: Recording, name: str) -> Contents:
    results, trouble = recording.results, recording.trouble
    entries = [_entry(result) for result in results if result.label != "not-run"]
    statuses = [entry.status for entry in entries]
    passed = statuses.count(Status.PASSED) + statuses.count(Status.FLAKY)
    missing = len(results) - len(entries)
    was_stopped = bool(trouble and "interrupted" in trouble.headline)
    kind: EndingKind = "cancelled" if was_stopped else "error"
    ending = Ending(kind, storable_line(trouble.headline), 1) if trouble else None
    summary = Summary(
        name,
        "run",
        Counts(passed, statuses.count(Status.FAILED), 0, statuses.count(Status.SKIPPED)),
        recording.seconds,
        is_complete=not (missing or was_stopped),
        gap=f"is from a run that left out {missing:,} of its tests" if missing else "",
        ending=ending,
        platform=recording.toolchain.platform or "",
        order_dependent=tuple(storable(each.test) for each in results if each.depends_on_order),
        sharding=recording.sharding,
        slowness=recording.slowness,
        leg=leg_of(recording),
    )
    return Contents(summary, packed(entries), recording.run, recording.diagnosed, recording.facts)


def _entry(result: RecordedTest) -> Entry:
    """Make a test's entry. It ignores quarantine, since release depends on the real outcomes."""
    label, tries = replace(result, excuse=None).label, result.executions
    status = _STATUSES.get(label, Status.SKIPPED)
    found = (problem.signature for each in result.failures for problem in each.problems)
    signatures = tuple(dict.fromkeys(found)) or (Signature(),)
    test, seconds = storable(result.test), sum(each.seconds for each in tries)
    if status == Status.SKIPPED:
        return Entry(test, status, seconds, 0, True)
    count = len(result.failures if result.passes_alone and label == "failed" else tries)
    memory = max(each.memory for each in tries)
    failures = signatures if status >= Status.FLAKY else ()
    return Entry(test, status, seconds, count, True, failures, memory)
