"""Read trunk's settings. An error in them must not stop the bot that could revert it."""

from pathlib import Path

from whyred.ci.ingest.workflow import log_rules
from whyred.ci.quarantine.file import read_quarantine
from whyred.ci.triage.model import short
from whyred.core.errors import UsageError
from whyred.core.settings import Settings, parse_duration, read_settings
from whyred.forge.mirror import Mirror

MOST_CHANGES = 20  # How many changes of the settings to look back over


def last_usable_settings(mirror: Mirror) -> tuple[Settings, UsageError | None]:
    """Return the newest valid settings, and the error in trunk's if there is one.

    The mirror is left at the commit of the settings that are returned.
    """
    if not (mistake := settings_error(mirror.path)):
        return read_settings(mirror.path), None
    for commit in mirror.before_changes(MOST_CHANGES, "*.toml"):
        mirror.check_out(commit)
        if not settings_error(mirror.path):
            hint = f"correct it; until then, the settings of {short(commit)} apply"
            return read_settings(mirror.path), UsageError(f"on trunk, {mistake}", hint)
    raise UsageError(f"on trunk, {mistake}", "correct it")


def settings_error(folder: Path) -> str:
    """Return what is wrong with the settings or the quarantine in that folder, if anything."""
    try:
        settings = read_settings(folder)
        parse_duration(settings.bot.timeout)
        log_rules(settings)
        read_quarantine(folder / settings.quarantine.file)
    except UsageError as error:
        return str(error).replace(f"{folder}/", "")
    return ""
