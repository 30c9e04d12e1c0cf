"""Read the exception and the traceback in a `<failure>` or a similar element."""

import re

from whyred.reports import signatures
from whyred.reports.contents import Signature
from whyred.reports.junit.parsing import JunitFailure
from whyred.reports.model import LoggedFailure
from whyred.reports.text import clean_lines
from whyred.reports.tracebacks import parse_failure

_PHASE = re.compile(r'failed on (setup|teardown) with "(.*?)"?$', re.DOTALL)
_PYTHON = re.compile(r"^(?:E   |[ \t]*+Traceback \(most recent call last\))", re.M)


def from_pytest(problem: JunitFailure) -> LoggedFailure:
    lines = _lines(problem.text)
    if problem.tag == "failure":
        return parse_failure(lines, problem.message, "call")
    if found := _PHASE.match(problem.message):
        return parse_failure(lines, found[2], found[1])
    return parse_failure(lines, problem.message)


def signature(problem: JunitFailure, *, is_pytest: bool) -> Signature:
    if is_pytest or _PYTHON.search(problem.text):
        failure = from_pytest(problem)
        if failure.exception or failure.statement or failure.symptom != "failure":
            return signatures.of_python(failure)
    return signatures.of_any_language(problem.type, _lines(problem.message), _lines(problem.text))


def _lines(text: str) -> list[str]:
    return list(clean_lines(text.replace("#x1B", "\x1b")))
