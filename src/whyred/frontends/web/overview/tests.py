"""The pages about tests: the flaky, slow and quarantined ones, a single test, and search."""

import time
from collections.abc import Iterable
from dataclasses import replace

from whyred.ci.history import jobs
from whyred.ci.history.model import DAY
from whyred.ci.history.reading import Reader
from whyred.ci.history.schema import test_id
from whyred.ci.quarantine import render as render_quarantine
from whyred.ci.quarantine.file import quarantine_of, today
from whyred.ci.quarantine.rules import Quarantine, in_force
from whyred.ci.quarantine.workflow import QuarantineManager
from whyred.ci.shards.workflow import latest_timings
from whyred.ci.trends import render, rules
from whyred.ci.trends import workflow as trends
from whyred.ci.trends.model import Occurrence
from whyred.ci.trends.workflow import HistoryScope
from whyred.core.projects import cd_prefix
from whyred.frontends.web.overview import Document, NotFound
from whyred.frontends.web.overview.commits import open_reader, trunk_names

MOST_LISTED, COMMITS, DEPTH = 100, 50, 500
LATEST_FAILURES, SEARCHED_FAILURES = 200, 5000


def flaky(scope: HistoryScope) -> Document:
    ranking = trends.rank(scope, by_cost=True)
    found, quarantine = render.ranking_as_document(ranking, MOST_LISTED), _quarantine(scope)
    for each in found["tests"]:
        each["quarantined"] = bool(quarantine.entry_for(each["test"]))
    return found | {"count": len(ranking.tests)}


def slow(scope: HistoryScope) -> Document:
    """List the slowest and the largest tests, each in the job where it is worst."""
    rows: list[Document] = [
        {"test": test, "job": job, "seconds": timing.seconds, "memory": timing.memory}
        for job, timings in latest_timings(scope.project, scope.settings).items()
        for test, timing in timings.items()
    ]

    def worst(key: str) -> list[Document]:
        first: dict[object, Document] = {}
        for row in sorted((row for row in rows if row[key]), key=lambda r: r[key], reverse=True):
            first.setdefault(row["test"], row)
        return list(first.values())[: MOST_LISTED // 4]

    return {"slowest": worst("seconds"), "largest": worst("memory")}


def quarantined(scope: HistoryScope) -> Document:
    return render_quarantine.statuses_as_document(QuarantineManager(scope).statuses())


def one_test(scope: HistoryScope, test: str, days: int | None = None, commit: str = "") -> Document:
    """Show a test's runs. Without `days`, cover trunk's last commits, and errors of any age."""
    with open_reader(scope) as reader:
        names = reader.tests_named(test, 1)
        if test_id(test) not in names:
            raise NotFound(f"the history has no test {test}", "search for a part of its name")
        oldest = reader.first_runs(trunk_names(scope), COMMITS)[COMMITS - 1 :]
        latest = [Occurrence(*each) for each in reader.latest_failures(LATEST_FAILURES, test=test)]
    if days or not oldest:
        scope = replace(scope, since=days and days * DAY)
    else:
        scope = replace(scope, since=time.time() - oldest[0].at + 1, depth=DEPTH)
    past = trends.history_of(scope, test, commit)
    errors = past.errors if days else rules.error_groups(latest)
    entry = _quarantine(scope).entry_for(past.test)
    document = render.history_as_document(past)
    return {
        **document,
        "runs": [run | {"whole_job": jobs.whole(run["job"])} for run in document["runs"]],
        **render.search_as_document(errors, MOST_LISTED // 10),
        "days": days,
        "story": render.summary_sentences(past),
        "next": render.next_step(past, cd_prefix(past.test, scope.project, scope.project)),
        "quarantine": entry and entry.reason,
    }


def search(scope: HistoryScope, text: str) -> Document:
    if not text:
        return {"text": text, "tests": [], "errors": []}
    with open_reader(scope) as reader:
        names = reader.tests_named(text, MOST_LISTED // 2)
        found = reader.latest_failures(LATEST_FAILURES, text=text, among_last=SEARCHED_FAILURES)
        errors = rules.error_groups(Occurrence(*each) for each in found)
    listed = render.search_as_document(errors, MOST_LISTED // 2)
    return {"text": text, "tests": list(names.values()), **listed}


def diagnoses_of(reader: Reader, tests: Iterable[str], commit: str = "") -> Document:
    """Return each test's latest diagnosis."""
    names = {test_id(test): test for test in tests}
    return {names[test_id(k.test)]: k.document for k in reader.diagnoses(names, commit)[::-1]}


def causes_of(reader: Reader, tests: Iterable[str]) -> Document:
    return {test: found.get("cause") for test, found in diagnoses_of(reader, tests).items()}


def _quarantine(scope: HistoryScope) -> Quarantine:
    """Return the entries in force on any platform."""
    entries = in_force(quarantine_of(scope.project, scope.settings), today())
    return Quarantine(entries, None, "")
