"""`sync` and `bot`, which talk to a forge, and `investigate`, which runs tests for the bot."""

from typing import Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.output import TERMINAL, show, show_error


@click.command()
@options.forge_options
@click.option("--since", metavar="AGE", help="Such as 90d.  [default: 30d]")
@options.db_option
@options.json_option
def sync(as_json: bool, **flags: Any) -> int:
    """Pull GitHub Actions runs and commit statuses into the history.

    The token comes from WHYRED_TOKEN, else from GITHUB_TOKEN or GITEA_TOKEN.
    """
    from whyred.forge.sync import render
    from whyred.frontends.api import forge as api

    show((render.as_document if as_json else render.as_text)(api.sync(**flags, observer=TERMINAL)))
    return 0


@click.command()
@options.forge_options
@click.option(
    "--event",
    type=options.FILE,
    envvar="GITHUB_EVENT_PATH",
    help="A webhook's payload.  [default: the workflow's event; without one, it checks everything]",
)
@options.dry_run_option
@options.db_option
@options.json_option
def bot(dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Run the bot once.

    It triages pull requests, carries out the commands in their comments, and maintains trunk.

    The token comes from WHYRED_TOKEN, else from GITHUB_TOKEN or GITEA_TOKEN; or it is made for the
    GitHub App in WHYRED_APP_ID and WHYRED_APP_KEY. Its settings are those on trunk.
    """
    import msgspec

    from whyred.forge.bot.model import Action
    from whyred.forge.bot.render import replies
    from whyred.frontends.api import forge as api

    def print_action(action: Action) -> None:
        actions.append(action)
        click.echo(replies.log_line(action, is_dry=dry_run), err=as_json)

    def log(text: str) -> None:
        click.echo(f"whyred: {text}", err=True)

    actions: list[Action] = []
    errors = api.take_turn(**flags, dry_run=dry_run, log=log, on_action=print_action)
    for error in errors:
        show_error(error)
    if as_json:
        facts = {"deeds": msgspec.to_builtins(actions), "errors": [str(each) for each in errors]}
        show({"format": 1, "dry_run": dry_run, **facts})
    elif not actions and not errors:
        show("Nothing to do.")
    return 2 if errors else 0


@click.command(cls=options.PytestCommand)
@click.argument("files", nargs=-1, metavar="[REPORT]...", shell_complete=options.paths)
@click.option("--server", metavar="URL", help="Upload the results, with WHYRED_UPLOAD_TOKEN.")
@options.runner_option
@options.trial_options
@options.db_option
@options.json_option
def investigate(server: str | None, as_json: bool, **flags: Any) -> int:
    """Run the experiments that the bot needs, in a CI job that has no token.

    It diagnoses the failures in each REPORT. With none, it does what the bot has requested: it
    diagnoses and patches the most costly flaky tests, and replays those that may be fixed.
    """
    from whyred.ci.investigation import render
    from whyred.frontends.api import investigation as api

    found = api.investigate(**flags, observer=TERMINAL)
    show((render.as_document if as_json else render.as_text)(found))
    api.hand_over(found, server, flags["db"], TERMINAL)
    return 0
