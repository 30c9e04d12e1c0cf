"""Logs of unittest and Django."""

import pytest

from whyred.reports import guess_victim, read_report, recall

THICK, THIN = "=" * 70, "-" * 70
LOCAL = [f"app/test_{n}.py::T::test_{m}" for n in "ab" for m in "xy"]
VERBOSE = f"""\
Found 4 test(s).
  Applying app.0001_initial...test_x (app.test_b.T.test_x) ... skipped 'later'
test_y (app.test_b.T.test_y)
Says what it does (in.words) ... some output
ok
test_x (app.test_a.T.test_x) ...
  test_x (app.test_a.T.test_x) (n=1) ... ERROR
  test_x (app.test_a.T.test_x) (n=2) ... FAIL
test_y (app.test_a.T.test_y) ... ok

{THICK}
ERROR: test_x (app.test_a.T.test_x) (n=1)
{THIN}
Traceback (most recent call last):
  File "/ci/app/test_a.py", line 7, in test_x
    rates["eu"]
KeyError: 'eu'

{THICK}
FAIL: test_x (app.test_a.T.test_x) (n=2)
{THIN}
Traceback (most recent call last):
  File "/ci/app/test_a.py", line 8, in test_x
    self.fail()
AssertionError: None

{THIN}
Ran 4 tests in 0.018s

FAILED (failures=1, errors=1, skipped=1)
Used shuffle seed: 42 (generated)
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "ci.log").write_text(text)
        return read_report(tmp_path / "ci.log")

    return read


def quiet(title, function="test_y"):
    traceback = f'Traceback (most recent call last):\n  File "t.py", line 3, in {function}\nOSError'
    end = f"{THIN}\nRan 4 tests in 0,1s\n\nFAILED (errors=1)\n"
    return f"...E\n{THICK}\n{title}\n{THIN}\n{traceback}\n\n{end}"


@pytest.mark.parametrize(
    "prefix", ["", "2026-06-01T10:00:{:02}.0000000Z ", "web-1  | ", "[py311] step {} > "]
)
@pytest.mark.parametrize("is_before_3_11", [False, True])
def test_a_verbose_log_gives_the_order_and_the_first_failure(read, prefix, is_before_3_11):
    text = VERBOSE.replace(".test_x)", ")").replace(".test_y)", ")") if is_before_3_11 else VERBOSE
    report = read("".join(f"{prefix.format(n)}{x}\n" for n, x in enumerate(text.splitlines())))
    run = recall(report, LOCAL, None, unstable=set)
    assert (run.victim, run.before, run.exact) == (LOCAL[0], tuple(LOCAL[2:]), True)
    assert (run.failure.exception, run.failure.frames) == ("KeyError", (("/ci/app/test_a.py", 7),))
    assert guess_victim(report) == "app.test_a.T.test_x"
    assert report.main.is_djangos and report.shuffle.django_seed == 42


@pytest.mark.parametrize(
    ("title", "victim", "phase"),
    [
        ("ERROR: test_y (app.test_b.T.test_y)", 3, None),
        ("ERROR: test_y (test_b.T.test_y)", 3, None),
        ("ERROR: setUpClass (app.test_b.T)", 2, "setup"),
        ("ERROR: tearDownModule (app.test_a)", 1, "teardown"),
    ],
)
def test_a_quiet_log_leaves_the_order_to_the_collection(read, title, victim, phase):
    run = recall(read(quiet(title)), LOCAL, None, unstable=set)
    assert (run.victim, run.before, run.exact) == (LOCAL[victim], tuple(LOCAL[:victim]), False)
    assert run.failure.phase == phase


@pytest.mark.parametrize("place", ["_FailedTest.app.test_b", "_FailedTest"])
def test_a_module_that_cannot_be_imported(read, place):
    report = read(quiet(f"ERROR: app.test_b (unittest.loader.{place})"))
    assert [each.test for each in report.main.uncollected] == ["app.test_b"]


def test_a_crash_is_blamed_on_the_test_that_never_ended(read):
    lines = "test_x (app.test_a.T.test_x) ... ok\ntest_y (app.test_a.T.test_y) ... "
    run = recall(read(f"{lines}Fatal Python error: Aborted\n"), LOCAL, None, unstable=set)
    assert (run.victim, run.failure.symptom) == (LOCAL[1], "crash")


def test_a_log_that_names_fewer_tests_than_it_counts_gives_no_exact_order(read):
    run = recall(read(VERBOSE.replace("Ran 4", "Ran 5")), LOCAL, None, unstable=set)
    assert not run.exact
