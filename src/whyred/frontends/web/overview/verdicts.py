"""Triage commits for the pages, and keep each result until its evidence changes."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from whyred.ci.grouping import grouped
from whyred.ci.history.reading import Reader
from whyred.ci.history.schema import test_id
from whyred.ci.quarantine.file import today
from whyred.ci.quarantine.rules import in_force
from whyred.ci.trends.workflow import HistoryScope
from whyred.ci.triage import lineage
from whyred.ci.triage.gathering import have_all_passed
from whyred.ci.triage.model import Triage, Triaged
from whyred.ci.triage.placing import Placement, TrunkPlacer, place
from whyred.ci.triage.settings import BaseRules
from whyred.ci.triage.workflow import evidence_for
from whyred.core.origin.model import Origin
from whyred.forge import ledger
from whyred.forge.bot.assessment import assess
from whyred.forge.bot.evidence import merged_into
from whyred.forge.model import CheckSnapshot
from whyred.frontends.web.overview import rules
from whyred.frontends.web.overview.layout import Layout
from whyred.frontends.web.overview.model import Verdict
from whyred.reports.similarity import without_numbers

MOST_VERDICTS, MOST_FAILURES = 30_000, 200_000  # That are kept in memory
SPAN = 5000  # The most trunk commits to place together


@dataclass(frozen=True)
class Details:
    """A whole triage, with what is slow to derive from a large one."""

    verdict: Verdict
    triage: Triage

    @cached_property
    def names(self) -> dict[int, str]:
        return {test_id(test): test for test in self.by_test if test}

    @cached_property
    def by_error(self) -> dict[str, list[Triaged]]:
        """Group the failures by their errors without numbers, the most common first."""
        groups = grouped(self.triage.failures, lambda each: without_numbers(each.error))
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    @cached_property
    def by_test(self) -> dict[str | None, list[Triaged]]:
        return dict(grouped((*self.triage.failures, *self.triage.retried), lambda each: each.test))


class _Own(NamedTuple):
    """What the store holds of a commit, apart from its runs."""

    snapshot: CheckSnapshot | None
    target: str | None
    diagnoses: int


class _Kept(NamedTuple):
    verdict: Verdict
    has_failures: bool
    lacks_jobs: bool
    evidence: object = None  # It differs if triage might now answer otherwise.


class VerdictCache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.short = LRUCache[str, _Kept](MOST_VERDICTS)
        self.whole = LRUCache[str, Details](MOST_FAILURES, _weight)
        self._busy = WeakValueDictionary[str, threading.Lock]()

    def lock_of(self, commit: str) -> threading.Lock:
        with self.lock:
            return self._busy.setdefault(commit, threading.Lock())


def _weight(each: Details) -> int:
    return min(100 + len(each.triage.failures) + len(each.triage.retried), MOST_FAILURES // 2)


@dataclass
class Verdicts:
    """The verdicts as of one transaction."""

    cache: VerdictCache
    reader: Reader
    scope: HistoryScope
    layout: Layout
    rules: BaseRules

    def of(self, commits: Iterable[str]) -> dict[str, Verdict]:
        """Return the verdicts of those commits that have results or running jobs."""
        owns = self._owns(list(commits))
        owns = {c: own for c, own in owns.items() if c in self.layout.first_at or own.snapshot}
        found = {commit: self._kept(commit, own) for commit, own in owns.items()}
        placer = self._placer([commit for commit, verdict in found.items() if not verdict])
        return {c: verdict or self._judged(c, owns[c], placer) for c, verdict in found.items()}

    def details(self, commit: str) -> Details:
        own = self._owns([commit])[commit]
        with self.cache.lock_of(commit):
            verdict = self._kept(commit, own)
            with self.cache.lock:
                kept = self.cache.whole.get(commit)
            return (
                kept
                if kept and kept.verdict is verdict
                else self._triage(commit, own, None, is_brief=False)
            )

    def _judged(self, commit: str, own: _Own, placer: TrunkPlacer | None) -> Verdict:
        with self.cache.lock_of(commit):  # Another page may be judging it.
            return (
                self._kept(commit, own) or self._triage(commit, own, placer, is_brief=True).verdict
            )

    def _owns(self, commits: list[str]) -> dict[str, _Own]:
        connection = self.reader.connection
        snapshots = {each.commit: each for each in ledger.SNAPSHOTS.among(connection, commits)}
        changes = [commit for commit in commits if commit not in self.layout.places]
        targets = {each.head: each.target for each in ledger.PULLS.about(connection, changes)}
        diagnoses = self.reader.diagnosis_counts(commits)
        return {c: _Own(snapshots.get(c), targets.get(c), diagnoses.get(c, 0)) for c in commits}

    def _kept(self, commit: str, own: _Own) -> Verdict | None:
        with self.cache.lock:
            kept = self.cache.short.get(commit)
        return kept.verdict if kept and kept.evidence == self._evidence(commit, own, kept) else None

    def _evidence(self, commit: str, own: _Own, kept: _Kept) -> dict[str, object]:
        """Return a stamp of all that triage has read for this verdict."""
        layout, base, seen = self.layout, kept.verdict.base, own.snapshot
        stamp: dict[str, object] = {
            "results": (layout.index.generation, layout.index.revisions.get(commit), own.diagnoses),
            "place": (commit in layout.places, own.target, self.scope.settings.trunk),
            "checks": seen and (seen.checks, seen.merged_at),
            "policy": self.rules.policy,
        }
        if self._is_on_line(commit) or (self._is_on_line(base) and not kept.has_failures):
            stamp["trunk"] = layout.revision_until(base)
        else:  # Trunk's later commits matter too, and what git has fetched.
            stamp["trunk"] = layout.revision_until(None), layout.clone.key
        if kept.has_failures:
            stamp["quarantine"] = self.rules.quarantine, self._active_quarantine
        if kept.lacks_jobs:
            stamp["expected jobs"] = layout.jobs_on_changes
        return stamp

    @cached_property
    def _active_quarantine(self) -> object:
        return in_force(self.rules.quarantine, today())

    def _is_on_line(self, commit: str | None) -> bool:
        return commit in self.layout.clone.places

    def _placer(self, commits: list[str]) -> TrunkPlacer | None:
        clone = self.layout.clone
        places = [clone.places[commit] for commit in commits if commit in clone.places]
        if not places or clone.is_shallow or max(places) - min(places) > SPAN:
            return None
        line = clone.line[min(places) : max(places) + lineage.MOST_COMMITS + 1]
        return TrunkPlacer(clone.project, line)

    def _place(self, commit: str, own: _Own, placer: TrunkPlacer | None) -> Placement:
        if self._is_on_line(commit) and (placer := placer or self._placer([commit])):
            return placer.place(commit)
        project, where = self.scope.project, Origin(commit, target=own.target)
        base = merged_into(project, own.snapshot, own.target) if own.snapshot else None
        return place(self.reader, project, where, base, self.scope.settings.trunk)

    def _triage(
        self, commit: str, own: _Own, placer: TrunkPlacer | None, *, is_brief: bool
    ) -> Details:
        placed, is_on_trunk = self._place(commit, own, placer), commit in self.layout.places
        evidence = evidence_for(
            self.reader, self.scope.project, placed, self.rules, is_brief=is_brief
        )
        records = [record for record in evidence.records if record.run.commit == commit]
        done, waiting = evidence.classified(), tuple[str, ...]()
        has_failures = bool(done.failures or done.retried)
        if own.snapshot:
            seen = rules.still_running(own.snapshot, records, done, is_on_trunk=is_on_trunk)
            found = assess(done, seen, self.rules.policy)
            done, waiting = found.triage, found.waiting
        details = Details(rules.verdict_of(done, waiting, records, is_on_trunk=is_on_trunk), done)
        kept = _Kept(details.verdict, has_failures, bool(evidence.change.recent_jobs.pushes))
        kept = kept._replace(evidence=self._evidence(commit, own, kept))
        with self.cache.lock:
            self.cache.short[commit] = kept
            if not (is_brief and done.retried and have_all_passed(records)):
                self.cache.whole[commit] = details
        return details
