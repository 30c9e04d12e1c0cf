"""The pages of commits, pull requests and the merge queue."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.history.opening import opened
from whyred.ci.history.reading import Reader
from whyred.ci.trends.workflow import HistoryScope
from whyred.ci.triage import render
from whyred.core import git
from whyred.forge import ledger
from whyred.forge.bot.assessment import assess
from whyred.forge.bot.evidence import evidence_on
from whyred.forge.bot.model import Ticket
from whyred.forge.model import CheckSnapshot
from whyred.frontends.web.overview import Document, NotFound, rules
from whyred.frontends.web.overview.commits import (
    describe_commits,
    load_grid,
    open_reader,
    trunk_names,
)
from whyred.frontends.web.overview.model import Cell
from whyred.frontends.web.overview.tests import diagnoses_of
from whyred.reports.contents import ENDINGS, Run

MOST_RUNS, MOST_LISTED, MOST_FAILURES = 500, 30, 500


def commit(scope: HistoryScope, name: str, target: str | None = None) -> Document:
    with opened(scope.settings.db, scope.project) as store:
        with store.reading() as connection:
            reader = Reader(connection)
            name = _full_name(reader, scope, name)
            records = reader.failing_records(reader.runs_on([name]))
            cells = load_grid(reader, scope, [name], records)[name]
            snapshot = ledger.SNAPSHOTS.get(connection, name)
            pulls = ledger.PULLS.find(connection, subject=name)
            failing = {test for record in records for test in record.entries}
            diagnoses = diagnoses_of(reader, sorted(failing)[:MOST_FAILURES], name)
        target = target or next((each.target for each in pulls), None)
        seen = rules.without_finished_jobs(snapshot or CheckSnapshot(name, 0), records)
        done = evidence_on(store, scope.project, scope.settings, seen, target).triage()
    found = assess(done, seen, scope.settings.triage)
    done = found.triage if snapshot else done
    numbers = {each.number for each in pulls} | {record.run.pull_request for record in records}
    # The files that triage has read are not on the reader's machine.
    failures, retried = (
        tuple(replace(each, source="") for each in some[:MOST_FAILURES])
        for some in (done.failures, done.retried)
    )
    return {
        **asdict(describe_commits(scope, [name])[0]),
        "pull_requests": sorted(filter(None, numbers)),
        "headline": render.headline(done),
        "triage": render.as_document(replace(done, failures=failures, retried=retried)),
        "waiting": found.waiting if snapshot else (),
        "diagnoses": diagnoses,
        "jobs": [
            {"job": job, "state": cell.state, "attempts": _attempts(records, job)}
            for job, cell in sorted(cells.items(), key=lambda e: (e[1].state == "passed", e[0]))
        ],
    }


def pull(scope: HistoryScope, number: int) -> Document:
    with open_reader(scope) as reader:
        known = ledger.PULLS.get(reader.connection, number)
        runs = reader.latest_runs(MOST_RUNS, pull_request=number)
        tickets = ledger.TICKETS.find(reader.connection, subject=str(number))
        place = next((each for each in _queue(reader) if each["pull_request"] == number), None)
    pushed = list(dict.fromkeys(run.commit for run in runs[::-1]))[::-1]
    if not (commits := list(dict.fromkeys([known.head, *pushed] if known else pushed))):
        raise NotFound(f"the history has no pull request {number}", "ingest its runs with --pr")
    return {
        "pull_request": number,
        **{
            key: getattr(known, key, None) for key in ("title", "author", "state", "target", "link")
        },
        "queue": place,
        "commands": [_command(each) for each in tickets[-MOST_LISTED:]],
        "earlier": commits[1:MOST_LISTED],
        "head": commit(scope, commits[0], known.target if known else None),
    }


def pulls(scope: HistoryScope) -> Document:
    """List the merge queue, and the latest commit of each recent pull request and branch."""
    with open_reader(scope) as reader:
        latest: dict[object, Run] = {}
        trunk = trunk_names(scope)
        for run in reader.latest_runs(MOST_RUNS):
            if run.pull_request or run.branch not in trunk:
                latest.setdefault(run.pull_request or run.branch or run.commit, run)
        runs = list(latest.values())[:MOST_LISTED]
        commits = list(dict.fromkeys(run.commit for run in runs))
        grid = load_grid(reader, scope, commits, reader.failing_records(reader.runs_on(commits)))
        numbers = [run.pull_request for run in runs]
        titles = {p.number: p.title for p in ledger.PULLS.among(reader.connection, numbers)}
        queue = _queue(reader)
    subjects = {each.commit: each.subject for each in describe_commits(scope, commits)}
    changes = [
        {
            "pull_request": run.pull_request,
            "title": titles.get(run.pull_request or 0) or subjects[run.commit],
            **{key: getattr(run, key) for key in ("branch", "commit", "at")},
            "state": rules.worst([*grid[run.commit].values(), Cell("passed")]).state,
        }
        for run in runs
    ]
    return {"queue": queue, "changes": changes}


def _full_name(reader: Reader, scope: HistoryScope, name: str) -> str:
    if reader.runs_on([name]) or ledger.PULLS.find(reader.connection, subject=name):
        return name
    if found := git.resolved(scope.project, name) or reader.commit_starting(name):
        return found
    raise NotFound(f"there is no commit {name}", "check its name")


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


def _queue(reader: Reader) -> list[Document]:
    tickets = sorted(ledger.TICKETS.find(reader.connection, is_open=True), key=lambda t: t.id)
    merges = [each for each in tickets if each.command.verb == "merge" and not each.result]
    merges.sort(key=lambda each: each.awaits_approval)
    return [
        {
            "pull_request": each.pull,
            **{key: getattr(each, key) for key in ("target", "user", "at")},
            "place": sum(other.target == each.target for other in merges[: n + 1]),
            "testing": each.candidate or None,
        }
        for n, each in enumerate(merges)
    ]


def _command(ticket: Ticket) -> Document:
    command = ticket.command
    flags = {"-f": command.is_forced, "-i": command.ignores, "-r": command.rebases}
    kept = "user", "at", "link", "result", "head", "landed", "approvers", "excused", "overridden"
    return {
        "command": " ".join([command.verb, *(flag for flag, is_set in flags.items() if is_set)]),
        "reason": command.reason,
        **{key: getattr(ticket, key) for key in kept},
    }
