"""The page of a commit: its verdict, the causes of its failures, and its jobs."""

from collections.abc import Container, Sequence
from itertools import takewhile

from msgspec.structs import asdict, replace

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.triage import render
from whyred.ci.triage.model import Triage, Triaged
from whyred.core import git
from whyred.forge import ledger
from whyred.frontends.web.overview import Document, NotFound, causes
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.model import STATES
from whyred.frontends.web.overview.paging import Pager, Sorts
from whyred.frontends.web.overview.rules import state_of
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
    failures = pager.cut("failures", listed, FAILURES, SORTS)
    retried = pager.cut("retried", done.retried, 50, SORTS)
    explained = _explained(view, details)
    by_root = grouped(explained, lambda failure: explained[failure].found.root).values()
    red = {each for each in explained if state_of(each, is_on_trunk=is_on_trunk) == "failed"}
    red.difference_update(done.retried)
    found: list[Document] = [
        explained[some[0]].as_document()
        | {"tests": tests[:MOST_NAMED], "count": len(tests), "red": not red.isdisjoint(some)}
        for some in by_root
        for tests in [list(dict.fromkeys(each.test for each in some))]
    ]
    found.sort(key=lambda each: (not each["red"], -each["count"]))
    groups = takewhile(lambda group: len(group[1]) > 1, details.by_error.items())
    shared = [group for group in groups if group[0]]
    records = reader.records(reader.runs_on([name]), {})
    numbers = {record.run.pull_request for record in records}
    numbers |= {each.number for each in ledger.PULLS.about(reader.connection, [name])}
    blamed = causes.blaming(view, name) if is_on_trunk else []
    shown = [each["diagnosis"] for each in found if each["red"]]
    return {
        **asdict(view.describe([name])[0]),
        "pull_requests": sorted(filter(None, numbers)),
        "on_trunk": is_on_trunk,
        "state": verdict.state,
        "headline": verdict.headline,
        "triage": _triage_document(view, done, failures, retried, explained),
        "waiting": verdict.waiting,
        "diagnoses": {
            each.test: explained[each].stored.document
            for each in (*retried, *failures)
            if each in explained
        },
        "causes": pager.cut("causes", found, GROUPS, {"count": None}),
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


def _explained(view: View, details: Details) -> dict[Triaged, causes.Explanation]:
    explainer = causes.Explainer(view, details.names, details.triage.commit)
    return {
        each: found
        for test in explainer.by_test
        for each in details.by_test[test]
        if (found := explainer.explain(test, each.job, each.error, each.ruling.kind))
    }


def _triage_document(
    view: View,
    done: Triage,
    failures: Sequence[Triaged],
    retried: Sequence[Triaged],
    explained: Container[Triaged],
) -> Document:
    """Return the whole triage's verdict, with one page of its failures."""
    # The files that triage has read are not on the reader's machine.
    failing, passed = (
        tuple(replace(f, source="", cd=view.layout.clone.cd_prefix(f.test)) for f in some)
        for some in (failures, retried)
    )
    document = render.as_document(replace(done, failures=failing, retried=passed))
    for key, some in (("failures", failures), ("retried", retried)):
        for each, failure in zip(document[key], some, strict=True):
            each["diagnosed"] = failure in explained
    return document | {"blocks": done.blocks}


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
