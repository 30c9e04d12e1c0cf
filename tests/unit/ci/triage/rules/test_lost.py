"""Whether a change explains the tests that are missing from its reports."""

import pytest

from whyred.ci.triage.model import FileDiff, MissingTests
from whyred.ci.triage.rules.lost import unexplained


@pytest.mark.parametrize(
    ("test", "edit", "is_removed"),
    [
        ("cart pays by card", FileDiff("a.test.js", "it('pays by card', () => {"), True),
        (
            "cart pays by card",
            FileDiff("a.test.js", "describe('cart', (", "describe('bag', ("),
            True,
        ),
        (
            "cart pays 3 times",
            FileDiff("a.test.js", "test.each(all)('pays %d times', (n) => {"),
            True,
        ),
        ("cart pays", FileDiff("a.test.js", "it('pays', () => {", "it('pays', () => {{"), False),
        ("cart pays", FileDiff("cart.js", "import x from 'cart'"), False),
        ("t/test_a.py::TestB::test_c", FileDiff("t/test_a.py", "class TestB(Base):"), True),
        ("t/test_a.py::test_c", FileDiff("t/test_a.py", is_deleted=True), True),
        ("t/test_a.py::test_c", FileDiff("t/test_a.py", "def test_cd():"), False),
        ("t/test_a.py::test_c", FileDiff("pytest.ini", added="testpaths = u"), True),
    ],
)
def test_whether_a_change_removes_a_test(test, edit, is_removed):
    assert unexplained(MissingTests("test", "base", (test,), (edit,))) == (
        [] if is_removed else [test]
    )
