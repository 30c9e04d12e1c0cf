"""The repositories that a server holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from whyred.ci.history.database import default_address
from whyred.ci.trends.workflow import HistoryScope
from whyred.core.errors import UsageError
from whyred.core.settings import read_settings
from whyred.forge.bot.service import BotService
from whyred.frontends.web.access import Access


@dataclass(frozen=True)
class Site:
    name: str
    project: Path
    db: str | None
    access: Access
    watch: BotService | None = None

    def scope(self) -> HistoryScope:
        """With a bot, the commits and the settings are trunk's, as it last fetched them."""
        if not (self.watch and (self.watch.mirror / ".git" / "index").exists()):
            return HistoryScope(self.project, replace(read_settings(self.project), db=self.db))
        db, folder = self.db or default_address(self.project), self.watch.mirror
        return HistoryScope(folder, replace(read_settings(folder), db=db))


def name_of(folder: Path) -> str:
    return re.sub(r"[^\w.-]+", "-", folder.name, flags=re.A).strip("-.") or "project"


def check_apart(sites: Sequence[Site]) -> None:
    names, stores = [site.name.lower() for site in sites], [site.db for site in sites if site.db]
    if len({*names}) < len(names):
        raise UsageError("two of those folders have the same name", "rename one")
    forges = [site.watch.address for site in sites if site.watch]
    if len({*forges}) < len(forges):
        hint = "leave out --repository, so that each folder's remote names its own"
        raise UsageError("two of those folders stand for one repository", hint)
    if len({*stores}) < len(stores):
        hint = "leave out --db and WHYRED_DB, and set db in each folder's whyred.toml"
        raise UsageError("each repository needs a history of its own", hint)
