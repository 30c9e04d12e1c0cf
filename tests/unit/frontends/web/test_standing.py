"""What is red on a branch, since when, and which jobs still count."""

import pytest

from whyred.frontends.web.overview import standing
from whyred.frontends.web.overview.model import JobVerdict
from whyred.frontends.web.overview.silent_jobs import Reported, silences

HOUR = 3600
VERDICTS = {
    ".": JobVerdict("passed"),
    "b": JobVerdict("failed", ("",), ("It does not build.",), is_partial=True),
    "y": JobVerdict("failed", ("y",), ("error y",)),
    "N": JobVerdict("failed", ("x",), ("error x",), new=("x",)),
    "o": JobVerdict("failed", ("x",), ("error x",), old=("x",)),
    "x": JobVerdict("failed", ("x",), ("error x",)),  # Triage cannot tell.
}


@pytest.mark.parametrize(
    ("line", "since", "good", "suspects"),
    [
        ("..Noo", 2, 1, [2]),
        (".  x o", 3, 0, [1, 2, 3]),
        (".yyNo", 3, 2, [3]),
        (".NoNo", 3, 2, [3]),  # It began to fail in another way.
        ("xoo", 0, None, [0]),
        (".Nbo", 1, 0, [1]),
        (".Nyo", 1, 0, [1]),  # Another failure stopped the run before it.
        (".bx", 2, 0, [1, 2]),
    ],
)
def test_a_breakage_begins_where_its_own_failure_does(line, since, good, suspects):
    """A letter for each commit, oldest first. A space has no results."""
    rows = {f"c{n}": {"unit": VERDICTS[each]} if each != " " else {} for n, each in enumerate(line)}
    [found] = standing.breakages(dict(reversed(rows.items())), ["unit"])
    assert (found.since, found.good) == (f"c{since}", None if good is None else f"c{good}")
    assert found.suspects == tuple(f"c{n}" for n in suspects)
    assert (found.tests, found.error) == (("x",), "error x")


@pytest.mark.parametrize(
    ("jobs", "edits_ci", "is_overdue", "is_removed"),
    [
        ({"old": "xxxxx  "}, False, False, False),
        ({"old": "xxxxxx "}, True, False, True),
        ({"old": "xxxx   "}, False, True, False),  # A path filter may skip it.
        ({"old": "xxxx   ", "new": "    xxx"}, False, True, True),
        ({"old": "xxx" + " " * 10}, False, True, True),
        ({"old": ("x" + " " * 40) * 3}, True, False, False),  # It runs at night.
        ({"old": "     x    "}, False, False, False),
        ({"slow": "xxxxx    "}, False, False, False),
    ],
)
def test_a_job_counts_until_it_has_surely_stopped(jobs, edits_ci, is_overdue, is_removed):
    name, length = next(iter(jobs)), max(map(len, jobs.values()))
    line = [
        Reported(f"c{n}", HOUR * n, frozenset({"unit", *(j for j in jobs if jobs[j][n] == "x")}))
        for n in reversed(range(length))
    ]
    found = silences(line, {"slow": 2 * HOUR}, HOUR * length, lambda _: edits_ci)[name]
    assert (found.is_overdue, found.is_removed) == (is_overdue, is_removed)
