"""Read pytest's short summary, and join it to the tracebacks above it."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from whyred.reports.console.progress import LogRow, split_verdict
from whyred.reports.console.transcript import Section, Transcript
from whyred.reports.contents import Counts
from whyred.reports.ids import readings, without_group
from whyred.reports.model import LoggedFailure
from whyred.reports.tracebacks import parse_failure

_HEADING = re.compile(r"(?:ERROR at (setup|call|teardown) of )?(?:\[doctest\] )?(.*)")
_WORKER = re.compile(r"\s*\[(gw\d+)\] \w+ -- Python")
_CRASHED = re.compile(r"worker '\w+' crashed while running '(.*)'")
_ONE_LINE = re.compile(r"(?!E )(.+?):(\d{1,9}): (.*)")
_TEST_FILE = re.compile(r"(?:^|[/\\])test_[^/\\]*$|_test\.py$")
_COUNTED = {
    **{word: word for word in Counts.__struct_fields__},
    **{"errors": "error", "xfailed": "skipped", "xpassed": "passed"},
}


def kind_of(word: str) -> str | None:
    """Return FAILED, ERROR or RERUN for a failure's word, and None for any other."""
    if word.startswith("SUBFAIL"):
        return "FAILED"
    return word if word in ("FAILED", "ERROR", "RERUN") else None


class Tracebacks:
    """A session's tracebacks. Titles lack the file, so equal titles are taken in order."""

    def __init__(self, sections: Iterable[Section]) -> None:
        self._by_title: dict[tuple[str, str], deque[LogRow]] = defaultdict(deque)
        for section in sections:
            if heading := _HEADING.match(section.title):
                self._add(section, *heading.groups())

    def _add(self, section: Section, phase: str | None, title: str) -> None:
        if title.startswith("ERROR collecting"):
            return
        worker = _WORKER.match(section.lines[0]) if section.lines else None
        lines = section.lines[1:] if worker else section.lines
        if lines and (crashed := _CRASHED.fullmatch(lines[0].strip())):
            title = title_of(crashed[1])
        failure = parse_failure(lines, phase=phase or _phase(section.word))
        row = LogRow(title, section.word, worker[1] if worker else None, failure)
        self._by_title[section.word, title].append(row)

    def holds(self, word: str, test: str) -> bool:
        return bool(self._by_title.get((word, title_of(test))))

    def take(self, word: str, test: str, subtest: str = "") -> LogRow | None:
        waiting = self._by_title.get((word, f"{title_of(test)} {subtest}".rstrip()))
        return waiting.popleft() if waiting else None

    def unclaimed(self) -> list[LogRow]:
        """Return the tracebacks that were not taken, each with an id guessed from it."""
        rows = [row for waiting in self._by_title.values() for row in waiting]
        return [replace(row, test=guess_id(row)) for row in rows]


def read_summary(
    lines: Iterable[str], known: Collection[str], tracebacks: Tracebacks
) -> list[LogRow]:
    rows = []
    for word, subtest, rest in filter(None, map(split_verdict, lines)):
        kind = kind_of(word)
        found = readings(rest)
        if ".py::" not in found[0]:  # Only other kinds of test can have spaces in their names.
            found = [rest.partition(" - ")[0]]
        # An id can hold " - " too, so prefer a reading that the log confirms elsewhere.
        found = [
            test for test in found if test == rest or rest.startswith(" - ", len(test))
        ] or found
        confirmed = (test for test in found if test in known or tracebacks.holds(word, test))
        row = LogRow(next(confirmed, found[0]), word)
        if kind:
            message = rest[len(row.test) :].partition(" - ")[2]
            row.failure = parse_failure(summary=message, phase=_phase(word))
            if section := tracebacks.take(kind, row.test, subtest):
                row.worker, row.failure = section.worker, _fuller(section.failure, row.failure)
        rows.append(row)
    return rows


def read_totals(line: str) -> tuple[Counts | None, float]:
    """Return the counts and the seconds in a session's last line."""
    if not line:
        return None, 0.0
    counts = Counts()
    for number, word in re.findall(r"\b(\d{1,8}) ([a-z]+)", line):
        if key := _COUNTED.get(word):
            setattr(counts, key, getattr(counts, key) + int(number))
    seconds = re.search(r" in (\d{1,8})[.,](\d+)", line)
    return counts, float(f"{seconds[1]}.{seconds[2]}") if seconds else 0.0


def add_one_line_tracebacks(rows: Sequence[LogRow], transcript: Transcript) -> None:
    """Give the failures the nameless `path:line: message` lines of --tb=line, in order."""
    failed = [row for row in rows if kind_of(row.word) == "FAILED"]
    located = [found for found in map(_ONE_LINE.match, transcript.untitled) if found]
    if len(located) == len(failed):  # Otherwise nothing says which line is whose.
        for row, found in zip(failed, located, strict=True):
            failure = parse_failure(summary=found[3], phase="call")
            row.failure = replace(failure, frames=((found[1], int(found[2])),))


def _fuller(section: LoggedFailure | None, summary: LoggedFailure) -> LoggedFailure:
    if section is None:
        return summary
    if section.exception or section.message or section.symptom == "crash":
        return section
    return replace(summary, phase=section.phase, frames=section.frames)


def _phase(word: str) -> str | None:
    return "call" if kind_of(word) == "FAILED" else None


def title_of(test: str) -> str:
    name, bracket, parameters = without_group(test).partition("::")[2].partition("[")
    return name.replace("::", ".") + bracket + parameters


def guess_id(section: LogRow) -> str:
    name, bracket, parameters = section.test.partition("[")
    name, subtest, _ = name.partition(" ")
    frames = section.failure.frames if section.failure else ()
    path = next((path for path, _ in frames if _TEST_FILE.search(path)), "")
    return f"{path}::{name.replace('.', '::')}{'' if subtest else bracket + parameters}"
