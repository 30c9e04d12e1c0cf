"""What the server remembers of a repository between pages, and each page's view of it."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from whyred.ci.history.opening import opened
from whyred.ci.history.reading import Reader
from whyred.ci.quarantine.file import quarantine_paths, read_quarantine, today
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.quarantine.rules import Quarantine, in_force
from whyred.ci.trends.workflow import HistoryScope
from whyred.ci.triage.settings import BaseRules, without_change
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.setting_tables import TriageRules
from whyred.forge import ledger
from whyred.frontends.web.overview.clone import Clone, state_of_refs
from whyred.frontends.web.overview.index import Index, updated
from whyred.frontends.web.overview.layout import Layout
from whyred.frontends.web.overview.model import Commit, Grid
from whyred.frontends.web.overview.rules import merge_shards
from whyred.frontends.web.overview.verdicts import VerdictCache, Verdicts


@dataclasses.dataclass(frozen=True)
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
        stored = filter(None, map(self.layout.index.facts.get, lacking))
        known |= {each.commit: Commit("", each.title, "", each.at or None) for each in stored}
        found = (known.get(n) or known.get(git.without_edits(n)) or Commit(n) for n in names)
        return [Commit(n, c.subject, c.author, c.at) for n, c in zip(names, found, strict=True)]

    def grid(self, commits: Sequence[str]) -> Grid:
        verdicts = self.verdicts.of(commits)
        return {c: merge_shards(verdicts[c].jobs) if c in verdicts else {} for c in commits}

    def quarantine(self) -> Quarantine:
        """Return the entries that are in force on any platform."""
        return Quarantine(in_force(self.verdicts.rules.quarantine, today()), None, "")

    def known_good(self) -> str | None:
        name = self.scope.settings.bot.known_good
        if tip := name and self.layout.clone.tip_of(name):
            return tip
        return next((p.commit for p in ledger.PROMOTIONS.latest(self.reader.connection, 1)), None)


class Dashboard:
    def __init__(self, scope: Callable[[], HistoryScope]) -> None:
        self.scope, self._lock, self._verdicts = scope, threading.Lock(), VerdictCache()
        self._layout: Layout | None = None
        self._known_rules: tuple[object, BaseRules] = None, BaseRules(TriageRules(), ())

    @contextmanager
    def view(self) -> Iterator[View]:
        scope = self.scope()
        refs = state_of_refs(scope.project)
        with opened(scope.settings.db, scope.project) as store, store.reading() as connection:
            reader = Reader(connection)
            # A transaction sees the store as of its first query, so the index is never ahead.
            with self._lock:
                layout = self._layout = self._updated(reader, scope, refs)
                verdicts = Verdicts(
                    self._verdicts, reader, scope, layout, self._rules(scope, layout)
                )
            yield View(dataclasses.replace(scope, trunk=layout.trunk), reader, layout, verdicts)

    def _updated(self, reader: Reader, scope: HistoryScope, refs: int) -> Layout:
        old, key = self._layout, (scope.project, scope.settings.trunk, refs)
        index = updated(old.index if old else Index(), reader.connection)
        if old and old.clone.has_been_deepened():
            index = replace(index, generation=index.generation + 1)
        elif old and old.clone.key == key:
            return old if index is old.index else Layout(index, old.clone)
        return Layout(index, Clone(*key, old.clone if old else None))

    def _rules(self, scope: HistoryScope, layout: Layout) -> BaseRules:
        """Return trunk's, as triage has them, even if the checkout is behind or on a branch."""
        (entries, warnings), clone = quarantine_here(scope), layout.clone
        if self._known_rules[0] != (key := (clone.key, scope.settings, entries, warnings)):
            rules = BaseRules(scope.settings.triage, entries)
            if not warnings and (head := git.resolved(scope.project, "HEAD")) and head != clone.tip:
                rules = BaseRules(
                    *without_change(scope.project, scope.settings, clone.tip, head)[:2]
                )
            self._known_rules = key, rules
        return self._known_rules[1]


def quarantine_here(scope: HistoryScope) -> tuple[tuple[Quarantined, ...], list[str]]:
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
    return tuple(entries), warnings


@lru_cache(maxsize=16)
def _read(path: Path, *_: int) -> tuple[Quarantined, ...]:
    return read_quarantine(path)
