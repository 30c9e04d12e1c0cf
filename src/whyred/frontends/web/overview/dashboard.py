"""What the server remembers of a repository between pages, and each page's view of it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from whyred.ci.history.bot_log import COMMITS
from whyred.ci.history.opening import opened
from whyred.ci.history.reading import Reader
from whyred.ci.quarantine.file import quarantine_paths, read_quarantine, today
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.quarantine.rules import in_force
from whyred.ci.trends.workflow import HistoryScope
from whyred.ci.triage.settings import BaseRules
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.forge import ledger
from whyred.frontends.web.overview.clone import Clone, state_of_refs
from whyred.frontends.web.overview.index import Index
from whyred.frontends.web.overview.layout import Layout
from whyred.frontends.web.overview.model import Commit
from whyred.frontends.web.overview.verdicts import VerdictCache, Verdicts


@dataclass(frozen=True)
class View:
    """The repository as of one transaction."""

    scope: HistoryScope
    reader: Reader
    layout: Layout
    verdicts: Verdicts

    def describe(self, names: Sequence[str]) -> list[Commit]:
        """Describe commits by git, or else by what their jobs have stored."""
        known = self.layout.clone.known([git.without_edits(name) for name in names])
        lacking = (name for name in names if git.without_edits(name) not in known)
        stored = COMMITS.among(self.reader.connection, lacking)
        known |= {each.commit: Commit("", each.title, "", each.at or None) for each in stored}
        found = (known.get(n) or known.get(git.without_edits(n)) or Commit(n) for n in names)
        return [Commit(n, c.subject, c.author, c.at) for n, c in zip(names, found, strict=True)]

    def known_good(self) -> str | None:
        name = self.scope.settings.bot.known_good
        if tip := name and self.layout.clone.tip_of(name):
            return tip
        return next((p.commit for p in ledger.PROMOTIONS.latest(self.reader.connection, 1)), None)


class Dashboard:
    def __init__(self, scope: Callable[[], HistoryScope]) -> None:
        self.scope, self._lock, self._verdicts = scope, threading.Lock(), VerdictCache()
        self._layout: Layout | None = None

    @contextmanager
    def view(self) -> Iterator[View]:
        scope = self.scope()
        rules = BaseRules(scope.settings.triage, quarantine_in_force(scope)[0])
        refs = state_of_refs(scope.project)
        with opened(scope.settings.db, scope.project) as store, store.reading() as connection:
            reader = Reader(connection)
            # A transaction sees the store as of its first query, so the index is never ahead.
            with self._lock:
                layout = self._layout = self._updated(reader, scope, refs)
            yield View(
                scope, reader, layout, Verdicts(self._verdicts, reader, scope, layout, rules)
            )

    def _updated(self, reader: Reader, scope: HistoryScope, refs: int) -> Layout:
        old, key = self._layout, (scope.project, scope.settings.trunk, refs)
        index = (old.index if old else Index()).updated(reader.connection)
        if not old or old.clone.key != key:
            return Layout(index, Clone(*key, old.clone if old else None))
        return old if index is old.index else Layout(index, old.clone)


def quarantine_in_force(scope: HistoryScope) -> tuple[tuple[Quarantined, ...], list[str]]:
    """Return the entries, and a warning for each file that is left out since it has a mistake."""
    entries, warnings = list[Quarantined](), []
    for path in filter(Path.exists, quarantine_paths(scope.project, scope.settings)):
        try:
            entries += _read(path, (status := path.stat()).st_mtime_ns, status.st_size)
        except UsageError as error:
            why = str(error).replace(str(path), path.name)
            warnings.append(
                f"These pages ignore the quarantine, as we {why}. Note that {error.hint}."
            )
    return tuple(in_force(entries, today())), warnings


@lru_cache(maxsize=16)
def _read(path: Path, *_: int) -> tuple[Quarantined, ...]:
    return read_quarantine(path)
