"""The commands that fill, read and maintain the history."""

import gc
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from whyred.core.errors import UsageError
from whyred.frontends.cli import options
from whyred.frontends.cli.output import complain, show

NUMBER = click.IntRange(1, 10**9)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", shell_complete=options.paths)
@options.origin_options
@click.option("--at", metavar="TIME", help="When it ran, in ISO 8601.  [default: now]")
@click.option("--server", metavar="URL", help="Upload to `whyred serve`, with WHYRED_UPLOAD_TOKEN.")
@options.db_option
@options.json_option
def ingest(
    files: tuple[str, ...],
    at: str | None,
    server: str | None,
    db: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Add one job's reports and logs to the history.

    FILE is JUnit XML, the JSON of Jest or Vitest, a reportlog, a log or a diagnosis in JSON; or a
    folder, a glob or a zip of them. The exit status is 2 if any is refused, and the others are
    stored all the same.
    """
    from whyred.ci.history.model import RefusedFile
    from whyred.ci.ingest import render, workflow

    project, settings = options.project_settings(db)
    gc.set_threshold(100_000)  # It makes millions of objects, and hardly a cycle.
    given, outcomes = options.take_origin(flags, _moment(at)), []
    for outcome in workflow.ingest(project, settings, given, files, server):
        outcomes.append(outcome)
        if isinstance(outcome, RefusedFile):
            complain(UsageError(outcome.message, outcome.hint))
        elif not as_json:
            show(render.line(outcome))
    if told := (render.as_document if as_json else render.totals)(outcomes):
        show(told)
    return 2 if any(isinstance(each, RefusedFile) for each in outcomes) else 0


@click.command()
@click.argument("test", required=False, shell_complete=options.paths)
@click.option("--error", metavar="TEXT", help="Find the failures that say this.")
@click.option("--by", type=click.Choice(["rate", "cost"]), default="rate", help="Rank by this.")
@click.option("--since", metavar="AGE", help="Such as 7d.  [default: 30 days, or 500 runs]")
@options.only_jobs_option
@click.option("--limit", type=NUMBER, metavar="N", help="List at most N.  [default: 20; JSON: all]")
@options.db_option
@options.json_option
def history(
    test: str | None,
    error: str | None,
    by: str,
    since: str | None,
    only: tuple[str, ...],
    limit: int | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Rank the flaky tests, or show the record of TEST.

    TEST is an id, or enough of one to tell it from the others.
    """
    from whyred.ci.trends import render, workflow
    from whyred.core.projects import cd_prefix
    from whyred.core.settings import parse_age

    if test and error:
        raise UsageError("--error searches all tests", "leave out the test, or --error")
    age = parse_age(since) if since else None
    scope = workflow.HistoryScope(*options.project_settings(db), age, only)
    limit = limit or (10**9 if as_json else 20)
    if test:
        past = workflow.history_of(scope, test)
        way = cd_prefix(past.test, scope.project, Path.cwd())
        show(render.history_as_document(past) if as_json else render.history_as_text(past, way))
    elif error:
        found = workflow.search(scope, error)
        show((render.search_as_document if as_json else render.search_as_text)(found, limit))
    else:
        ranking = workflow.rank(scope, by_cost=by == "cost")
        show((render.ranking_as_document if as_json else render.ranking_as_text)(ranking, limit))
    return 0


@click.group()
def store() -> None:
    """Prune, export and import the history."""


@store.command()
@click.option("--older-than", "age", required=True, metavar="AGE", help="Such as 90d.")
@options.db_option
@options.json_option
def prune(age: str, db: str | None, as_json: bool) -> int:
    """Remove old runs. Diagnoses stay."""
    from whyred.ci.history import writing
    from whyred.ci.history.opening import opened
    from whyred.core.settings import parse_age
    from whyred.core.text import count

    before, (project, settings) = time.time() - parse_age(age), options.project_settings(db)
    with opened(settings.db, project) as history:
        removed = writing.prune(history, before)
    show({"format": 1, "removed": removed} if as_json else f"Removed {count(removed, 'run')}.")
    return 0


@store.command()
@click.argument("file", type=options.FILE)
@options.db_option
@options.json_option
def export(file: Path, db: str | None, as_json: bool) -> int:
    """Write the whole history to a new FILE; compressed, if it ends in .gz."""
    from whyred.ci.history import transfer
    from whyred.ci.history.opening import opened

    project, settings = options.project_settings(db)
    with opened(settings.db, project) as history:
        items = transfer.export(history, file)
    show(
        {"format": 1, "exported": items}
        if as_json
        else f"Wrote {items:,} reports and diagnoses to {file}."
    )
    return 0


@store.command("import")
@click.argument("file", type=options.FILE)
@options.db_option
@options.json_option
def import_(file: Path, db: str | None, as_json: bool) -> int:
    """Add an exported history to this one. What it has already counts once."""
    from whyred.ci.history import transfer
    from whyred.ci.history.opening import opened
    from whyred.forge.ledger import RECORD_TYPES

    project, settings = options.project_settings(db)
    with opened(settings.db, project, create=True) as history:
        new, known = transfer.import_(history, file, RECORD_TYPES)
    text = f"Added {new:,} reports and diagnoses; {known:,} were there already."
    show({"format": 1, "imported": new, "known": known} if as_json else text)
    return 0


def keep_diagnoses(db: str | None, documents: list[dict[str, Any]]) -> None:
    """A history that is out of reach must not change the command's own answer."""
    from whyred.ci.ingest.diagnoses import store_diagnoses

    project, settings = options.project_settings(db)
    try:
        store_diagnoses(project, settings.db, documents)
    except (UsageError, OSError) as error:
        complain(UsageError(f"the diagnosis was not kept: {error}"))


def _moment(text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if text else None
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"{text!r} is not a time", "write it as 2031-05-17T09:30Z") from None
