"""The lists of tests: the flaky, slow, quarantined and diagnosed ones.

Most are slow to compute, so each has a function that makes it whole, and one that cuts a page.
"""

from itertools import islice

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.latest_diagnoses import latest_by_test
from whyred.ci.history.model import DAY
from whyred.ci.quarantine import render as render_quarantine
from whyred.ci.quarantine.statuses import statuses_of
from whyred.ci.shards.rules import timings
from whyred.ci.trends import render
from whyred.ci.trends import workflow as trends
from whyred.frontends.web.overview import Document
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.paging import Pager, Sorts
from whyred.reports.contents import Run

LISTED, SLOWEST = 100, 25
SLOW_DAYS, SLOW_COMMITS, MOST_COMMITS = 14, 3, 1000


def _name(row: Document) -> str:
    return str(row["test"])


def all_flaky(view: View) -> Document:
    ranking = trends.rank(view.scope, by_cost=True)
    found = render.ranking_as_document(ranking, len(ranking.tests))
    quarantine = view.quarantine()
    for each in found["tests"]:
        each["quarantined"] = bool(quarantine.entry_for(each["test"]))
    return found | {"count": len(ranking.tests), "diagnosed": len(view.reader.diagnosed_tests())}


def flaky(whole: Document, pager: Pager) -> Document:
    sorts: Sorts[Document] = {
        "cost": None,
        "rate": lambda row: -row["rate"],
        "last": lambda row: -row["last_at"],
        "name": _name,
    }
    worst = max(whole["tests"], key=lambda row: row["low"], default=None)
    shown = pager.cut("tests", whole["tests"], LISTED, sorts)
    return whole | {"tests": shown, "worst_left_out": None if worst in shown else worst}


def all_slow(view: View) -> Document:
    """List the slowest and the largest tests, each in the job where it is worst."""
    on_trunk = (each for each in view.layout.trunk if each in view.layout.first_at)
    runs = view.reader.runs_on(islice(on_trunk, MOST_COMMITS))
    is_on_trunk = bool(runs := [run for run in runs if not run.pull_request])
    runs = runs or [run for run in view.reader.latest_runs(MOST_COMMITS) if not run.pull_request]
    recent = (run for run in runs if run.at >= runs[0].at - SLOW_DAYS * DAY)
    rows: list[Document] = [
        {"test": test, "job": job, "seconds": timing.seconds, "memory": timing.memory}
        for job, own in grouped(recent, lambda run: jobs.whole(run.job)).items()
        for test, timing in timings.timings(view.reader.whole_records(_latest(own))).items()
    ]

    def worst(key: str) -> list[Document]:
        first: dict[object, Document] = {}
        for row in sorted((row for row in rows if row[key]), key=lambda r: r[key], reverse=True):
            first.setdefault(row["test"], row)
        return list(first.values())

    return {"slowest": worst("seconds"), "largest": worst("memory"), "on_trunk": is_on_trunk}


def _latest(newest_first: list[Run]) -> list[Run]:
    commits = list(dict.fromkeys(run.commit for run in newest_first))[:SLOW_COMMITS]
    return [run for run in reversed(newest_first) if run.commit in commits]


def slow(whole: Document, pager: Pager) -> Document:
    return whole | {
        key: pager.cut(key, whole[key], SLOWEST, {first: None, "name": _name})
        for key, first in (("slowest", "time"), ("largest", "memory"))
    }


def all_quarantined(view: View) -> Document:
    statuses = statuses_of(view.verdicts.rules.quarantine, view.scope)
    return render_quarantine.statuses_as_document(statuses)


def quarantined(whole: Document, pager: Pager) -> Document:
    sorts: Sorts[Document] = {
        "file": None,
        "name": _name,
        "passes": lambda row: -row["passes"],
        "expiry": lambda row: row["probation_until"] or row["expires"] or "never",
    }
    return whole | {"tests": pager.cut("tests", whole["tests"], 5 * LISTED, sorts)}


def diagnosed(view: View, pager: Pager) -> Document:
    stored = latest_by_test(view.reader.diagnoses(view.reader.diagnosed_tests()))
    rows = [
        {"test": test, "commit": each.commit, "at": each.at, "diagnosis": each.document}
        for test, each in stored.items()
    ]
    sorts: Sorts[Document] = {
        "last": None,
        "cause": lambda row: str(row["diagnosis"].get("cause")),
        "name": _name,
    }
    return {"tests": pager.cut("tests", rows, LISTED, sorts)}
