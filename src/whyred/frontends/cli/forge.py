"""The `sync` and `bot` commands, which talk to a forge."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.output import complain, show
from whyred.frontends.cli.progress import progress


@click.command()
@options.forge_options
@click.option("--since", metavar="AGE", help="Such as 90d.  [default: the last sync, else 30d]")
@options.db_option
@options.json_option
def sync(since: str | None, db: str | None, as_json: bool, **flags: Any) -> int:
    """Pull the results of CI from GitHub Actions, and commit statuses, into the history.

    The token comes from WHYRED_TOKEN, else from GITHUB_TOKEN or GITEA_TOKEN.
    """
    from whyred.core.settings import parse_age
    from whyred.forge.connect import connected, find_address
    from whyred.forge.sync import render, workflow

    project, settings = options.project_settings(db)
    address, age = find_address(project, **flags), since and parse_age(since)
    with progress() as say, connected(address, _pause(say)) as forge:
        done = workflow.sync(forge, project, settings, age or None, say)
    show((render.as_document if as_json else render.as_text)(done))
    return 0


@click.command()
@options.forge_options
@click.option(
    "--event",
    type=options.FILE,
    envvar="GITHUB_EVENT_PATH",
    help="A webhook's payload.  [default: the workflow's event; without one, it sweeps]",
)
@options.dry_run_option
@options.db_option
@options.json_option
def bot(event: Path | None, dry_run: bool, db: str | None, as_json: bool, **flags: Any) -> int:
    """Take one turn on the forge: triage pull requests, carry out commands, and keep up trunk.

    The token comes from WHYRED_TOKEN, else from GITHUB_TOKEN or GITEA_TOKEN; or it is made for the
    GitHub App in WHYRED_APP_ID and WHYRED_APP_KEY. Its settings are those on trunk.
    """
    import msgspec

    from whyred.core.settings import find_project
    from whyred.forge.bot import workflow
    from whyred.forge.bot.model import Action
    from whyred.forge.bot.render import replies
    from whyred.forge.clients import events
    from whyred.forge.connect import connected, find_address

    def tell(deed: Action) -> None:
        deeds.append(deed)
        click.echo(replies.log_line(deed, is_dry=dry_run), err=as_json)

    project, deeds = find_project(), list[Action]()
    address, found = find_address(project, **flags), event and events.read(event)
    turn = workflow.Turn([found] if found else [], sweeps=not found, is_dry=dry_run)
    db, folder = db or options.project_settings(db)[1].db, workflow.mirror_path(project, address)
    with connected(address, _pause(lambda text: click.echo(f"whyred: {text}", err=True))) as forge:
        errors = workflow.take_turn(forge, folder, project, db, turn, tell)
    for error in errors:
        complain(error)
    if as_json:
        facts = {"deeds": msgspec.to_builtins(deeds), "errors": [str(each) for each in errors]}
        show({"format": 1, "dry_run": dry_run, **facts})
    elif not deeds and not errors:
        show("Nothing to do.")
    return 2 if errors else 0


def _pause(say: Callable[[str], None]) -> Callable[[float, str], None]:
    def pause(seconds: float, why: str) -> None:
        say(f"waiting {seconds:.0f} s for the forge, after {why}")
        time.sleep(seconds)

    return pause
