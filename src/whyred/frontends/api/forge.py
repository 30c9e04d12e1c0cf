"""Pull CI results from a forge, and take one turn as the bot."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict, Unpack

from whyred.core.errors import UsageError
from whyred.core.settings import find_project, parse_age
from whyred.forge.bot import workflow as bot_workflow
from whyred.forge.bot.model import Action
from whyred.forge.connect import ForgeAddress, connected, find_address, read_event
from whyred.forge.model import SyncSummary
from whyred.forge.sync import workflow as sync_workflow
from whyred.frontends.api import SILENT, Observer, Progress, ignore
from whyred.frontends.api.options import project_settings


class ForgeOptions(TypedDict, total=False):
    """Which repository on which forge. What is left out comes from CI's variables, or from git."""

    forge: str | None
    forge_url: str | None
    repository: str | None


def forge_address(project: Path, options: ForgeOptions) -> ForgeAddress:
    kind, url, name = options.get("forge"), options.get("forge_url"), options.get("repository")
    return find_address(project, kind, url, name)


def sync(
    *,
    since: str | None = None,
    db: str | None = None,
    observer: Observer = SILENT,
    **options: Unpack[ForgeOptions],
) -> SyncSummary:
    project, settings = project_settings(db)
    address, age = forge_address(project, options), parse_age(since) if since else None
    with observer.progress() as progress, connected(address, _logged_sleep(progress)) as forge:
        return sync_workflow.sync(forge, project, settings, age, progress)


def take_turn(
    *,
    event: Path | None = None,
    dry_run: bool = False,
    db: str | None = None,
    log: Progress = ignore,
    on_action: Callable[[Action], None] = ignore,
    **options: Unpack[ForgeOptions],
) -> list[UsageError]:
    """Handle a webhook's payload, or else sweep. Return the errors that did not end the turn."""
    project = find_project()
    address = forge_address(project, options)
    found = event and read_event(address, event)
    turn = bot_workflow.Turn([found] if found else [], sweeps=not found, is_dry=dry_run)
    # The bot uses trunk's settings, so with `db` a mistake in the checkout's must not stop it.
    db, mirror = db or project_settings()[1].db, bot_workflow.mirror_path(project, address)
    with connected(address, _logged_sleep(log)) as forge:
        return bot_workflow.take_turn(forge, mirror, project, db, turn, on_action)


def _logged_sleep(log: Progress) -> Callable[[float, str], None]:
    def sleep(seconds: float, why: str) -> None:
        log(f"waiting {seconds:.0f} s for the forge, after {why}")
        time.sleep(seconds)

    return sleep
