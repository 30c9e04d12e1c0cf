"""Which failures of a log are guessed to have one cause."""

from whyred.diagnosis.whole_log.grouping import groups
from whyred.reports.logged_failures import FailedTest
from whyred.reports.model import LoggedFailure


def test_many_failures_are_alike_only_if_their_error_is_known():
    def sizes(failure):
        return [len(each) for each in groups(FailedTest(f"a.py::t{n}", failure) for n in range(30))]

    assert sizes(LoggedFailure(exception="KeyError")) == [30]
    assert sizes(None) == [1] * 30
