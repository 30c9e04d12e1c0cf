"""Tell a job that has been removed or renamed from one that is slow, nightly or filtered."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from whyred.ci.history.model import DAY

MAY_MISS, LONG_GONE, LONG_SILENCE = 2, 10, 7 * DAY  # Commits beyond a job's usual gap, and seconds


class Reported(NamedTuple):
    commit: str
    at: float  # Of its first run
    jobs: frozenset[str]


class Silence(NamedTuple):
    last: str  # The job's last commit
    missed: int
    is_overdue: bool  # It has missed more commits than it usually does.
    is_removed: bool


def silences(
    line: Sequence[Reported], lags: Mapping[str, float], now: float, edits_ci: Callable[[str], bool]
) -> dict[str, Silence]:
    """Return the jobs that lack the newest commit. `edits_ci` is about the commits after one."""
    ran: dict[str, list[int]] = {}
    for n, each in enumerate(line):
        for job in each.jobs:
            ran.setdefault(job, []).append(n)
    found = {}
    for job, places in ran.items():
        if not (last := places[0]):
            continue
        # Until a job has run a few times, the commits before its first run count as a gap too.
        ends = places if places[2:] else [*places, len(line)]
        gap = max(older - newer - 1 for newer, older in pairwise(ends))
        due = [each for each in line[:last] if now - each.at >= 2 * lags.get(job, 0)]
        excess, is_overdue = len(due) - 2 * gap, len(due) > 2 * gap + MAY_MISS
        has_successor = any(other[-1] == last - 1 for other in ran.values())
        is_removed = excess > 0 and (
            excess >= LONG_GONE
            or (is_overdue and (has_successor or now - due[-1].at > LONG_SILENCE))
            or edits_ci(line[last].commit)
        )
        found[job] = Silence(line[last].commit, last, is_overdue, is_removed)
    return found
