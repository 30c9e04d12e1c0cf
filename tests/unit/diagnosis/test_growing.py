"""A report that is printed in parts."""

from msgspec.structs import replace

from whyred.diagnosis.model import Diagnosis, Verdict
from whyred.diagnosis.render import report
from whyred.diagnosis.render.growing import CORRECTION, GrowingReport
from whyred.trials.model.trial import Failure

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
