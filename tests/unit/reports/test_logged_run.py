"""Choosing the victim and matching ids, on inputs that are short enough to write out."""

import io
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyred.core.errors import UsageError
from whyred.reports import read_report, recall, text
from whyred.reports.console import Log, read_console
from whyred.reports.model import LoggedFailure

A, B, C, D = SUITE = [f"tests/test_x.py::test_{name}" for name in "abcd"]
START = "=== test session starts ==="
SUMMARY = "=== short test summary info ==="
END = "=== 1 failed in 0.12s ==="
NOT_COLLECTED = "that the runner does not collect here with these arguments"


@pytest.fixture
def recalled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def recalled(*lines, test=None, collected=SUITE, unstable=pytest.fail):
        Path("ci").write_text("\n".join(lines), encoding="utf-8")
        return recall(read_report(Path("ci")), collected, test, unstable=unstable)

    return recalled


@pytest.mark.parametrize(
    ("lines", "test", "before"),
    [
        ([A], None, ()),
        ([B, A, A], None, (B, A)),
        ([A, B, A, C], A, (A, B)),
        ([B, C], A, (B, C)),
        ([f"{B}\0", A], None, (B,)),
        (["# order", B, "", f"  {A}  "], None, (B,)),
        (["[", f'  "{B}",', f'  "{A}"', "]"], None, (B,)),
        ([B, A, "", "=== warnings summary ===", C, "2 tests collected in 0.1s"], None, (B,)),
    ],
)
def test_lists(recalled, lines, test, before):
    found = recalled(*lines, test=test)
    assert (found.victim, found.before, found.exact) == (A, before, True)


@pytest.mark.parametrize(
    "spelling",
    [
        "tests\\test_x.py::test_{}",
        "test_x.py::test_{}",
        "backend/tests/test_x.py::test_{}",
        "../tests/test_x.py::test_{}",
        "C:\\work\\tests\\test_x.py::test_{}",
        "tests/test_x.py::test_{}@db",
        "tests/test_x.py::test_{} <- tests/base.py",
    ],
)
def test_spellings_of_an_id(recalled, spelling):
    found = recalled(START, f"{spelling.format('b')} PASSED", f"{spelling.format('a')} FAILED", END)
    assert (found.victim, found.before, found.notes) == (A, (B,), ())


def test_one_working_directory_explains_every_path(recalled):
    collected = ["test_x.py::test_a", "sub/test_x.py::test_a", "sub/test_y.py::test_b", "z.py::c"]
    found = recalled("../z.py::c", "test_x.py::test_a", "test_y.py::test_b", collected=collected)
    assert found.before == ("z.py::c", "sub/test_x.py::test_a")


def test_a_deleted_file_does_not_match_its_namesake(recalled):
    found = recalled("old/tests/test_x.py::test_c", B, A)
    assert found.before == (B,)
    assert found.notes == (
        f"Left out 1 earlier test {NOT_COLLECTED}: old/tests/test_x.py::test_c.",
    )


def test_missing_ids_get_one_note(recalled):
    found = recalled(*(f"t.py::t{n}" for n in range(5)), B, A)
    assert found.notes == (
        f"Left out 5 earlier tests {NOT_COLLECTED}: t.py::t0, t.py::t1, t.py::t2, ...",
    )


def test_a_missing_victim_names_the_nearest(recalled):
    with pytest.raises(UsageError, match="test_aa, the failing test in ci, was not") as raised:
        recalled(f"FAILED {A}a - assert 0")
    assert raised.value.hint == f"name one of the nearest tests:\n  {A}"


def test_unstable_ids_are_paired_by_position(recalled):
    collected = [f"{A}[new1]", f"{A}[added]", f"{A}[new2]", f"{B}[new]"]
    unstable = Mock(return_value={f"{A}[new1]", f"{A}[new2]", f"{B}[new]"})
    found = recalled(
        f"{A}[old1]", f"{A}[old2]", f"{B}[old]", collected=collected, unstable=unstable
    )
    assert (found.victim, found.before) == (f"{B}[new]", (f"{A}[new1]", f"{A}[new2]"))
    assert unstable.call_count == 1


def test_a_removed_parameter_needs_no_second_collection(recalled):
    assert recalled(f"{A}[1]", f"{A}[2]", B, collected=[f"{A}[1]", B]).before == (f"{A}[1]",)


def test_the_first_session_in_which_the_victim_fails(recalled):
    sessions = [(B, "PASSED"), (C, "FAILED"), (D, "FAILED")]
    lines = [x for test, word in sessions for x in (START, f"{test} PASSED", f"{A} {word}", END)]
    found = recalled(*lines)
    assert (found.before, found.notes) == ((C,), ("ci holds 3 sessions; used number 2.",))


def test_a_session_in_captured_output_is_not_the_logs_own(recalled):
    inner = [START, f"{C} FAILED", SUMMARY, f"FAILED {C}", END]
    outer = [START, f"{B} PASSED", f"{A} FAILED", "=== FAILURES ===", "___ test_a ___"]
    captured = ["--- Captured stdout call ---", *inner]
    found = recalled(*outer, *captured, SUMMARY, f"FAILED {A} - OSError: x", END)
    assert (found.victim, found.before, found.failure.exception) == (A, (B,), "OSError")


def test_a_replacement_worker_is_another_process(recalled):
    found = recalled(
        f"[gw0] [ 25%] PASSED {B} Fatal Python error: Aborted",
        f"[gw0] [ 50%] FAILED {C}",
        "replacing crashed worker gw0",
        f"[gw0] [ 75%] PASSED {D}",
        f"[gw0] [100%] FAILED {A}",
        test=A,
    )
    assert found.before == (D,)


def test_a_setup_error_after_a_pass_is_a_second_attempt(recalled):
    errors = ["=== ERRORS ===", "___ ERROR at setup of test_a ___", "E   OSError: again"]
    assert recalled(START, f"{A} PASSED", f"{A} ERROR", *errors, END).before == (A,)


def test_a_log_that_starts_late_is_filled_from_the_collection(recalled):
    found = recalled(f"{C} PASSED [ 75%]", f"{D} FAILED [100%]")
    assert (found.before, found.exact) == ((A, B, C), False)
    found = recalled(f"{C} PASSED [ 50%]", f"{D} FAILED [100%]")
    assert (found.before, found.exact) == ((C,), True)


def test_marks_that_contradict_the_collection_bring_in_the_whole_file(recalled):
    found = recalled(START, "tests/test_x.py ..F. [100%]", SUMMARY, f"FAILED {A}", END)
    assert (found.before, found.exact) == ((B, C, D), False)


def test_a_summary_of_everything_limits_the_guess(recalled):
    assert recalled(f"PASSED {A}", f"PASSED {D}", f"FAILED {C}").before == (A,)
    assert recalled(f"PASSED {D}", f"PASSED {A}", f"FAILED {C}").before == (D, A)


@pytest.mark.parametrize(
    ("message", "exception", "rest"),
    [
        ("assert [1] == [2]", "AssertionError", "assert [1] == [2]"),
        ("shop.errors.Refused: no - not y...", "Refused", "no - not y..."),
        ("KeyError", "KeyError", ""),
        ("AssertionErr...", None, ""),
        ("[XPASS(strict)] soon", None, "[XPASS(strict)] soon"),
    ],
)
def test_a_pasted_summary_line(recalled, message, exception, rest):
    found = recalled(f"FAILED {C} - {message}")
    assert (found.victim, found.before, found.exact) == (C, (A, B), False)
    assert found.failure == LoggedFailure("failure", "call", exception, rest)


def test_a_cancelled_job_is_a_hang(recalled):
    found = recalled(START, f"{B} PASSED", A, "##[error]The operation was canceled.")
    assert (found.victim, found.before, found.failure) == (A, (B,), LoggedFailure("hang"))


def test_a_test_that_did_not_fail_gets_a_note(recalled):
    lines = [START, f"{B} PASSED", f"{A} PASSED", END]
    found = recalled(*lines, test=A)
    assert (found.before, found.failure) == ((B,), None)
    assert found.notes == (f"ci shows {A} as passed, not failed.",)
    found = recalled(*lines, test=C)
    assert (found.before, found.exact) == ((B, A), False)
    assert found.notes == (f"ci does not mention {C}.",)
    with pytest.raises(UsageError, match="ci names no failing test"):
        recalled(*lines)


def test_a_long_list_of_failures_is_capped(recalled):
    with pytest.raises(UsageError, match=r"t.py::t9\n  and 2 more$"):
        recalled(*(f"FAILED t.py::t{n}" for n in range(12)))


def case(name, body="", time="0"):
    return f'<testcase classname="tests.test_x" name="test_{name}" time="{time}">{body}</testcase>'


def test_junit_that_may_be_parallel_is_not_exact(recalled):
    reordered = recalled("<testsuite>", case("b"), case("a", "<failure/>"), "</testsuite>")
    assert (reordered.before, reordered.exact) == ((B,), False)
    cases = case("a", time="0,9"), case("b", "<failure/>", time="0,9")
    overlapping = recalled('<testsuite time="1,0">', *cases, "</testsuite>")
    assert (overlapping.before, overlapping.exact) == ((A,), False)


def test_a_junit_name_that_fits_two_tests(recalled):
    lines = ["<testsuite>", case("a", "<failure/>"), "</testsuite>"]
    collected = [A, "tests.py::test_x::test_a"]
    with pytest.raises(UsageError, match="a failure that fits 2 tests"):
        recalled(*lines, collected=collected)
    assert recalled(*lines, collected=collected, test=A).failure == LoggedFailure(phase="call")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \r\n", "is empty"),
        (b"\x7fELF\0\0", "is binary"),
        (b"PK\x03\x04", "is compressed"),
        (b"Dear diary,\nsee a.py::b for more.\n", "holds no test results"),
        (b"<testsuite><", "is not well-formed XML"),
        (b"<testsuite/>", "holds no JUnit test cases"),
        (b'<!DOCTYPE x [<!ENTITY a "b">]><testsuite>&a;</testsuite>', "declares XML entities"),
        (b'{"$report_type": "SessionStart"}\nnoise\n{}', "line 2 of .* is not a reportlog record"),
        (b'```\n{"$report_type": "SessionStart"}\n```', "line 1 of .* is not a reportlog record"),
        (b"x" * 2000, "larger than the limit"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    (tmp_path / "input").write_bytes(data)
    with pytest.raises(UsageError, match=cause) as raised:
        read_report(tmp_path / "input")
    assert str(tmp_path / "input") in str(raised.value)
    assert raised.value.hint


def test_paths_that_cannot_be_read(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        read_report(tmp_path / "absent")
    with pytest.raises(UsageError, match="Is a directory"):
        read_report(tmp_path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{B}\n{A}\n".encode())))
    assert recall(read_report(Path("-")), SUITE, None, unstable=set).before == (B,)


PIECES = ["[", "]", " ", " - ", "::", "a", "@", " PASSED", " FAILED", "\\", ".py", " <- "]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_parameter_survives_a_verbose_line(parameter):
    test = f"{A}[{parameter}]"
    for line in (f"{test} PASSED  [100%]", f"[gw0] [100%] PASSED {test}"):
        (session,) = read_console(Log(f"{START}\n{line}\n{END}"))
        assert [(a.test, a.outcome) for a in session.attempts] == [(test, "passed")]
