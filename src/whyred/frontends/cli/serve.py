"""The commands `serve` and `mcp`."""

import importlib.util
import time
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
@click.option("--demo", is_flag=True, help="Show a sample project, from a temporary folder.")
@click.option("--bot", is_flag=True, help="Also run the bot, and accept webhooks.")
@click.option(
    "--poll", default="60s", show_default=True, metavar="TIME", help="How often the bot polls."
)
@options.forge_options
@options.dry_run_option
@options.db_option
def serve(host: str, port: int, **flags: Any) -> int:
    """Serve the dashboard, and accept uploads and webhooks.

    Each FOLDER is a repository; the default is this one. On any address but loopback it needs
    WHYRED_READ_TOKEN and WHYRED_UPLOAD_TOKEN. Webhooks are signed with WHYRED_WEBHOOK_SECRET.
    """
    if not all(map(importlib.util.find_spec, ("cachetools", "starlette", "uvicorn"))):
        raise UsageError("the server is not installed", "pip install 'whyred[server]'")
    from whyred.frontends.api import server as api
    from whyred.frontends.web import serving

    with api.open_sites(**flags, host=host, log=_log) as sites:
        serving.serve(sites, host, port, lambda url: show(f"Serving at {url}  (Ctrl-C stops it)"))
    return 0


@click.command()
def mcp() -> int:
    """Serve diagnose, replay, triage and history to a coding agent, by MCP on standard input."""
    if not importlib.util.find_spec("mcp"):
        raise UsageError("the MCP server is not installed", "pip install 'whyred[mcp]'")
    from whyred.frontends.mcp.tools import server

    server.run("stdio")
    return 0


def _log(name: str, text: str) -> None:
    from whyred.core.text import plain

    click.echo(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {name}: {plain(text)}", err=True)
