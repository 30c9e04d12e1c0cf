"""Read the JSON reports of Jest and Vitest, which have the same shape, for the history."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE
from whyred.reports.contents import Contents, Counts, Entry, Signature, Summary, packed
from whyred.reports.naming import Namer
from whyred.reports.signatures import of_any_language, storable
from whyred.reports.text import clean_lines
from whyred.reports.tries import Try, TryMerger

LARGEST = 128 * 2**20
MOST_TRIES = 1000
NOT_RUN = "Test suite failed to run"  # Jest's heading, and jest-junit's class name
_START = re.compile(r"^[ \t]*\{", re.M)
_OWN_KEY = re.compile(r'"(?:num(?:Total|Failed)TestSuites|assertionResults)"\s*:')
_SPACES = str.maketrans("\t\n\r", "   ")  # As in an attribute of XML


class _Test(Struct, rename="camel"):
    # jest-junit adds a nameless "error" to a file that failed to load, when both are written.
    status: Literal[
        "passed", "failed", "skipped", "pending", "todo", "disabled", "focused", "error"
    ]
    title: str = ""
    ancestor_titles: list[str] = []
    duration: float | None = None  # Milliseconds
    failure_messages: list[str] | None = None
    invocations: int | None = None  # Only Jest has this and the next.
    retry_reasons: list[str] | None = None

    @property
    def seconds(self) -> float:
        return self.duration / 1000 if self.duration and 0 < self.duration < 1e11 else 0.0


class _File(Struct, rename="camel"):
    name: str
    status: Literal["passed", "failed", "skipped", "focused"]
    assertion_results: list[_Test]
    message: str | None = None

    @property
    def tests(self) -> list[_Test]:
        return [test for test in self.assertion_results if test.status != "error"]


class _Report(Struct, rename="camel"):
    test_results: list[_File]
    success: bool
    num_total_test_suites: int = 0
    num_failed_test_suites: int = 0
    was_interrupted: bool = False
    num_runtime_error_test_suites: int | None = None

    @property
    def is_jest(self) -> bool:
        return self.num_runtime_error_test_suites is not None


def is_jest_report(start: str, name: str) -> bool:
    """Recognise a report by its start. Only a `.json` file may have npm's banner before it."""
    found = _START.search(start)
    if not found or (start[: found.start()].strip() and not name.lower().endswith(".json")):
        return False
    return bool(_OWN_KEY.search(start))


def read_jest_contents(text: str, name: str, namer: Namer) -> Contents:
    report, counts, entries = _parsed(text, name), Counter[str](), list[Entry]()
    for file in report.test_results:
        for test, tries in _cases(file, namer.from_javascript(file.name), is_jest=report.is_jest):
            counts[tries[-1].outcome] += 1
            merger = TryMerger()  # The report states each retry, so equal names are separate tests.
            merger.add(storable(test.translate(_SPACES)), False, tries)
            entries += merger.flush()
    stop = _stop(report)
    is_unexplained = not (report.success or counts["failed"]) or _hides_failed_hook(report)
    summary = Summary(
        name,
        "jest" if report.is_jest else "vitest",
        Counts(**counts),
        sum(entry.seconds for entry in entries),
        is_complete=not stop,
        gap=stop or ("tells of a failure that belongs to no test" if is_unexplained else ""),
    )
    return Contents(summary, packed(entries))


def _parsed(text: str, name: str) -> _Report:
    banner = text[: found.start()] if (found := _START.search(text)) else ""
    try:
        # The banner's line breaks stay, so that an error names the right line.
        document = json.loads("\n" * banner.count("\n") + text[len(banner) :])
        return msgspec.convert(document, _Report)
    except UNREADABLE as error:
        message = f"{name} is not a whole report of Jest or Vitest: {error}"
        raise UsageError(message, "have the runner write it again, with --outputFile") from None


def _cases(file: _File, path: str, *, is_jest: bool) -> Iterator[tuple[str, list[Try]]]:
    """Yield each test's tries under the name that the runner's JUnit reporter gives it."""
    for test in file.tests:
        if is_jest:
            yield f"{' '.join(test.ancestor_titles)} {test.title}", _jest_tries(test)
        else:
            titles = filter(None, [*test.ancestor_titles, test.title])
            yield f"{path}::{' > '.join(titles)}", _vitest_tries(test)
    message = file.message or ""
    if is_jest:  # Its message also repeats the failures of the file's tests.
        message = message.partition(NOT_RUN)[2]
        message = message.rpartition("Details:\n")[2]  # A page of advice precedes a syntax error.
    has_failed_test = any(test.status == "failed" for test in file.tests)
    if file.status == "failed" and (message or not has_failed_test):
        yield f"{NOT_RUN}::{path}" if is_jest else path, [Try("failed", 0, _signatures([message]))]


def _jest_tries(test: _Test) -> list[Try]:
    """Read Jest's count of tries. It keeps earlier errors only with `logErrorsBeforeRetry`."""
    return _tries(test, (test.invocations or 1) - 1, test.retry_reasons or [])


def _vitest_tries(test: _Test) -> list[Try]:
    """Count the tries by the most repeated error, since Vitest lists all errors together."""
    errors = test.failure_messages or []
    failed_tries = max(Counter(errors).values(), default=0)
    return _tries(test, failed_tries - (test.status == "failed"), errors)


def _tries(test: _Test, retries: int, earlier_errors: list[str]) -> list[Try]:
    if test.status == "failed":
        last = Try("failed", test.seconds, _signatures(test.failure_messages or []))
    elif test.status == "passed":
        last = Try("passed", test.seconds)
    else:
        return [Try("skipped", test.seconds)]
    if retries < 1:
        return [last]
    return [*[Try("rerun", 0, _signatures(earlier_errors))] * min(retries, MOST_TRIES), last]


def _signatures(errors: list[str]) -> tuple[Signature, ...]:
    found = (of_any_language("", [], list(clean_lines(each))) for each in dict.fromkeys(errors))
    return tuple(found) or (Signature(),)


def _stop(report: _Report) -> str:
    if report.was_interrupted:
        return "is from a run that was interrupted"
    if report.is_jest:
        is_short = len(report.test_results) < report.num_total_test_suites
    else:  # Jest's "pending" is a skip, but Vitest's is a test that has not run.
        is_short = any(t.status == "pending" for file in report.test_results for t in file.tests)
    return "is from a run that stopped before its last test" if is_short else ""


def _hides_failed_hook(report: _Report) -> bool:
    """Detect a failed hook of a `describe`, which Vitest shows only in its count of suites."""
    explained = 0
    for file in report.test_results:
        places = [test.ancestor_titles for test in file.tests if test.status == "failed"]
        blocks = {tuple(place[: n + 1]) for place in places for n in range(len(place))}
        explained += len(blocks) + (file.status == "failed")
    return report.num_failed_test_suites > explained
