"""What is red on a branch, and since when."""

import pytest

from whyred.frontends.web.overview import standing
from whyred.frontends.web.overview.model import JobVerdict


def grid(**jobs):
    """Each job has a letter for each hourly commit, oldest first: a failing test, . or a space."""

    def verdict(letter, at):
        if letter == ".":
            return JobVerdict("passed", at=at)
        test = letter.lower()
        return JobVerdict("failed", (test,), (f"error {test}",), (test,) * letter.isupper(), at=at)

    length = max(map(len, jobs.values()))
    return {
        f"c{n}": {
            job: verdict(line[n], 3600 * n + (7200 if job == "slow" else 0))
            for job, line in jobs.items()
            if line[n:][:1].strip()
        }
        for n in reversed(range(length))
    }


@pytest.mark.parametrize(
    ("job", "line", "edits_ci", "is_retired"),
    [
        ("old", "...x      ", False, True),
        ("old", ".......x  ", False, False),
        ("old", "........x ", True, True),
        ("nightly", ".  .  x   ", True, False),
        ("filtered", "     x    ", False, False),
        ("slow", ".....x    ", False, False),
    ],
)
def test_only_a_job_that_has_stopped_is_retired(job, line, edits_ci, is_retired):
    found = grid(**{job: line, "unit": "." * 10})
    assert (job in standing.retired_jobs(found, 3600 * 9, lambda _: edits_ci)) == is_retired


@pytest.mark.parametrize(
    ("line", "since", "good", "suspects"),
    [
        ("..Xxx", "c2", "c1", ("c2",)),
        (".  x x", "c3", "c0", ("c1", "c2", "c3")),
        (".yyXx", "c3", "c2", ("c3",)),
        (".xxXx", "c3", "c2", ("c3",)),  # It began to fail in another way.
        ("xxx", "c0", None, ("c0",)),
    ],
)
def test_a_breakage_begins_where_its_own_failure_does(line, since, good, suspects):
    [found] = standing.breakages(grid(unit=line), ["unit"])
    assert (found.since, found.good, found.suspects) == (since, good, suspects)
    assert (found.tests, found.error) == (("x",), "error x")
