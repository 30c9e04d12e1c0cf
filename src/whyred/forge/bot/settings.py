"""Trunk's settings. A mistake in them must not stop the bot that could revert it."""

from pathlib import Path

from whyred.ci.ingest.workflow import log_rules
from whyred.ci.quarantine.file import read_quarantine
from whyred.ci.triage.model import short
from whyred.core.errors import UsageError
from whyred.core.settings import Settings, parse_duration, read_settings
from whyred.forge.mirror import Mirror

MOST_CHANGES = 20  # To look back over


def last_usable_settings(mirror: Mirror) -> tuple[Settings, UsageError | None]:
    """With what is wrong with the newest, if anything. The mirror is left at their commit."""
    if not (mistake := settings_error(mirror.path)):
        return read_settings(mirror.path), None
    for commit in mirror.before_changes(MOST_CHANGES, "*.toml"):
        mirror.check_out(commit)
        if not settings_error(mirror.path):
            hint = f"correct it; until then, the settings of {short(commit)} hold"
            return read_settings(mirror.path), UsageError(f"on trunk, {mistake}", hint)
    raise UsageError(f"on trunk, {mistake}", "correct it")


def settings_error(folder: Path) -> str:
    try:
        settings = read_settings(folder)
        parse_duration(settings.bot.timeout)
        log_rules(settings)
        read_quarantine(folder / settings.quarantine.file)
    except UsageError as error:
        return str(error).replace(f"{folder}/", "")
    return ""
