"""A report that is printed in parts."""

from msgspec.structs import replace

from whyred.diagnosis.model import Diagnosis, Effect, Verdict
from whyred.diagnosis.render import report
from whyred.diagnosis.render.growing import CORRECTION, GrowingReport
from whyred.trials.model.processes import Descendant
from whyred.trials.model.trial import Failure, Trial

FAILURE = Failure("failure", "call", "KeyError", "'total'")
VERDICT = Verdict("polluted", FAILURE, ("a.py::leak",), among="9", proof="So.", confirmed=True)
FOUND = Diagnosis("z.py::victim", VERDICT, evidence=())


def test_its_parts_add_up_to_the_whole_report():
    growing = GrowingReport()
    parts = growing.step(FOUND), growing.step(FOUND), growing.end(FOUND)
    assert "a.py::leak" in parts[0] and "\n".join(filter(None, parts)) == report.as_text(FOUND)
    assert GrowingReport().end(FOUND) == report.as_text(FOUND)


def test_an_answer_that_is_withdrawn_is_corrected():
    growing, later = GrowingReport(), replace(FOUND, verdict=Verdict("inconclusive", FAILURE))
    growing.step(FOUND)
    assert growing.end(later) == f"\n{CORRECTION}\n{report.as_text(later)}"


def test_a_failure_that_turns_out_to_be_a_hang_needs_no_correction():
    growing = GrowingReport()
    growing.step(FOUND)
    hung = Descendant("worker", hung=True)
    later = replace(FOUND, verdict=replace(VERDICT, processes=(hung,)))
    assert "hangs" in report.title(later) and CORRECTION not in growing.end(later)


def test_a_quoted_value_waits_until_the_state_has_shown_whether_it_is_secret():
    effect = Effect(VERDICT.culprits, Trial(("z.py::victim",)), FAILURE, 1, True, None)
    growing, found = GrowingReport(), replace(FOUND, verdict=replace(VERDICT, effects=(effect,)))
    first, last = growing.step(found), growing.end(found)
    assert "a.py::leak" in first and "total" not in first
    assert "'total'" in last and CORRECTION not in last
    assert "'total'" in GrowingReport(looks_at_state=False).step(found)
