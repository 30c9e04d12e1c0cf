"""The Health page: statistics on trunk's recent commits."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from math import ceil

from whyred.ci.history.model import DAY, Record
from whyred.ci.trends.workflow import HistoryScope
from whyred.forge import ledger
from whyred.forge.bot.model import REVERT_CLASSES, Ticket
from whyred.frontends.web.overview import Document
from whyred.frontends.web.overview.commits import branch_commits, known_good, load_grid, open_reader
from whyred.frontends.web.overview.model import Commit, Grid
from whyred.frontends.web.overview.rules import worst

DAYS, MOST_COMMITS = 30, 3000
COLOURS = {"failed": "red", "infra": "red", "flaky": "flaky", "excused": "green", "passed": "green"}


def health(scope: HistoryScope, days: int = DAYS) -> Document:
    start = time.time() - days * DAY
    with open_reader(scope) as reader:
        commits = branch_commits(reader, scope, MOST_COMMITS)
        runs = reader.runs_on(each.commit for each in commits if (each.at or start) >= start - DAY)
        ran = {run.commit: run.at for run in runs}  # The first run wins: the oldest come last.
        names = [each.commit for each in commits if ran.get(each.commit, 0) >= start]
        records = reader.failing_records([run for run in runs if ran[run.commit] >= start])
        grid, good = load_grid(reader, scope, names, records), known_good(reader, scope)
        tickets = ledger.TICKETS.find(reader.connection, start)
    colours = _colours(grid)
    by_day = {_day(start + n * DAY): Counter[str]() for n in range(days + 1)}
    for commit, colour in colours.items():
        by_day.setdefault(_day(ran[commit]), Counter())[colour] += 1
    return {
        "days": days,
        "commits": _tally(Counter(colours.values())),
        "by_day": [{"day": day, **_tally(counts)} for day, counts in by_day.items()],
        **_signal_times(commits, records, colours),
        **_command_counts(tickets),
        "known_good": _known_good_lag(commits, good, ran),
    }


def _colours(grid: Grid) -> dict[str, str]:
    """Return the colour of each commit that has a verdict."""
    states = {commit: worst([*row.values()]).state for commit, row in grid.items() if row}
    return {commit: COLOURS[state] for commit, state in states.items() if state in COLOURS}


def _tally(counts: Counter[str]) -> Document:
    return {colour: counts[colour] for colour in ("red", "flaky", "green")}


def _signal_times(
    commits: Sequence[Commit], records: Iterable[Record], colours: dict[str, str]
) -> Document:
    """Measure the time from a commit until all its jobs have reported, and until one fails."""
    committed = {each.commit: each.at for each in commits if each.at and each.commit in colours}
    ends, red = defaultdict[str, dict[str, float]](dict), dict[str, float]()
    for record in sorted(records, key=lambda record: record.run.at):
        run = record.run
        if run.commit in committed and not run.job.partition(" / ")[0].endswith("(schedule)"):
            ends[run.commit].setdefault(run.job, run.at - committed[run.commit])
            has_failed = record.has_failures or any(file.ending for file in record.files)
            if has_failed and colours[run.commit] == "red":
                red.setdefault(run.commit, run.at - committed[run.commit])
    return {
        "time_to_signal": _percentiles(max(each.values()) for each in ends.values()),
        "time_to_red": _percentiles(red.values()),
    }


def _percentiles(values: Iterable[float]) -> Document | None:
    if not (ordered := sorted(each for each in values if each >= 0)):
        return None
    shares = {"median": 0.5, "p90": 0.9}
    return {name: ordered[ceil(share * len(ordered)) - 1] for name, share in shares.items()}


def _command_counts(tickets: Sequence[Ticket]) -> Document:
    merges = [each for each in tickets if each.result == "merged"]
    forced = [each for each in merges if each.command.is_forced]
    reverts = Counter(each.command.kind for each in tickets if each.result == "reverted")
    return {
        "merges": {
            "all": len(merges),
            "forced": len(forced),
            "forced_over_failures": sum(bool(each.overridden) for each in forced),
            "waived": sum(each.command.ignores and bool(each.overridden) for each in merges),
        },
        "reverts": {kind: reverts[kind] for kind in REVERT_CLASSES},
    }


def _known_good_lag(
    commits: Sequence[Commit], good: str | None, ran: dict[str, float]
) -> Document | None:
    """Return how far the known-good commit is behind trunk, in commits and in seconds."""
    if good not in (names := [each.commit for each in commits]):
        return {"commit": good, "behind": None, "seconds": None} if good else None
    behind = names.index(good or "")
    newest, own = (each.at or ran.get(each.commit, 0) for each in (commits[0], commits[behind]))
    return {"commit": good, "behind": behind, "seconds": max(newest - own, 0)}


def _day(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}"
