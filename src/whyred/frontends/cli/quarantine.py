"""The `quarantine` commands."""

from typing import Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.output import TERMINAL, show

apply_option = click.option("--apply", is_flag=True, help="Write that to the quarantine file.")
owner_option = click.option(
    "--owner",
    metavar="NAME",
    help="Who will fix it.  [default: git's user; for suggest, CODEOWNERS]",
)


@click.group(invoke_without_command=True)
@options.db_option
@options.json_option
@click.pass_context
def quarantine(context: click.Context, db: str | None, as_json: bool) -> Any:
    """Manage the tests that run but cannot fail a job. By default, list them."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"db": db, "as_json": as_json}}
        return None
    return context.invoke(list_, db=db, as_json=as_json)


@quarantine.command("list")
@options.db_option
@options.json_option
def list_(db: str | None, as_json: bool) -> int:
    """Show each entry, its progress toward release, and whether it is stale or has expired."""
    from whyred.ci.quarantine import render
    from whyred.frontends.api import quarantine as api

    found = api.statuses(db)
    show((render.statuses_as_document if as_json else render.statuses_as_text)(found))
    return 0


@quarantine.command()
@click.argument("test", shell_complete=options.paths)
@click.option("--reason", required=True, metavar="TEXT")
@owner_option
@click.option(
    "--platform",
    "platforms",
    multiple=True,
    metavar="NAME",
    help="linux, macos, windows, or a job.",
)
@click.option("--link", default="", metavar="URL", help="The issue that tracks it.")
@click.option("--expires", metavar="WHEN", help="A date, or a time such as 30d.  [default: 90d]")
@click.option("--skip", is_flag=True, help="Skip it too, as for a test that crashes or hangs.")
@options.db_option
@options.json_option
def add(as_json: bool, **flags: Any) -> int:
    """Quarantine TEST: the id of a test, or of its function, class or file."""
    from whyred.ci.quarantine import render
    from whyred.core.text import plain
    from whyred.frontends.api import quarantine as api

    entry, path = api.add(**flags)
    text = plain(f"Quarantined {entry.id} until {entry.expires}. Commit {path}.")
    show(render.entries_as_document([entry]) if as_json else text)
    return 0


@quarantine.command()
@click.argument("test", shell_complete=options.paths)
@options.db_option
@options.json_option
def remove(test: str, db: str | None, as_json: bool) -> int:
    """Remove TEST at once, without the checks of `release`."""
    from whyred.ci.quarantine import render
    from whyred.core.text import plain
    from whyred.frontends.api import quarantine as api

    removed = api.remove(test, db)
    show(render.entries_as_document(removed) if as_json else plain(f"Removed {test}."))
    return 0


@quarantine.command()
@click.option("--limit", type=click.IntRange(1), metavar="N", help="At most N.  [default: 5]")
@owner_option
@apply_option
@options.db_option
@options.json_option
def suggest(apply: bool, as_json: bool, **flags: Any) -> int:
    """List trunk's costliest flaky tests, leaving out broken ones."""
    from whyred.ci.quarantine import render
    from whyred.frontends.api import quarantine as api

    found, more = api.suggest(**flags, apply=apply)
    if as_json:
        show(render.entries_as_document(found, more=more, applied=apply))
    else:
        show(render.suggestions_as_text(found, more, applied=apply))
    return 0


@quarantine.command(cls=options.PytestCommand)
@click.argument("test", required=False, shell_complete=options.paths)
@apply_option
@options.python_option
@options.budget_option
@options.reset_option
@options.copy_server_option
@options.db_option
@options.json_option
def release(test: str | None, apply: bool, as_json: bool, **flags: Any) -> int:
    """Put on probation each test that has passed often enough, and passes its saved replay.

    With TEST, the exit status is 1 if it has to stay.
    """
    from whyred.ci.quarantine import render
    from whyred.frontends.api import quarantine as api

    found = api.release(test, **flags, apply=apply, observer=TERMINAL)
    show((render.statuses_as_document if as_json else render.statuses_as_text)(found))
    is_ready = any(each.note == "released" or each.state == "served" for each in found)
    if found and not (as_json or (apply and is_ready)):
        show("\nNothing has changed yet: --apply writes that." if is_ready else "\nNone is ready.")
    return int(bool(test) and not all(each.entry.probation_until for each in found))
