"""Join the parts of one session's output into attempts."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from msgspec.structs import replace

from whyred.reports.console import crashes
from whyred.reports.console.header import (
    ran_all,
    read_arguments,
    read_notes,
    read_rootdir,
    read_shuffle,
    read_toolchain,
)
from whyred.reports.console.progress import LogRow, Progress
from whyred.reports.console.retries import add_retries
from whyred.reports.console.summary import (
    Tracebacks,
    add_one_line_tracebacks,
    kind_of,
    read_summary,
    read_totals,
)
from whyred.reports.console.transcript import Transcript
from whyred.reports.model import LoggedFailure
from whyred.reports.results import Attempt, Outcome, Session
from whyred.reports.tracebacks import parse_failure
from whyred.reports.uncollected import read_summary_errors

_UNCOLLECTED = "ERROR collecting "
_MARKS = {".": "PASSED", "F": "FAILED", "E": "ERROR", "x": "XFAIL", "X": "XPASS"}
_OUTCOMES: dict[str, Outcome] = {
    "": "unknown",
    "RERUN": "rerun",
    "SKIPPED": "skipped",
    "XFAIL": "skipped",
}


def assemble(transcript: Transcript) -> Session | None:
    """Build a session, or return None if the lines turn out not to be pytest's."""
    progress = Progress(transcript.progress, transcript.has_start)
    tracebacks = Tracebacks(transcript.sections)
    # A pasted fragment may begin inside the summary, below its banner.
    lines = transcript.summary or ([] if transcript.has_start else progress.others)
    summary = read_summary(lines, {row.test for row in progress.rows}, tracebacks)
    parallel = progress.parallel or any(row.worker for row in summary)
    marks = [(file, "".join(pieces)) for file, pieces in progress.marks]
    all_marks = "".join(piece for _, piece in marks)

    verbose = any(row.word for row in progress.rows)
    rows = _without_imitations(progress.rows, summary, transcript) if verbose else []
    rows = rows or _interleave(all_marks, summary, parallel)
    add_one_line_tracebacks(summary or rows, transcript)
    unplaced = _attach_failures(rows, summary, tracebacks)
    nameless = [] if any(kind_of(row.word) for row in rows + summary) else tracebacks.unclaimed()
    if not transcript.has_start:  # Other tools underline their titles too.
        nameless = [row for row in nameless if row.failure and row.failure.frames]
    nameless += (retried := add_retries(transcript.retries, rows, unplaced))
    if retried and "R" not in all_marks:  # flaky marks a pass on a retry as a plain pass.
        marks = [(file, "") for file, _ in marks]

    if _stopped_in_a_test(transcript, progress, verbose):
        crash = LogRow("", "FAILED", failure=crashes.read_crash(progress.tail))
        if test := _unfinished_test(progress):
            rows.append(replace(crash, test=test))
        elif not parallel and (test := crashes.crashed_test(progress.tail)):
            nameless.append(replace(crash, test=test))

    uncollected = _uncollected(transcript)
    has_results = rows or unplaced or nameless or uncollected or progress.has_marks
    if not (transcript.has_start or has_results):
        return None
    header = progress.others + [line.lstrip() for s in transcript.sections for line in s.lines[:1]]
    totals, seconds = read_totals(transcript.totals)
    return Session(
        attempts=_attempts(rows),
        unplaced=tuple(map(_attempt, unplaced + nameless)),
        marks=tuple(row for row in marks if row[0]),
        parallel=parallel or any(row.worker for row in nameless),
        starts_late=verbose and progress.starts_late,
        omits_skips=not verbose and "s" in all_marks,
        names_every_file=bool(totals) and not transcript.stopped_early and ran_all(header),
        states_ids=not nameless,
        toolchain=read_toolchain(header),
        shuffle=read_shuffle(header),
        arguments=read_arguments(header),
        rootdir=read_rootdir(header),
        notes=(
            *(f"The log shows an {_UNCOLLECTED}{each.test}." for each in uncollected[:1]),
            *read_notes(header),
        ),
        uncollected=uncollected,
        is_finished=bool(totals),
        stopped_early=transcript.stopped_early,
        is_retry=any(line.startswith("run-last-failure: rerun") for line in progress.others),
        totals=totals,
        seconds=seconds,
    )


def _uncollected(transcript: Transcript) -> tuple[Attempt, ...]:
    printed = tuple(
        Attempt(each.title.removeprefix(_UNCOLLECTED), "failed", None, parse_failure(each.lines))
        for each in transcript.sections
        if each.title.startswith(_UNCOLLECTED)
    )
    return printed or read_summary_errors(transcript.summary)


def _without_imitations(
    rows: list[LogRow], summary: Sequence[LogRow], transcript: Transcript
) -> list[LogRow]:
    """Drop failures that the summary does not list: with -s, a test's output can imitate one."""
    listed = {row.test for row in summary if row.word == "FAILED"}
    if not (listed and transcript.totals and transcript.summary):
        return list(rows)
    return [row for row in rows if row.word != "FAILED" or row.test in listed]


def _interleave(marks: str, summary: Sequence[LogRow], parallel: bool) -> list[LogRow]:
    """Rebuild the order from the progress marks and -rA's list of each outcome's tests."""
    waiting = {mark: deque(r for r in summary if r.word == word) for mark, word in _MARKS.items()}
    if any(marks.count(mark) != len(rows) for mark, rows in waiting.items()):
        return []
    rows = []
    reruns = 0
    for mark in marks:
        if mark == "R" and not parallel:
            reruns += 1
        elif mark in waiting:
            row = waiting[mark].popleft()
            rows += [LogRow(row.test, word) for word in ["RERUN"] * reruns + [row.word]]
            reruns = 0
    return rows


def _attach_failures(
    rows: Sequence[LogRow], summary: Sequence[LogRow], tracebacks: Tracebacks
) -> list[LogRow]:
    """Give each failing row its failure, and return the summary's rows that have no place."""
    details: dict[tuple[str, str | None], deque[LogRow]] = defaultdict(deque)
    for row in summary:
        details[row.test, kind_of(row.word)].append(row)
    for row in rows:
        if kind := kind_of(row.word):
            waiting = details.get((row.test, kind))
            found = waiting.popleft() if waiting else tracebacks.take(kind, row.test)
            row.failure = found.failure if found else row.failure

    last = {row.test: row for row in rows}
    explained = {row.test for row in rows if kind_of(row.word)}
    for row in summary:
        # The progress lines do not show a failure in a unittest subtest.
        if row.failure and row.test in last and row.test not in explained:
            last[row.test].word, last[row.test].failure = kind_of(row.word) or "", row.failure
            explained.add(row.test)
    unplaced = [row for row in summary if row.test not in last]
    return sorted(unplaced, key=lambda row: row.word == "ERROR")  # A teardown comes last.


def _stopped_in_a_test(transcript: Transcript, progress: Progress, verbose: bool) -> bool:
    if transcript.totals or transcript.part != "progress":
        return False
    # Bare ids alone are a list, not a log.
    return transcript.has_start or verbose or crashes.shows_crash(progress.tail)


def _unfinished_test(progress: Progress) -> str | None:
    if not progress.parallel:
        return next((row.test for row in progress.serial[-1:] if not row.word), None)
    # If several tests were running, none of them can be blamed for the end of the run.
    started = Counter(row.test for row in progress.serial)
    running = list(started - Counter(row.test for row in progress.by_workers))
    return running[0] if len(running) == 1 else None


def _attempts(rows: Sequence[LogRow]) -> tuple[Attempt, ...]:
    attempts: list[Attempt] = []
    latest: dict[str | None, tuple[LogRow, int]] = {}
    for row in rows:
        previous, at = latest.get(row.worker, (None, 0))
        if previous is None or not _continues(previous, row):
            at = len(attempts)
            attempts.append(_attempt(row))
        elif not attempts[at].failed:
            attempts[at] = _attempt(row)
        elif row.failure:
            attempts[at] = attempts[at].with_failure(row.failure)
        latest[row.worker] = row, at
    return tuple(attempts)


def _continues(previous: LogRow, row: LogRow) -> bool:
    """Return whether both rows are of one attempt, as with subtests and teardown errors."""
    if previous.test != row.test or previous.word == "RERUN":
        return False
    if not previous.word or previous.word.startswith("SUB"):
        return True
    return row.word == "ERROR" and not (row.failure and row.failure.phase == "setup")


def _attempt(row: LogRow) -> Attempt:
    if not kind_of(row.word):
        return Attempt(row.test, _OUTCOMES.get(row.word, "passed"), row.worker)
    outcome = _OUTCOMES.get(row.word, "failed")
    return Attempt(row.test, outcome, row.worker, row.failure or LoggedFailure())
