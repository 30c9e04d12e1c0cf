"""The Health page: statistics on trunk's recent commits."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from math import ceil

from whyred.ci.history.model import DAY
from whyred.forge import ledger
from whyred.forge.bot.model import REVERT_CLASSES, Ticket
from whyred.forge.bot.red_trunk import BRANCH
from whyred.frontends.web.overview import Document
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.model import Commit, Verdict

DAYS, MOST_COMMITS = 30, 3000
COLOURS = {"failed": "red", "flaky": "flaky", "excused": "green", "passed": "green"}


def health(view: View, days: int = DAYS) -> Document:
    start, ran, connection = time.time() - days * DAY, view.layout.first_at, view.reader.connection
    recent = [commit for commit in view.layout.trunk if ran.get(commit, 0) >= start]
    verdicts = view.verdicts.of(recent[:MOST_COMMITS])
    colours = {commit: COLOURS.get(each.state, "undecided") for commit, each in verdicts.items()}
    by_day = {_day(start + n * DAY): Counter[str]() for n in range(days + 1)}
    for commit, colour in colours.items():
        by_day.setdefault(_day(ran[commit]), Counter())[colour] += 1
    closed = ledger.PULLS.holding(connection, lambda document: document.contains(BRANCH))
    merged = (p for p in closed if p.state == "merged" and p.updated >= start and not p.is_fork)
    tickets = ledger.TICKETS.find(connection, start)
    asked = {each.landed for each in tickets if each.result == "reverted"}
    return {
        "as_of": time.time(),
        "days": days,
        "commits": _tally(Counter(colours.values())),
        "left_out": len(recent) - len(verdicts),
        "by_day": [{"day": day, **_tally(counts)} for day, counts in by_day.items()],
        **_signal_times(view.describe(list(verdicts)), verdicts),
        **_command_counts(tickets),
        "unasked_reverts": sum(
            p.branch.startswith(BRANCH) and p.landed not in asked for p in merged
        ),
        "known_good": _known_good_lag(view),
    }


def _tally(counts: Counter[str]) -> Document:
    return {colour: counts[colour] for colour in ("red", "undecided", "flaky", "green")}


def _signal_times(commits: Sequence[Commit], verdicts: Mapping[str, Verdict]) -> Document:
    """Measure the time from a commit until all its jobs have reported, and until one fails."""
    to_signal, to_red = [], []
    for each in commits:
        if each.at and (verdict := verdicts[each.commit]).state in COLOURS:
            ends = [own.at for job, own in verdict.jobs.items() if own.at and not _is_nightly(job)]
            to_signal += [max(ends) - each.at] if ends else []
            is_in_time = verdict.red_at and not all(
                _is_nightly(job) for job, own in verdict.jobs.items() if own.state == "failed"
            )
            to_red += [verdict.red_at - each.at] if verdict.red_at and is_in_time else []
    return {"time_to_signal": _percentiles(to_signal), "time_to_red": _percentiles(to_red)}


def _is_nightly(job: str) -> bool:
    return job.partition(" / ")[0].endswith("(schedule)")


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


def _known_good_lag(view: View) -> Document | None:
    """Return how far the known-good commit is behind trunk, in commits and in seconds."""
    good, layout = view.known_good(), view.layout
    if not good or good not in layout.places:
        return {"commit": good, "behind": None, "seconds": None} if good else None
    ends = view.describe([layout.trunk[0], good])
    newest, own = (each.at or layout.first_at.get(each.commit, 0) for each in ends)
    return {"commit": good, "behind": layout.places[good], "seconds": max(newest - own, 0)}


def _day(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}"
