"""Write a run as pytest's JUnit XML, with retries as Surefire and nextest write them."""

import re
from collections import Counter
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, tostring

from whyred.core.ids import junit_names
from whyred.reports.run_record import Problem, RecordedTest, Recording

_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_junit(recording: Recording, *, fail_on_flaky: bool) -> bytes:
    root = Element("testsuites", name="pytest tests")
    started = datetime.fromtimestamp(recording.run.at, UTC).isoformat(timespec="seconds")
    suite = _add(
        root, "testsuite", name="pytest", time=f"{recording.seconds:.3f}", timestamp=started
    )
    for result in recording.results:
        _add_case(suite, result, fail_on_flaky)
    if recording.trouble:  # As pytest reports its own errors
        case = _add(suite, "testcase", classname="pytest", name="internal", time="0")
        _add_problem(case, "error", recording.trouble)
    tags = Counter(tag for case in suite for tag in {child.tag for child in case})
    totals = {"failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    suite.attrib |= {name: str(n) for name, n in (totals | {"tests": len(suite)}).items()}
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_case(suite: Element, result: RecordedTest, fail_on_flaky: bool) -> None:
    classname, name = junit_names(result.test)
    is_file = not classname
    tries, label = result.executions, result.label
    seconds = sum(each.seconds for each in tries)
    case = _add(suite, "testcase", classname=classname, name=name, time=f"{seconds:.3f}")
    properties = [*(tries[-1].properties if tries else ())]
    properties += [(label, "true")] if label in ("flaky", "quarantined") else []
    properties += [("depends-on-order", "true")] if result.depends_on_order else []
    if properties:
        listed = _add(case, "properties")
        for key, value in properties:
            _add(listed, "property", name=key, value=value)
    problems = [problem for each in result.failures for problem in each.problems]
    if label == "failed":
        first = next(each for each in tries if each.outcome == "failed")
        for each in result.failures:
            for problem in each.problems:
                tag = "error" if is_file or _is_in_fixture(problem) else "failure"
                tag = tag if each is first else f"rerun{tag.title()}"
                _add_problem(case, tag, problem, is_file)
    elif label == "flaky":
        if fail_on_flaky:
            _add(case, "failure", message="Flaky: it passed only on a retry", type="flaky")
        for problem in problems:
            _add_problem(case, "flakyFailure", problem)
    elif label == "quarantined":
        text = "\n\n".join(problem.text for problem in problems)
        _add(case, "skipped", text, type="pytest.xfail", message=f"quarantined: {result.excuse}")
    elif label == "skipped":
        kind = "pytest.xfail" if tries[-1].is_xfail else "pytest.skip"
        _add(case, "skipped", type=kind, message=tries[-1].reason)
    elif label == "not-run" and tries:
        _add_problem(case, "error", tries[-1].problems[-1])
    elif label == "not-run":
        _add(case, "skipped", type="not-run", message="not run: the run stopped before it")


def _is_in_fixture(problem: Problem) -> bool:
    return problem.failure.phase in ("setup", "teardown")


def _add_problem(case: Element, tag: str, problem: Problem, is_file: bool = False) -> None:
    failure, message = problem.failure, problem.headline
    if is_file:
        message = "collection failure"
    elif _is_in_fixture(problem):
        message = f'failed on {failure.phase} with "{message}"'
    kind = (failure.exception or "") if failure.symptom == "failure" else failure.symptom
    if tag in ("failure", "error"):
        _add(case, tag, problem.text, message=message, type=kind)
    else:
        _add(_add(case, tag, message=message, type=kind), "stackTrace", problem.text)


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    element = SubElement(parent, tag, {key: _legal(value) for key, value in attributes.items()})
    element.text = _legal(text) or None
    return element


def _legal(text: str) -> str:
    return _ILLEGAL.sub(lambda found: f"#x{ord(found[0]):02X}", text)
