"""Parse the test cases of any dialect of JUnit XML, in little memory whatever the file's size."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal
from xml.parsers import expat

from msgspec import Struct

from whyred.core.errors import UsageError

CaseStatus = Literal["passed", "failed", "error", "skipped"]
AGAIN = "have the test runner write it again"
LONGEST_TAG, DEEPEST = 32 * 2**20, 500
KEPT_TEXT = 50_000  # Characters, from each end of a traceback
MOST_PROBLEMS = 100  # Kept for each case
RETRIES = {"flakyFailure", "flakyError", "rerunFailure", "rerunError"}
_PROBLEMS = {"failure", "error", *RETRIES}
_STATUSES: dict[str, CaseStatus] = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "suppressed", "ignored"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure"), "failed"),
    **dict.fromkeys(("error", "errored"), "error"),
}
_RANKS = {"passed": 0, "skipped": 1, "failed": 2, "error": 3}
_DOCTYPE = re.compile(r"<!DOCTYPE[^>\[]*+(?:\[[^\]]*+\]\s*+)?>")


class JunitSuite(Struct, eq=False):
    name: str = ""
    hostname: str = ""
    seconds: float = 0.0
    has_id: bool = False
    parent: "JunitSuite | None" = None


class JunitFailure(Struct):
    tag: str
    message: str
    type: str
    text: str = ""


class JunitCase(Struct, gc=False):
    suite: JunitSuite
    classname: str
    name: str
    file: str
    line: str
    seconds: float
    verdict: CaseStatus = "passed"
    problems: tuple[JunitFailure, ...] = ()


class Parser:
    """Parses one file. Its attributes are final once `cases` is exhausted."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_suites = self.has_elements = False
        self.is_cut_off = False
        self.damage = ""  # The parser's error, with its line and column
        self.claimed_tests = self.claimed_failures = 0  # The most that any header states
        self.has_loose_problem = False  # A failure of a suite, outside any case
        self._suites = [JunitSuite()]
        self._case: JunitCase | None = None
        self._done: list[JunitCase] = []
        self._depth = 0
        self._writes_points = False
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler, self._expat.EndElementHandler = self._start, self._end

    def cases(self, chunks: Iterable[str]) -> Iterator[JunitCase]:
        """Yield the cases. The XML is wrapped in an element, where no entity can be declared."""
        parse, waiting, is_at_end = self._expat.Parse, 0, False
        try:
            parse("<_>")
            for chunk in chunks:
                before = self._expat.CurrentByteIndex
                parse(chunk if self.has_suites else self._without_doctype(chunk))
                waiting = waiting + len(chunk) if self._expat.CurrentByteIndex == before else 0
                if waiting > LONGEST_TAG:
                    limit = f"the limit of {LONGEST_TAG >> 20} MiB"
                    raise UsageError(f"{self.name} has a tag longer than {limit}", AGAIN)
                yield from self._done
                self._done.clear()
            is_at_end = True
            parse("</_>", True)
        except expat.ExpatError as error:
            column = error.offset + 1 - (len("<_>") if error.lineno == 1 else 0)
            self.damage = f"line {error.lineno}, column {column}: {expat.ErrorString(error.code)}"
            self.is_cut_off = is_at_end
        finally:
            del self._expat  # It refers to us, and its buffers should not wait for the collector.
        yield from self._done

    def _without_doctype(self, chunk: str) -> str:
        prolog, tag, rest = chunk.partition("<testsuite")
        if "<!ENTITY" in prolog:
            raise UsageError(f"{self.name} declares XML entities, which are refused", AGAIN)
        if found := _DOCTYPE.match(prolog, max(prolog.find("<!DOCTYPE"), 0)):
            prolog = prolog.replace(found[0], "\n" * found[0].count("\n"), 1)
        return prolog + tag + rest

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > DEEPEST:
            raise UsageError(f"{self.name} nests elements more than {DEEPEST} deep", AGAIN)
        get = attributes.get
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "testcase":
            if self._case:  # A case within a case
                self._done.append(self._case)
            self._case = case = JunitCase(
                self._suites[-1],
                get("classname", ""),
                get("name", ""),
                get("file", ""),
                get("line", ""),
                self._seconds(get("time")),
            )
            if "status" in attributes or "result" in attributes:
                for word in (get("status", ""), get("result", "")):
                    _worsen(case, _STATUSES.get(word.strip().lower(), "passed"))
        elif tag in ("testsuite", "testsuites"):
            self.has_suites = True
            seconds = self._seconds(get("time"))
            names = get("name", ""), get("hostname", "")
            self._suites.append(JunitSuite(*names, seconds, "id" in attributes, self._suites[-1]))
            self.claimed_tests = max(self.claimed_tests, _number(get("tests")))
            failures = _number(get("failures")) + _number(get("errors"))
            self.claimed_failures = max(self.claimed_failures, failures)
        elif not self._case:
            self.has_elements |= self._depth > 1
            self.has_loose_problem |= tag in ("failure", "error")
        elif tag == "skipped":
            _worsen(self._case, "skipped")
        elif tag in _PROBLEMS:
            if tag not in RETRIES:
                _worsen(self._case, "error" if tag == "error" else "failed")
            if len(self._case.problems) < MOST_PROBLEMS:
                message = get("message", "")[:KEPT_TEXT]
                self._case.problems += (JunitFailure(tag, message, get("type", "")),)
                self._expat.CharacterDataHandler = self._text
        elif tag in ("system-out", "system-err"):
            self._expat.CharacterDataHandler = None

    def _text(self, text: str) -> None:
        if self._case and self._case.problems:
            problem = self._case.problems[-1]
            problem.text += text
            if len(problem.text) > 2 * KEPT_TEXT:
                problem.text = problem.text[:KEPT_TEXT] + problem.text[-KEPT_TEXT:]

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "testcase":
            if self._case:
                self._done.append(self._case)
                self._case = None
        elif tag in _PROBLEMS:
            self._expat.CharacterDataHandler = None
        elif tag in ("testsuite", "testsuites"):
            self._suites.pop()

    def _seconds(self, text: str | None) -> float:
        """Parse a time with a decimal point or comma. Among times with points, "1,234" is 1234."""
        if not text:
            return 0.0
        if "," not in text:
            self._writes_points = self._writes_points or "." in text
        elif self._writes_points and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
            text = text.replace(",", "")
        else:
            self._writes_points |= text.rfind(".") > text.rfind(",")
            whole, _, fraction = text.replace(",", ".").rpartition(".")
            text = f"{whole.replace('.', '')}.{fraction}"
        try:
            seconds = float(text)
        except ValueError:
            return 0.0
        return seconds if 0 <= seconds < 1e8 else 0.0


def _worsen(case: JunitCase, verdict: CaseStatus) -> None:
    if _RANKS[verdict] > _RANKS[case.verdict]:
        case.verdict = verdict


def _number(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else 0
