"""The `serve` command."""

import importlib.util
import time
from functools import partial
from pathlib import Path
from typing import Any

import click

from whyred.core.errors import UsageError
from whyred.frontends.cli import options
from whyred.frontends.cli.output import show

FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("folders", nargs=-1, type=FOLDER, metavar="[FOLDER]...")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True, metavar="N")
@click.option("--demo", is_flag=True, help="Show an invented project, from a temporary folder.")
@click.option("--bot", "has_bot", is_flag=True, help="Run the bot too, and take its webhooks.")
@click.option(
    "--poll", default="60s", show_default=True, metavar="TIME", help="Between the bot's turns."
)
@options.forge_options
@options.dry_run_option
@options.db_option
def serve(
    folders: tuple[Path, ...],
    host: str,
    port: int,
    demo: bool,
    has_bot: bool,
    poll: str,
    dry_run: bool,
    db: str | None,
    **flags: Any,
) -> int:
    """Show the history in a browser, and take uploads and webhooks.

    Each FOLDER is a repository's; the default is this one. On any address but loopback it needs
    WHYRED_READ_TOKEN and WHYRED_UPLOAD_TOKEN. Webhooks are signed with WHYRED_WEBHOOK_SECRET.
    """
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn"))):
        raise UsageError("the server is not installed", "pip install 'whyred[server]'")
    from whyred.core.settings import find_project, parse_duration, read_settings
    from whyred.forge.bot.service import BotService
    from whyred.forge.clients.finding import find_address
    from whyred.frontends.api.server import Site, name_of
    from whyred.frontends.web import serving
    from whyred.frontends.web.access import find_access

    if not has_bot and (dry_run or any(flags.values())):
        raise UsageError("--dry-run and the forge's flags are for the bot", "add --bot")
    if demo and (has_bot or folders):
        raise UsageError("--demo has a repository of its own", "leave out the folders and --bot")
    if demo:
        from whyred.frontends.demo.history import invented_project

        with invented_project() as folder:
            serving.serve(
                [Site(folder.name, folder, None, find_access("", host))], host, port, _say
            )
        return 0
    sites, timing = [], parse_duration(poll)
    for folder in folders or [find_project()]:
        name, store, watch = name_of(folder), db or read_settings(folder).db, None
        if has_bot:
            address, log = find_address(folder, **flags), partial(_log, name)
            watch = BotService(address, folder, store, log, poll=timing, is_dry=dry_run)
        sites.append(Site(name, folder, store, find_access(name, host), watch))
    serving.serve(sites, host, port, _say)
    return 0


def _say(url: str) -> None:
    show(f"Serving at {url}  (Ctrl-C stops it)")


def _log(name: str, text: str) -> None:
    from whyred.core.text import plain

    click.echo(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {name}: {plain(text)}", err=True)
