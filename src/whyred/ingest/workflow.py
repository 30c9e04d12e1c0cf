"""From the user's paths to stored files. One that is bad does not keep the others out."""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from whyred import ci
from whyred.history.database import Store
from whyred.history.opening import opened
from whyred.history.writing import add_file
from whyred.model.errors import UsageError
from whyred.model.history import Contents, Ingested, Refusal, Run, Summary
from whyred.reports.endings import Rule
from whyred.reports.naming import Namer
from whyred.reports.signatures import storable
from whyred.reports.sources import NoReport, Source, read_contents, sources
from whyred.settings import Settings

DEFAULT_JOB = "tests"


def make_run(project: Path, given: ci.Origin, at: float | None) -> Run:
    found = ci.origin(project, given)
    if not found.commit:
        raise UsageError("these results have no commit: this is no git checkout", "pass --commit")
    names = found.commit, found.job or DEFAULT_JOB, found.build or "", found.branch or ""
    commit, job, build, branch = map(storable, names)
    when = time.time() if at is None else at
    run = Run(commit, job, found.attempt or 1, build, branch, found.pull_request, when)
    try:
        return msgspec.convert(msgspec.to_builtins(run), Run)
    except msgspec.ValidationError as error:
        raise UsageError(f"cannot store this run: {error}", "correct that flag") from None


def ingest(
    project: Path, settings: Settings, run: Run, arguments: Sequence[str]
) -> Iterator[Ingested | Refusal]:
    namer, rules = Namer(project), _rules(settings)
    with opened(settings.db, project, create=True) as store:
        for argument in arguments:
            done = (_ingest(store, run, source, namer, rules) for source in sources(argument))
            is_empty = True
            for outcome in filter(None, done):
                is_empty = False
                yield outcome
            if is_empty:
                why = "holds no report or log" if Path(argument).exists() else "matches no report"
                yield Refusal(storable(argument), f"{storable(argument)} {why}", "check the path")


def _ingest(
    store: Store, run: Run, source: Source, namer: Namer, rules: Sequence[Rule]
) -> Ingested | Refusal | None:
    name = storable(source.name)
    try:
        contents = read_contents(source, namer, rules)
    except NoReport as error:
        return Refusal(name, str(error), error.hint) if source.is_named else None
    except UsageError as error:
        # Without this mark, triage would take the files beside it for the whole job.
        mark = Summary(name, "unreadable", is_complete=False, gap="could not be read")
        add_file(store, run, Contents(mark))
        return Refusal(name, storable(str(error)), error.hint)
    return Ingested(contents.summary, add_file(store, run, contents))


def _rules(settings: Settings) -> list[Rule]:
    try:
        return [Rule(each.kind, re.compile(each.pattern), True) for each in settings.log_rules]
    except re.error as error:
        message = f"{error.pattern!r} in log-rules is not a regular expression: {error}"
        raise UsageError(message, "correct it in the settings") from None
