"""Line prefixes, on logs that are short enough to write out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_files import SHOP, STAMP, ingested, prefixed, read, sessions_of


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab1 2.:-_[]()|>#/*\\\t", max_size=20))
def test_any_prefix_changes_nothing(prefix):
    lines = [
        "=== test session starts ===",
        "collected 2 items",
        "a.py::test_a PASSED [ 50%]",
        "a.py::test_b FAILED [100%]",
        "=== 1 failed, 1 passed in 0.12s ===",
    ]
    assert read(prefixed(lines, f"{prefix} ")) == read(lines)


def test_a_path_with_a_space_is_no_prefix():
    (session,) = read(["my tests/a.py::one PASSED [ 50%]", "my tests/a.py::two FAILED [100%]"])
    assert [each.test for each in session.attempts] == ["my tests/a.py::one", "my tests/a.py::two"]


@pytest.mark.parametrize("prefix", ["[py312] ", "ISO time", "- ", "counter on the right"])
def test_a_list_of_ids_may_have_a_prefix(tmp_path, prefix):
    (session,) = sessions_of(tmp_path, "\n".join(prefixed(SHOP, prefix)).encode())
    assert [each.test for each in session.attempts] == SHOP


@pytest.mark.parametrize(
    "prefix",
    [
        *("ISO time", "logging's time", "time and two spaces", "named days", "growing column"),
        *("#12 3.456 ", f"[{STAMP}] ", f"{STAMP} 01O ", f"test\tRun tests\t{STAMP} "),
    ],
)
def test_a_job_without_pytest_loses_its_stamps(prefix):
    ending = ingested(prefixed(["cc a.c", "a.c:3:1: error: unknown type"], prefix)).summary.ending
    assert (ending.kind, ending.line, ending.number) == ("build", "a.c:3:1: error: unknown type", 2)
