"""Which jobs should have reported on a change."""

import pytest
from msgspec.structs import replace

from whyred.ci.history.model import DAY
from whyred.ci.triage.model import FileDiff, Push, RecentJobs
from whyred.ci.triage.rules.expected import absent_jobs


def pushes(*spelled):
    """Oldest first, a day apart. Each is its paths, a colon, and its jobs."""
    parts = [[side.split() for side in each.split(":")] for each in spelled]
    found = [
        Push(frozenset(paths), n * DAY, dict.fromkeys(names, n * DAY))
        for n, (paths, names) in enumerate(parts)
    ]
    return RecentJobs(tuple(found[::-1]), with_tests=frozenset({"web", "api"}))


CI = ".github/workflows/ci.yml"
BY_PATH = pushes("web/a.js: api web", "api/a.py: api", "web/b.js: api web", "api/b.py: api")
ALWAYS = pushes(*["api/a.py: api web"] * 3)


@pytest.mark.parametrize(
    ("roster", "edit", "absent"),
    [
        (ALWAYS, FileDiff("README.md"), ["web"]),
        (BY_PATH, FileDiff("web/c.js"), ["web"]),
        (BY_PATH, FileDiff("api/c.py"), []),
        (pushes("a: api", "a: api web", "a: api", "a: api", "a: api web"), FileDiff("a"), []),
        (pushes("a: api", f"{CI}: api web"), FileDiff("b"), ["web"]),
        (pushes(*["a: api web"] * 19, f"{CI}: api"), FileDiff("a"), []),
        (ALWAYS, FileDiff(CI, removed="  web:", added="  site:"), []),
        (ALWAYS, FileDiff(CI, removed="  web: 1", added="  web: 2"), ["web"]),
        (replace(ALWAYS, other_changes=(frozenset({"api"}),) * 3), FileDiff("a"), []),
        (pushes(*["a: api deploy"] * 3), FileDiff("a"), []),
    ],
    ids=[
        *("always", "filter matches", "filter does not", "scheduled", "just added", "removed"),
        *("renamed here", "edited here", "on trunk alone", "no tests"),
    ],
)
def test_which_jobs_are_expected(roster, edit, absent):
    assert [job for job, _ in absent_jobs(["api"], roster, [edit], 99 * DAY)] == absent


def test_a_job_that_is_still_running_on_trunk_is_expected():
    roster = pushes("a: api web", "a: api web", "a: api")
    assert [job for job, _ in absent_jobs(["api"], roster, [], 2 * DAY + 60)] == ["web"]


NEWER = ["test (3.12)"]
CORNERS = ["CI / test (windows, 3.12)", "CI / test (linux, 3.9)"]


@pytest.mark.parametrize(
    ("job", "others", "removed", "added", "is_expected"),
    [
        ("test (3.11)", NEWER, 'python: ["3.11", "3.12"]', 'python: ["3.12"]', False),
        ("test (3.11)", NEWER, "        - 3.11", "", False),
        ("test-3.11", ["test-3.12"], "        - 3.11", "", False),
        ("test (pypy3)", NEWER, "- {os: linux, python: pypy3}", "", False),
        ("test (Minimum)", NEWER, "- name: Minimum", "", False),
        ("CI / test (windows, 3.9)", CORNERS, "- os: windows\n  python: 3.9", "", False),
        ("CI / test (windows, 3.9)", CORNERS, "- os: windows", "", True),
        ("test", ["test-windows"], "  test:", "", False),
        ("CI / Unit tests", ["CI / lint"], "    name: Unit tests", "", False),
        ("test (3.11)", NEWER, "      - run: make test", "", True),
        ("test (3.11)", NEWER, "      - run: pip download --python-version 3.11", "", True),
        ("test", ["lint"], "    needs: [test]", "", True),
        ("test (3.11)", NEWER, "  # 3.11", "", True),
        ("e2e (3.11)", ["lint"], "python-version: '3.11'", "python-version: '3.12'", True),
    ],
)
def test_only_an_edit_to_the_job_itself_excuses_it(job, others, removed, added, is_expected):
    ran = dict.fromkeys([job, *others], 0)
    roster = RecentJobs((Push(frozenset("a"), 0, ran),) * 3, with_tests=frozenset(ran))
    absent = list(absent_jobs(others, roster, [FileDiff(CI, removed, added)], DAY))
    assert bool(absent) == is_expected
