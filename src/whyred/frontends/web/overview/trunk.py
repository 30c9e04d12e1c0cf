"""The Trunk page: a grid of commits by jobs."""

from msgspec.structs import asdict, replace

from whyred.ci.history import jobs
from whyred.ci.trends.workflow import HistoryScope
from whyred.frontends.web.overview import Document, rules
from whyred.frontends.web.overview.commits import branch_commits, known_good, load_grid, open_reader
from whyred.frontends.web.overview.model import Grid
from whyred.frontends.web.overview.tests import causes_of

COMMITS, MOST_TESTS = 50, 5


def trunk(
    scope: HistoryScope,
    start: str = "",
    branch: str = "",
    job: str = "",
    *,
    hides_green: bool = False,
    shows_shards: bool = False,
) -> Document:
    with open_reader(scope) as reader:
        commits = branch_commits(reader, scope, COMMITS + 1, start, branch)
        names = [each.commit for each in commits[:COMMITS]]
        runs = reader.runs_on(names)
        split = load_grid(reader, scope, names, reader.failing_records(runs))
        whole = rules.merge_shards(split)
        broken = [replace(each, tests=each.tests[:MOST_TESTS]) for each in rules.breakages(whole)]
        causes = causes_of(reader, [test for each in broken for test in each.tests])
        good, is_empty = known_good(reader, scope), not (runs or reader.latest_runs(1))
    grid, first_run = split if shows_shards else whole, {r.commit: r.at for r in runs}
    shown = _columns(grid, job, hides_green)
    rows = [
        {
            **asdict(each),
            "at": each.at or first_run.get(each.commit),
            "known_good": each.commit == good,
            "jobs": {
                name: replace(cell, tests=cell.tests[:MOST_TESTS])
                for name in shown
                if (cell := grid[each.commit].get(name))
            },
        }
        for each in commits[:COMMITS]
    ]
    return {
        "empty": is_empty,
        "branch": branch or None,
        "runs": len(runs),
        "broken": broken,
        "unsettled": rules.unsettled(whole),
        "causes": causes,
        "jobs": shown,
        "commits": rows,
        "next": next((each.commit for each in commits[COMMITS:]), None),
    }


def _columns(grid: Grid, text: str, hides_green: bool) -> list[str]:
    cells = ((job, cell) for row in grid.values() for job, cell in row.items())
    names = {job for job, cell in cells if not (hides_green and cell.state == "passed")}
    fitting = (name for name in names if text.lower() in name.lower())
    return sorted(fitting, key=lambda name: (jobs.whole(name), len(name), name))
