"""Read pytest's logs and reportlogs, and the logs of jobs that ran no test, for the history."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from whyred.core.secrets.masking import mask, mask_echoes
from whyred.core.secrets.shapes import MASK
from whyred.reports.console import Log, read_console
from whyred.reports.contents import Contents, Counts, Entry, Format, Signature, Summary, packed
from whyred.reports.endings import Rule, find_ending
from whyred.reports.ids import without_group
from whyred.reports.naming import Namer
from whyred.reports.recordings import contents_of, is_recording, read_recording
from whyred.reports.reportlog import has_records, is_reportlog, read_reportlog
from whyred.reports.results import Attempt, Session
from whyred.reports.signatures import of_python, storable
from whyred.reports.tries import Try, TryMerger

BEFORE, AFTER, LONGEST_LINE = 12, 4, 300  # The size of an excerpt
SEARCHED = 2000  # Lines before an excerpt, which may show that a value in it is a secret
_ENCODED = re.compile(r"(?=\S*[a-z])(?=\S*[A-Z])(?=\S*\d)[A-Za-z\d+/]{48,}=*")  # A line of a key


def read_log_contents(text: str, name: str, namer: Namer, rules: Sequence[Rule]) -> Contents | None:
    """Read a log, or return None if it holds neither results nor a line about a failure."""
    if is_recording(text):
        return contents_of(read_recording(text, name), name)
    log = Log("" if is_reportlog(text) else text, name)
    sessions = read_console(log)
    format: Format = "reportlog" if not sessions and has_records(text) else "log"
    if format == "reportlog":
        sessions = read_reportlog(text, name)
    is_complete = bool(sessions) and all(session.is_finished for session in sessions)
    gap, ending = next(filter(None, map(_gap, sessions)), ""), None
    if format == "log":
        ending = find_ending(log.numbered_lines(), rules, besides_tests=is_complete and not gap)
    if not (sessions or ending):
        return None
    counts = [session.totals or _counted(session) for session in sessions]
    last = sessions[-1].attempts[-1:] if sessions else ()
    summary = Summary(
        name,
        format,
        Counts(*(sum(getattr(each, key) for each in counts) for key in Counts.__struct_fields__)),
        sum(s.seconds or sum(attempt.seconds for attempt in s.results) for s in sessions),
        is_complete,
        gap,
        names_passes=all(map(_names_passes, sessions)),
        ends_on_failure=any(attempt.failed for attempt in last),
        ending=ending,
        excerpt=_excerpt(log, ending.number) if ending else "",
    )
    spell = namer.from_log if format == "log" else without_group
    entries = _entries(sessions, lambda test: storable(spell(test)))
    return Contents(summary, packed(chain.from_iterable(entries)))


def _excerpt(log: Log, number: int) -> str:
    lines, shown = log.numbered_lines(), deque[str](maxlen=SEARCHED)
    for at, line in lines:
        shown.append(line)
        if at >= number:
            break
    around = (*list(shown)[-BEFORE - 1 :], *(line for _, line in islice(lines, AFTER)))
    whole = "\n".join(line[: 4 * LONGEST_LINE] for line in around)
    source = "\n".join(line[: 4 * LONGEST_LINE] for line in shown)
    masked = mask(mask_echoes(whole, source)).split("\n")  # A cut could hide a secret's shape.
    return "\n".join(storable(_ENCODED.sub(MASK, line)[:LONGEST_LINE]) for line in masked)


def _entries(sessions: Sequence[Session], spell: Callable[[str], str]) -> Iterator[Iterator[Entry]]:
    """Merge each session's tries. Only `--last-failed` makes a session a retry of the last."""
    merger, failed = TryMerger(), set[str]()
    for session in sessions:
        if not session.is_retry:
            yield merger.flush()
            merger, failed = TryMerger(), set()
        attempts = [*session.results, *session.uncollected]
        if session.is_retry and not _gap(session) and not _names_passes(session):
            unnamed = failed - {attempt.test for attempt in attempts}
            attempts += [Attempt(test, "passed") for test in sorted(unnamed)]
        for attempt in attempts if _gap(session) else _with_implied_passes(attempts, session):
            if attempt.outcome != "unknown":
                ran = Try(attempt.outcome, attempt.seconds, _signatures(attempt))
                merger.add(spell(attempt.test), session.states_ids, [ran])
        failed = {attempt.test for attempt in attempts if attempt.outcome == "failed"}
    yield merger.flush()


def _with_implied_passes(attempts: list[Attempt], session: Session) -> list[Attempt]:
    """Add the pass after a retried failure, which only -v prints. Drop guessed ids."""
    ended = {attempt.test for attempt in attempts if attempt.outcome != "rerun"}
    if not session.states_ids:
        return [attempt for attempt in attempts if attempt.test in ended]
    passed = dict.fromkeys(attempt.test for attempt in attempts if attempt.test not in ended)
    return attempts + [Attempt(test, "passed") for test in passed]


def _signatures(attempt: Attempt) -> tuple[Signature, ...]:
    return tuple(map(of_python, filter(None, (attempt.failure, *attempt.later_failures))))


def _counted(session: Session) -> Counts:
    counts = Counts(error=len(session.uncollected))
    for attempt in session.results:
        in_fixture = attempt.failure and attempt.failure.phase in ("setup", "teardown")
        if attempt.outcome == "failed":
            counts.error += bool(in_fixture)
            counts.failed += not in_fixture
        else:
            counts.passed += attempt.outcome == "passed"
            counts.skipped += attempt.outcome == "skipped"
    return counts


def _names_passes(session: Session) -> bool:
    totals = session.totals
    return not (totals and totals.passed) or any(a.outcome == "passed" for a in session.results)


def _gap(session: Session) -> str:
    if not session.is_finished:
        return "ends before its test session does"
    if session.stopped_early:
        return "is from a run that stopped before its last test"
    failed = [a for a in (*session.results, *session.uncollected) if a.outcome == "failed"]
    named = sum(1 + len(attempt.later_failures) for attempt in failed)
    if (totals := session.totals) and totals.failed + totals.error > named:
        return f"counts {totals.failed + totals.error:,} failures, and names {named:,}"
    return ""
