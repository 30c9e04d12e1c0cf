"""The banner of a branch: whether it is red, and who broke it."""

import time
from collections.abc import Sequence
from functools import cache, partial
from itertools import islice, pairwise

from msgspec.structs import replace

from whyred.ci.history.schema import test_id
from whyred.ci.triage.edits import paths_by_commit
from whyred.ci.triage.rules.expected import CI_FILES
from whyred.frontends.web.overview import Document, standing
from whyred.frontends.web.overview.causes import Explainer
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.model import Breakage, Grid
from whyred.frontends.web.overview.silent_jobs import Reported, Silence, silences

MOST_COMMITS = 1000  # With results, among which a job's last run is looked for


def banner(view: View, line: Sequence[str], shown: Grid) -> Document:
    """`line` holds the branch's commits, newest first, and `shown` the first of them."""
    silent = _silences(view, line, shown)
    newest = next(filter(None, shown.values()), {})
    removed = {job for job, each in silent.items() if each.is_removed and job not in newest}
    # The last run of a rare job may be older than the page.
    older = {each.last for job, each in silent.items() if job not in removed} - shown.keys()
    grid = shown | view.grid([commit for commit in line if commit in older] if older else [])
    current = {job for row in grid.values() for job in row} - removed
    broken, doubts = standing.breakages(grid, current), standing.unsettled(grid, current)
    for job in {each.job for each in broken} & silent.keys() - newest.keys():
        if silent[job].is_overdue:
            broken = [each for each in broken if each.job != job]
            doubts[job] = f"It failed, and has not run on the {silent[job].missed} commits since."
    last_states = ((job, silent[job].last) for job in sorted(removed) if silent[job].last in grid)
    return {
        "state": "red" if broken else "undecided" if doubts or not newest else "green",
        "broken": [_with_blame(view, each, shown) for each in broken],
        "unsettled": list(doubts),
        "doubts": doubts,
        "retired": {job: c for job, c in last_states if grid[c][job].state != "passed"},
    }


def _silences(view: View, line: Sequence[str], shown: Grid) -> dict[str, Silence]:
    began, jobs = view.layout.first_at, view.layout.index.jobs
    reported = islice((Reported(c, began[c], jobs[c]) for c in line if c in began), MOST_COMMITS)
    lags: dict[str, float] = {}
    for commit, row in shown.items():
        for job, at in ((job, each.at) for job, each in row.items() if each.at is not None):
            lags[job] = max(lags.get(job, 0), at - began[commit])
    return silences(list(reported), lags, time.time(), cache(partial(_edits_ci, view, line)))


def _edits_ci(view: View, line: Sequence[str], since: str) -> bool:
    later = [commit for commit in line[: line.index(since)] if commit in view.layout.clone.places]
    paths = paths_by_commit(view.scope.project, later[0], len(later)) if later else {}
    return any(CI_FILES.match(path) for some in paths.values() for path in some)


def _with_blame(view: View, found: Breakage, shown: Grid) -> Breakage:
    if found.since not in shown or (found.good and found.good not in shown):
        found = replace(found, good=None, suspects=(found.since,))  # Those rows are sparse.
    neighbours = pairwise([found.good, *found.suspects]) if found.good else ()
    found = replace(found, is_exact=all(view.layout.is_parent(*each) for each in neighbours))
    if not found.tests:
        return found
    explainer = Explainer(view, {test_id(test := found.tests[0]): test}, found.since)
    if not (known := explainer.explain(test, found.job, found.error, "broken-trunk")):
        return found
    blamed = known.found.change and known.found.change.commit
    is_suspect = blamed in found.suspects or (
        not found.is_exact and blamed not in view.layout.places
    )
    return replace(found, cause=known.found.cause, guilty=blamed if blamed and is_suspect else None)
