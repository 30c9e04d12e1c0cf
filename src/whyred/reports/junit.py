"""JUnit XML as pytest writes it. A test is spelled `classname::name`."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser
from msgspec.structs import replace

from whyred.model.errors import UsageError
from whyred.model.report import LoggedFailure
from whyred.reports.results import Attempt, Session
from whyred.reports.text import clean_lines
from whyred.reports.tracebacks import parse_failure

_ERROR = re.compile(r'failed on (setup|teardown) with "(.*?)"?$', re.DOTALL)
_AGAIN = "write it again with pytest --junitxml=FILE"


def read_junit(text: str, name: str) -> list[Session]:
    root, damage = _parse(text, name)
    notes = [f"{name} is cut short or damaged ({damage}); used what precedes."] if damage else []
    sessions = [
        Session(
            _attempts(cases), parallel=_overlap(suite, cases), states_ids=False, notes=(*notes,)
        )
        for suite in root.iter()
        # A case without a class name is a file that was skipped, or failed to be collected.
        if (cases := [case for case in suite.findall("{*}testcase") if case.get("classname")])
    ]
    if not sessions:
        cause = f"is not well-formed XML: {damage}" if damage else "holds no JUnit test cases"
        raise UsageError(f"{name} {cause}", _AGAIN)
    return sessions


def _parse(text: str, name: str) -> tuple[Element, ParseError | None]:
    builder = TreeBuilder()
    root = builder.start("file", {})  # Our own root keeps what was read before any damage.
    parser = DefusedXMLParser(target=builder)
    try:
        parser.feed(text.lstrip())
        parser.close()
    except DefusedXmlException:
        raise UsageError(f"{name} declares XML entities, which are refused", _AGAIN) from None
    except ParseError as damage:
        return root, damage
    return root, None


def _attempts(cases: Sequence[Element]) -> tuple[Attempt, ...]:
    attempts: list[Attempt] = []
    for attempt in map(_attempt, cases):
        if attempts and attempts[-1].test == attempt.test:
            if attempts[-1].failed and attempt.failure and attempt.failure.phase == "teardown":
                continue  # The second case of one attempt.
            if attempts[-1].outcome == "passed":
                # pytest-rerunfailures writes a failed attempt as a case that looks like a pass.
                attempts[-1] = replace(attempts[-1], outcome="rerun", failure=LoggedFailure())
        attempts.append(attempt)
    return tuple(attempts)


def _attempt(case: Element) -> Attempt:
    test = f"{case.get('classname')}::{case.get('name', '')}"
    children = {child.tag.rpartition("}")[2]: child for child in reversed(case)}
    for tag in ("failure", "error"):
        if tag in children:
            return Attempt(test, "failed", failure=_failure(children[tag], tag))
    return Attempt(test, "skipped" if "skipped" in children else "passed")


def _failure(element: Element, tag: str) -> LoggedFailure:
    message, traceback = element.get("message", ""), element.text or ""
    lines = list(clean_lines(traceback.replace("#x1B", "\x1b")))  # How pytest escapes colours.
    if tag == "failure":
        return parse_failure(lines, message, "call")
    found = _ERROR.match(message)
    return parse_failure(lines, found[2], found[1]) if found else parse_failure(lines)


def _overlap(suite: Element, cases: Sequence[Element]) -> bool:
    """Whether the cases took longer than the whole run, as only parallel ones can."""
    rounding = 0.001 * len(cases)
    return 0 < _seconds(suite) < sum(map(_seconds, cases)) - rounding


def _seconds(element: Element) -> float:
    try:
        return float(element.get("time", "").replace(",", "."))
    except ValueError:
        return 0.0
