"""The page of one test: its runs, its errors and its diagnosis."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import median

import msgspec

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.latest_diagnoses import with_patch
from whyred.ci.history.model import DAY
from whyred.ci.history.schema import test_id
from whyred.ci.trends import render, rules
from whyred.ci.trends import workflow as trends
from whyred.ci.trends.model import ErrorGroup, Occurrence, TestHistory
from whyred.ci.trends.steps import steps_up
from whyred.frontends.web.overview import Document, NotFound, causes
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.paging import Pager, Sorts

COMMITS, ERRORS = 50, 10
LEAST_RISES = {"seconds": 0.5, "memory": 32 * 2**20}
ERROR_SORTS: Sorts[ErrorGroup] = {
    "count": None,
    "last": lambda each: -each.last.at,
    "first": lambda each: -each.first.at,
}


def one_test(
    view: View, test: str, pager: Pager, days: int | None = None, commit: str = ""
) -> Document:
    """Without `days`, cover trunk's last commits, and errors of any age."""
    is_stored = test_id(test) in view.reader.tests_named(test, 1)
    past = (
        _history(view, test, days, commit)
        if is_stored
        else TestHistory(test, (), (), None, None, ())
    )
    # A culprit may be known only from its victim's diagnosis.
    named_by = [] if past.occurrences or not test else list(causes.naming(view, test, commit))
    if not (is_stored or named_by):
        raise NotFound(f"the history has no test {test}", "search for a part of its name")
    every = (Occurrence(*each) for each in view.reader.failures_of(past.test))
    errors = pager.cut(
        "errors", past.errors if days else rules.error_groups(every), ERRORS, ERROR_SORTS
    )
    if past.diagnoses:
        own = [each for each in past.diagnoses if each.commit == commit] or past.diagnoses
        others = (each for each in past.diagnoses if each is not own[0])
        past = msgspec.structs.replace(past, diagnoses=(with_patch(own), *others))
    document = render.history_as_document(past)
    runs = [run | {"whole_job": jobs.whole(run["job"])} for run in document["runs"]]
    entry = view.quarantine().entry_for(past.test)
    return {
        **document,
        "runs": runs,
        "cut_at": past.cut_at,
        "steps": list(_steps(view, runs)),
        **render.search_as_document(errors, len(errors)),
        "named_by": [each.as_document() for each in named_by if each.stored.test != past.test],
        "days": days,
        "story": render.summary_sentences(past),
        "next": render.next_step(past, view.layout.clone.cd_prefix(past.test)),
        "quarantine": entry and entry.reason,
    }


def _history(view: View, test: str, days: int | None, commit: str) -> TestHistory:
    times = (at for each in view.layout.trunk if (at := view.layout.first_at.get(each)))
    latest = list(islice(times, COMMITS))
    if days or len(latest) < COMMITS:
        return trends.history_of(replace(view.scope, since=days and days * DAY), test, commit)
    scope = replace(view.scope, since=time.time() - min(latest) + 1)
    return trends.history_of(scope, test, commit)


def _steps(view: View, runs: Sequence[Document]) -> Iterator[Document]:
    """Yield the trunk commits from which the test has been slower or larger in a job."""
    places = view.layout.places
    passes = (run for run in runs if run["commit"] in places and run["status"] == "passed")
    for job, own in grouped(passes, lambda run: run["whole_job"]).items():
        for key, least_rise in LEAST_RISES.items():
            by_commit = grouped((run for run in own if run[key]), lambda run: run["commit"])
            line = sorted(by_commit, key=places.__getitem__, reverse=True)
            values = [median(run[key] for run in by_commit[commit]) for commit in line]
            for at, before, after in steps_up(values, least_rise):
                yield {
                    "job": job,
                    "measure": key,
                    "commit": line[at],
                    "previous": line[at - 1],
                    "suspects": places[line[at - 1]] - places[line[at]],
                    "at": by_commit[line[at]][0]["at"],
                    "before": before,
                    "after": after,
                }
