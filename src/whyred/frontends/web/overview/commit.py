"""The page of a commit: its verdict, the causes of its failures, and its jobs."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import asdict, replace

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.triage import render
from whyred.ci.triage.model import Triaged
from whyred.core import git
from whyred.forge import ledger
from whyred.frontends.web.overview import Document, NotFound, causes
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.model import STATES
from whyred.frontends.web.overview.paging import Pager, Sorts
from whyred.frontends.web.overview.verdicts import Details
from whyred.reports.contents import ENDINGS

FAILURES, GROUPS, MOST_NAMED = 500, 10, 5
SORTS: Sorts[Triaged] = {"class": None, "test": lambda f: f.test or "", "job": lambda f: f.job}


def commit(view: View, name: str, pager: Pager, error: str = "") -> Document:
    """With `error`, list only the failures of that group."""
    name = _full_name(view, name)
    details, reader = view.verdicts.details(name), view.reader
    verdict, done, is_on_trunk = details.verdict, details.triage, name in view.layout.places
    listed = details.by_error.get(error, ()) if error else done.failures
    # The files that triage has read are not on the reader's machine.
    failures, retried = (
        tuple(replace(each, source="") for each in pager.cut(key, some, size, SORTS))
        for key, some, size in (("failures", listed, FAILURES), ("retried", done.retried, 50))
    )
    explained = _explained(view, details)
    by_root = list(grouped(explained, lambda test: explained[test].found.root).values())
    failed = (own.tests for own in verdict.jobs.values() if own.state == "failed" and explained)
    red = set[str]().union(*failed)
    by_root.sort(key=lambda tests: (red.isdisjoint(tests), -len(tests)))
    groups = takewhile(lambda group: len(group[1]) > 1, details.by_error.items())
    shared = [group for group in groups if group[0]]
    records = reader.records(reader.runs_on([name]), {})
    numbers = {record.run.pull_request for record in records}
    numbers |= {each.number for each in ledger.PULLS.about(reader.connection, [name])}
    blamed = causes.blaming(view, name) if is_on_trunk else []
    shown = [explained[tests[0]].stored.document for tests in by_root if not red.isdisjoint(tests)]
    return {
        **asdict(view.describe([name])[0]),
        "pull_requests": sorted(filter(None, numbers)),
        "on_trunk": is_on_trunk,
        "state": verdict.state,
        "headline": verdict.headline,
        "triage": render.as_document(replace(done, failures=failures, retried=retried))
        | {"blocks": verdict.blocks},
        "waiting": verdict.waiting,
        "diagnoses": {
            each.test: explained[each.test].stored.document
            for each in (*failures, *retried)
            if each.test and each.test in explained
        },
        "causes": [
            explained[tests[0]].as_document()
            | {"tests": tests[:MOST_NAMED], "count": len(tests)}
            | {"red": not red.isdisjoint(tests)}
            for tests in pager.cut("causes", by_root, GROUPS, {"count": None})
        ],
        "errors": [
            {"key": key, "error": some[0].error, "count": len(some)}
            for key, some in pager.cut("errors", shared, GROUPS, {"count": None})
        ],
        "broke": [each for each in blamed if each["diagnosis"] not in shown],
        "jobs": [
            {"job": job, "state": own.state, "attempts": _attempts(records, job)}
            for job, own in sorted(
                verdict.jobs.items(), key=lambda e: (STATES.index(e[1].state), e[0])
            )
        ],
    }


def _full_name(view: View, name: str) -> str:
    if name in view.layout.first_at or ledger.PULLS.about(view.reader.connection, [name]):
        return name
    if found := git.resolved(view.scope.project, name) or view.reader.commit_starting(name):
        return found
    raise NotFound(f"there is no commit {name}", "check its name")


def _explained(view: View, details: Details) -> dict[str, causes.Explanation]:
    explainer, found = causes.Explainer(view, details.names, details.triage.commit), {}
    for test in explainer.by_test:
        worst = details.by_test[test][0]
        if explanation := explainer.explain(test, worst.error, worst.ruling.kind):
            found[test] = explanation
    return found


def _attempts(records: Sequence[Record], job: str) -> list[Document]:
    return [
        {
            "attempt": record.run.attempt,
            "at": record.run.at,
            "tests": record.cases,
            "seconds": record.total(lambda file: file.seconds),
            "files": [
                {
                    "path": file.path,
                    "type": file.format,
                    "link": file.link or None,
                    "gap": file.gap or None,
                    "ending": file.ending and ENDINGS[file.ending.kind],
                    "line": file.ending and file.ending.number,
                    "excerpt": file.excerpt,
                }
                for file in record.files
            ],
        }
        for record in jobs.in_sequence(each for each in records if each.run.job == job)
    ]
