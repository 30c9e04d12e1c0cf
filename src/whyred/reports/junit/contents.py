"""Read JUnit XML of any dialect for the history."""

import re
from collections.abc import Iterable, Iterator
from typing import IO

from whyred.core.errors import UsageError
from whyred.reports.contents import Contents, Counts, Entry, Signature, Summary, packed
from whyred.reports.ids import without_group
from whyred.reports.junit.failures import signature
from whyred.reports.junit.parsing import AGAIN, RETRIES, JunitCase, JunitSuite, Parser
from whyred.reports.junit.sanitizing import xml_chunks
from whyred.reports.naming import Namer
from whyred.reports.tries import Try, TryMerger

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_INTERNAL_ERROR = "pytest", "internal"


def read_junit_contents(file: IO[bytes], name: str, namer: Namer) -> Contents | None:
    """Read a report, or return None if it is some other kind of XML."""
    parser, reader = Parser(name), _Reader(namer)
    batches = packed(reader.entries(parser.cases(xml_chunks(file))))
    counts = Counts(**reader.counts)
    is_junit = parser.has_suites or counts.cases
    if not is_junit and parser.has_elements and not parser.damage:
        return None
    if not is_junit or (parser.damage and not parser.is_cut_off):
        where = (
            f"is not well-formed XML, at {parser.damage}" if parser.damage else "has no test suite"
        )
        raise UsageError(f"{name} {where}", AGAIN)
    cut = "is cut off" if parser.is_cut_off else ""
    if not (cut or counts.cases) and parser.claimed_tests:
        cut = f"claims {parser.claimed_tests:,} tests, and holds none"
    gap = cut or reader.gap(counts)
    if parser.has_loose_problem or (parser.claimed_failures and not reader.has_problems):
        gap = gap or "tells of a failure that belongs to no test"
    ends_on_failure = reader.last in ("failed", "error")
    summary = Summary(name, "junit", counts, reader.seconds, not cut, gap, True, ends_on_failure)
    return Contents(summary, batches)


class _Reader:
    def __init__(self, namer: Namer) -> None:
        self.namer = namer
        self.counts = dict.fromkeys(Counts.__struct_fields__, 0)
        self.seconds = 0.0
        self.last = ""
        self.has_problems = self.was_interrupted = self.has_collection_error = False
        self.files = 0  # pytest's cases that stand for a whole file

    def entries(self, cases: Iterable[JunitCase]) -> Iterator[Entry]:
        suite, merger, is_pytest = JunitSuite(), TryMerger(), False
        for case in cases:
            if case.suite is not suite:  # One name in two suites means two tests.
                yield from merger.flush()
                suite, is_pytest = case.suite, case.suite.name == "pytest"
                merger = TryMerger(hides_reruns=is_pytest)
            self.counts[case.verdict] += 1
            self.seconds += case.seconds
            self.last = case.verdict
            test, is_exact = self._of_pytest(case) if is_pytest else self._name(case)
            if case.problems or case.verdict == "failed" or case.verdict == "error":
                self.has_problems = True
                merger.add(test, is_exact, _tries(case, is_pytest))
            elif entry := merger.add_plain(test, is_exact, case.verdict, case.seconds):
                yield entry
        yield from merger.flush()

    def gap(self, counts: Counts) -> str:
        if self.was_interrupted:
            return "is from a run that was interrupted"
        is_stopped = self.has_collection_error and self.files == counts.cases
        return "is from a run that stopped at an error in collection" if is_stopped else ""

    def _of_pytest(self, case: JunitCase) -> tuple[str, bool]:
        self.was_interrupted |= not case.name or (case.classname, case.name) == _INTERNAL_ERROR
        if not case.classname:
            self.files += 1
            self.has_collection_error |= any(
                p.message == "collection failure" for p in case.problems
            )
            return self.namer.from_junit(case.name, case.file, guess=True)[0] or "(unnamed)", False
        place, is_exact = self.namer.from_junit(case.classname, case.file, guess=True)
        test = f"{place}::{case.name}"
        return without_group(test) if "@" in test else test, is_exact

    def _name(self, case: JunitCase) -> tuple[str, bool]:
        suite, name = case.suite, case.name or "(unnamed)"
        if suite.hostname and suite.name == case.classname and _is_playwright(suite):
            name = f"{name} [{suite.hostname}]"  # Playwright's only mention of the browser
        if case.classname:
            place, is_exact = self.namer.from_junit(case.classname, case.file, guess=False)
            return name if place == name else f"{place}::{name}", is_exact
        place = case.file or suite.name
        return f"{place}::{name}" if place and place != name else name, False


def _is_playwright(suite: JunitSuite) -> bool:
    """Tell Playwright's suites from Vitest's, which look the same but whose root has no id."""
    is_vitest = suite.parent and suite.parent.name and not suite.parent.has_id
    return bool(_SCRIPT.search(suite.name)) and not is_vitest


def _tries(case: JunitCase, is_pytest: bool) -> list[Try]:
    final: list[Signature] = []
    retries: list[Try] = []
    for problem in case.problems:
        found = signature(problem, is_pytest=is_pytest)
        if problem.tag in RETRIES:
            retries.append(Try("rerun", 0.0, (found,)))
        else:
            final.append(found)
    if case.verdict == "passed" or case.verdict == "skipped":
        return [*retries, Try(case.verdict, case.seconds)]
    is_unique = is_pytest or bool(case.line)
    return [*retries, Try("failed", case.seconds, (*final,) or (Signature(),), is_unique)]
