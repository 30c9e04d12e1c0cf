"""The search page: tests, errors and pull requests."""

import re
from itertools import islice

from whyred.ci.history import searching
from whyred.ci.history.bot_log import COMMITS
from whyred.ci.trends import render, rules
from whyred.ci.trends.model import Occurrence
from whyred.forge import ledger
from whyred.frontends.web.overview import Document, changes
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.layout import Change
from whyred.frontends.web.overview.one_test import ERROR_SORTS
from whyred.frontends.web.overview.paging import Pager

LISTED, PULLS = 50, 10
MOST_TESTS, MOST_MATCHES, SEARCHED_FAILURES = 10_000, 2000, 100_000


def search(view: View, text: str, pager: Pager) -> Document:
    reader = view.reader
    names = searching.tests_with_words(reader, text, MOST_TESTS + 1)
    names = names or list(reader.tests_named(text, MOST_TESTS).values() if "::" in text else ())
    is_recent, has_older = searching.among_last(reader, SEARCHED_FAILURES)
    matches = searching.failures_with_error(reader, text, is_recent)
    found = [Occurrence(*each) for each in islice(matches, MOST_MATCHES + 1)]
    tests = pager.cut("tests", names[:MOST_TESTS], LISTED, {"name": None})
    errors = pager.cut("errors", rules.error_groups(found[:MOST_MATCHES]), LISTED, ERROR_SORTS)
    limits = {
        f"Over {MOST_TESTS:,} tests have such a name, and the rest are left out.": names[
            MOST_TESTS:
        ],
        f"The errors are counted among their last {MOST_MATCHES:,} failures.": found[MOST_MATCHES:],
        f"Only the last {SEARCHED_FAILURES:,} failures were searched.": has_older,
    }
    return {
        "text": text,
        "tests": tests,
        **render.search_as_document(errors, len(errors)),
        "changes": changes.rows(
            view, pager.cut("changes", _pulls(view, text), PULLS, changes.SORTS)
        ),
        "left_out": [sentence for sentence, applies in limits.items() if applies],
    }


def _pulls(view: View, text: str) -> list[Change]:
    numbers = {each.number for each in searching.with_title(view.reader, ledger.PULLS, text)}
    numbers |= {int(n) for n in re.findall(r"^(?:#|!|PR ?#?)?([0-9]{1,9})$", text, re.I)}
    commits = {each.commit for each in searching.with_title(view.reader, COMMITS, text)}
    found = [
        each
        for each in view.layout.changes
        if each.name in numbers or any(source.commit in commits for source in each.sources)
    ]
    without_runs = sorted(numbers - {each.name for each in found}, reverse=True)
    known = ledger.PULLS.among(view.reader.connection, without_runs)
    return [*found, *(Change("pull request", each.number, [], each.updated) for each in known)]
