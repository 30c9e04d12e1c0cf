"""The Trunk page: a grid of commits by jobs."""

from msgspec.structs import asdict

from whyred.ci.history import jobs
from whyred.core import git
from whyred.frontends.web.overview import Document, NotFound, changes, queue, rules, standing
from whyred.frontends.web.overview.banner import banner
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.layout import Change
from whyred.frontends.web.overview.model import Grid, JobVerdict

COMMITS, MOST_ELSEWHERE = 50, 5


def trunk(
    view: View,
    start: str = "",
    branch: str = "",
    job: str = "",
    *,
    hides_green: bool = False,
    shows_shards: bool = False,
) -> Document:
    layout, line = view.layout, _line(view, start, branch)
    verdicts = view.verdicts.of(names := line[:COMMITS])
    split = {name: verdicts[name].jobs if name in verdicts else {} for name in names}
    whole = {name: rules.merge_shards(row) for name, row in split.items()}
    grid, good = split if shows_shards else whole, view.known_good()
    shown = _columns(grid, job, hides_green)
    rows = [
        {
            **asdict(each),
            "at": each.at or layout.first_at.get(each.commit),
            "known_good": each.commit == good,
            "state": verdicts[each.commit].state if each.commit in verdicts else None,
            "jobs": {name: _cell(own) for name in shown if (own := grid[each.commit].get(name))},
        }
        for each in view.describe(names)
    ]
    runs, is_first_page = view.reader.count_runs(names), not (start or branch)
    local = (each for each in layout.changes if not runs or _is_local(each))
    newest = max((layout.first_at.get(name, 0) for name in names), default=0)
    elsewhere = [each for each in local if each.at >= newest and is_first_page][:MOST_ELSEWHERE]
    return {
        "empty": not layout.first_at,
        "diagnosed": 0 if layout.first_at else len(view.reader.diagnosed_tests()),
        "branch": branch or None,
        "runs": runs,
        **banner(view, line, whole),
        "reverts": [each for each in queue.proposals(view) if each["kind"] == "revert"],
        "elsewhere": changes.rows(view, elsewhere),
        "jobs": shown,
        "commits": rows,
        "next": line[COMMITS] if len(line) > COMMITS else None,
    }


def _line(view: View, start: str, branch: str) -> list[str]:
    """Return the commits from `start` on."""
    line = view.layout.on_branch(branch) if branch else view.layout.trunk
    name = start if not start or start in line else git.resolved(view.scope.project, start)
    if start and name not in line:
        raise NotFound(f"{start} is not on {branch or 'trunk'}", "start from the newest commit")
    return line[line.index(name) :] if name else line


def _is_local(change: Change) -> bool:
    return change.kind == "edited" or (change.kind == "commit" and bool(change.sources[0].branch))


def _cell(verdict: JobVerdict) -> Document:
    tests = list(filter(None, verdict.tests[: standing.MOST_TESTS]))
    return {"state": verdict.state, "tests": tests, "error": next(iter(verdict.errors), "")}


def _columns(grid: Grid, text: str, hides_green: bool) -> list[str]:
    cells = ((job, cell) for row in grid.values() for job, cell in row.items())
    names = {job for job, cell in cells if not (hides_green and cell.state == "passed")}
    fitting = (name for name in names if text.lower() in name.lower())
    return sorted(fitting, key=lambda name: (jobs.whole(name), len(name), name))
