"""The commands that fill, read and maintain the history."""

import gc
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from whyred.core.errors import UsageError
from whyred.frontends.cli import options
from whyred.frontends.cli.output import TERMINAL, Markdown, show, show_error

NUMBER = click.IntRange(1, 10**9)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", shell_complete=options.paths)
@options.origin_options
@click.option("--at", metavar="TIME", help="When it ran, in ISO 8601.  [default: now]")
@click.option("--server", metavar="URL", help="Upload to `whyred serve`, with WHYRED_UPLOAD_TOKEN.")
@options.db_option
@options.json_option
def ingest(at: str | None, as_json: bool, **flags: Any) -> int:
    """Add one job's reports and logs to the history.

    FILE is JUnit XML, the JSON of Jest or Vitest, a reportlog, a log or a diagnosis in JSON; or a
    folder, a glob or a zip of them. The exit status is 2 if any is refused, and the others are
    still stored.
    """
    from whyred.ci.history.model import RefusedFile
    from whyred.ci.ingest import render
    from whyred.frontends.api import history as api

    gc.set_threshold(100_000)  # Reading reports makes millions of objects, and few cycles.
    origin, outcomes = options.take_origin(flags, _parse_time(at)), []
    for outcome in api.ingest(origin=origin, **flags):
        outcomes.append(outcome)
        if isinstance(outcome, RefusedFile):
            show_error(UsageError(outcome.message, outcome.hint))
        elif not as_json:
            show(render.line(outcome))
    if summary := (render.as_document if as_json else render.totals)(outcomes):
        show(summary)
    return 2 if any(isinstance(each, RefusedFile) for each in outcomes) else 0


@click.command()
@click.argument("test", required=False, shell_complete=options.paths)
@click.option("--error", metavar="TEXT", help="Find failures with this text.")
@click.option("--by", type=click.Choice(["rate", "cost"]), default="rate", help="Rank by this.")
@click.option("--since", metavar="AGE", help="Such as 7d.  [default: 30 days, or 500 runs]")
@options.only_jobs_option
@click.option("--limit", type=NUMBER, metavar="N", help="List at most N.  [default: 20; JSON: all]")
@options.db_option
@options.json_option
def history(limit: int | None, as_json: bool, **flags: Any) -> int:
    """Rank the flaky tests, or show the record of TEST.

    TEST is an id, or enough of one to tell it from the others.
    """
    from whyred.ci.trends import render
    from whyred.frontends.api import history as api

    found, limit = api.history(**flags), limit or (10**9 if as_json else 20)
    if isinstance(found, tuple):
        show(render.history_as_document(found[0]) if as_json else render.history_as_text(*found))
    elif isinstance(found, list):
        show((render.search_as_document if as_json else render.search_as_text)(found, limit))
    else:
        show((render.ranking_as_document if as_json else render.ranking_as_text)(found, limit))
    return 0


@click.command(cls=options.PytestCommand)
@options.commit_option
@click.option("--base", metavar="SHA", help="[default: where it left trunk, or its parent]")
@options.only_jobs_option
@click.option("--rerun", is_flag=True, help="Run each unknown test with and without the change.")
@options.markdown_option
@options.python_option
@options.budget_option
@options.reset_option
@options.copy_server_option
@options.db_option
@options.json_option
def triage(markdown: Path | None, as_json: bool, **flags: Any) -> int:
    """Say which failures a commit caused, from the history.

    The exit status is 0 when each is flaky or already broken on trunk, and 1 when any blocks.
    """
    from whyred.ci.triage import render
    from whyred.frontends.api import history as api

    report = Markdown(markdown, as_json)
    result = api.triage(**flags, observer=TERMINAL)
    if not report.is_printed:
        show(render.as_document(result) if as_json else render.as_text(result))
    report.write(render.as_markdown(result))
    return 1 if result.blocks else 0


@click.group()
def store() -> None:
    """Prune, export and import the history."""


@store.command()
@click.option("--older-than", "age", required=True, metavar="AGE", help="Such as 90d.")
@options.db_option
@options.json_option
def prune(age: str, db: str | None, as_json: bool) -> int:
    """Remove old runs. Diagnoses stay."""
    from whyred.core.text import count
    from whyred.frontends.api import history as api

    removed = api.prune(age, db)
    show({"format": 1, "removed": removed} if as_json else f"Removed {count(removed, 'run')}.")
    return 0


@store.command()
@click.argument("file", type=options.FILE)
@options.db_option
@options.json_option
def export(file: Path, db: str | None, as_json: bool) -> int:
    """Write the whole history to a new FILE, compressed if its name ends in .gz."""
    from whyred.frontends.api import history as api

    items = api.export(file, db)
    text = f"Wrote {items:,} reports and diagnoses to {file}."
    show({"format": 1, "exported": items} if as_json else text)
    return 0


@store.command("import")
@click.argument("file", type=options.FILE)
@options.db_option
@options.json_option
def import_(file: Path, db: str | None, as_json: bool) -> int:
    """Add an exported history to this one, skipping what it already has."""
    from whyred.frontends.api import history as api

    new, known = api.import_(file, db)
    text = f"Added {new:,} reports and diagnoses; {known:,} were there already."
    show({"format": 1, "imported": new, "known": known} if as_json else text)
    return 0


def _parse_time(text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if text else None
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"{text!r} is not a time", "write it as 2031-05-17T09:30Z") from None
