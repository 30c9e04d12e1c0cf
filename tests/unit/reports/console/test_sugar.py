"""The logs in `sugar/`, which pytest-sugar 1.1.1 wrote with `--force-sugar --tb=short`."""

from pathlib import Path

import pytest
from report_files import ingested, prefixed, read

from whyred.reports import read_report, recall
from whyred.reports.contents import Counts

LOGS = Path(__file__).with_name("sugar")
OUTCOMES = {
    "tests/test_a.py::test_one": "passed",
    "tests/test_a.py::test_skip": "skipped",
    "tests/test_a.py::test_up": "failed",
    "tests/test_a.py::test_down": "failed",
    "tests/test_a.py::TestK::test_v[a.b]": "passed",
    "tests/test_a.py::TestK::test_v[x - y]": "failed",
    "tests/test_a.py::test_xf": "skipped",
    "tests/test_a.py::test_xp": "passed",
    **{f"tests/test_b.py::test_many[{n}]": "passed" for n in range(3)},
    "tests/test_b.py::test_both": "failed",
    "tests/test_b.py::test_last": "passed",
}
TESTS = list(OUTCOMES)


def lines_of(name):
    """A carriage return stays inside its line."""
    return (LOGS / f"{name}.log").read_bytes().decode().split("\n")


@pytest.mark.parametrize("name", ["default", "verbose", "workers", "bare", "subfolder"])
def test_a_whole_log_is_complete(name):
    summary = ingested(lines_of(name)).summary
    assert summary.counts == Counts(passed=8, failed=2, error=3, skipped=2)
    assert (summary.is_complete, summary.gap) == (True, "")


@pytest.mark.parametrize("name", ["verbose", "workers", "bare"])
def test_a_verbose_log_names_every_test(name):
    (session,) = read(lines_of(name))
    assert {each.test: each.outcome for each in session.results} == OUTCOMES


@pytest.mark.parametrize("name", ["default", "verbose", "subfolder"])
@pytest.mark.parametrize(
    ("at", "phase", "message", "line"),
    [(2, "setup", "up", 3), (3, "teardown", "down", 7), (11, "call", "assert 1 == 2", 5)],
)
def test_the_order_and_the_failure(name, at, phase, message, line):
    found = recall(read_report(LOGS / f"{name}.log"), TESTS, TESTS[at], unstable=set)
    assert (found.before, found.exact) == (tuple(TESTS[:at]), name == "verbose")
    failure = found.failure
    assert (failure.phase, failure.message, failure.frames[-1][1]) == (phase, message, line)


def test_the_order_of_workers_is_not_claimed():
    found = recall(read_report(LOGS / "workers.log"), TESTS, TESTS[5], unstable=set)
    assert (found.exact, found.parallel) == (False, True)


def test_a_line_that_is_drawn_again_or_wraps_counts_each_test_once():
    (session,) = read(lines_of("long"))
    assert session.marks == (("tests/long.py", "." * 60 + "F" + "." * 9),)
    assert (session.toolchain.python, session.toolchain.pytest) == ("3.11.7", "9.2.0")


def test_a_collection_error():
    (session,) = read(lines_of("broken"))
    (error,) = session.uncollected
    assert (error.test, error.failure.exception) == ("tests/broken.py", "ModuleNotFoundError")
    assert session.stopped_early


def test_a_crash_names_the_test_in_its_stack():
    tests = ["tests/dies.py::test_a", "tests/dies.py::test_abort"]
    found = recall(read_report(LOGS / "dies.log"), tests, None, unstable=set)
    assert (found.victim, found.before, found.failure.symptom) == (tests[1], (tests[0],), "crash")


def test_a_log_that_is_cut_off_says_so_and_invents_nothing():
    lines = lines_of("verbose")
    last = next(n for n, line in enumerate(lines) if line.startswith("Results"))
    for end in range(1, last + 2):
        (session,) = read(lines[:end])
        assert not session.is_finished
        assert {each.test for each in session.attempts} <= OUTCOMES.keys()


@pytest.mark.parametrize("name", sorted(path.stem for path in LOGS.glob("*.log")))
@pytest.mark.parametrize("prefix", ["[py312] ", "    ", "nested"])
def test_a_prefix_changes_nothing(name, prefix):
    """Some services take a carriage return for the end of a line, and others do not."""
    lines = lines_of(name)
    assert read(prefixed(lines, prefix)) == read(lines)
    assert read(prefixed("\n".join(lines).splitlines(), prefix)) == read(lines)
