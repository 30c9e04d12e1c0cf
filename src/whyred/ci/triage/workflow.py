"""Gather the evidence for a triage from git and the history, and apply the rules."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType

from msgspec.structs import replace

from whyred.ci.history import jobs
from whyred.ci.history.database import Store
from whyred.ci.history.model import Record
from whyred.ci.history.opening import opened
from whyred.ci.history.reading import Reader
from whyred.ci.quarantine.file import today
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.quarantine.rules import in_force, in_force_at
from whyred.ci.triage import lineage as ancestry
from whyred.ci.triage import settings as rules
from whyred.ci.triage.gathering import gather
from whyred.ci.triage.inspection import inspect
from whyred.ci.triage.model import ChangeFacts, Lineage, Rerun, Reruns, Triage, Triaged
from whyred.ci.triage.placing import Placement, place
from whyred.ci.triage.rules.classify import triage as classify
from whyred.core import git, origin
from whyred.core.errors import UsageError
from whyred.core.origin.model import Origin
from whyred.core.projects import cd_prefix, projects_with
from whyred.core.setting_tables import TriageRules
from whyred.core.settings import Settings
from whyred.reports.contents import Run

Rerunner = Callable[[Triage], Reruns]
MOST_UNPLACED = 5000  # Runs
MOST_LOCATED = 100  # Failures; finding a test's project may take a call of git.


def triage(
    project: Path,
    settings: Settings,
    given: Origin,
    base: str | None,
    only: tuple[str, ...] = (),
    rerun: Rerunner | None = None,
) -> Triage:
    """Triage a commit's failures, in all jobs or in those that match `only`."""
    where = origin.origin(project, given)
    if not where.commit:
        raise UsageError("which commit? This is no git checkout", "pass --commit and --base")
    base = base and _checked(project, base, where.commit)
    with opened(settings.db, project) as store:
        evidence = collect(store, project, settings, where, base, only, is_on_change=True)
    done, notes = evidence.triage(), []
    if rerun and (reruns := rerun(done)).by_test:
        done, notes = evidence.triage(reruns.by_test), list(reruns.notes)
    elif rerun:
        notes.append("Nothing was rerun: --rerun applies only to this project's unknown failures.")
    return replace(done, notes=(*done.notes, *notes))


@dataclasses.dataclass(frozen=True)
class TriageEvidence:
    commit: str
    lineage: Lineage
    records: list[Record]
    policy: TriageRules
    quarantine: list[Quarantined]
    notes: list[str]
    change: ChangeFacts
    project: Path
    start: Path  # The folder in which the user will type the advice

    def until(self, moment: float) -> "TriageEvidence":
        """Return a copy without the commit's runs from that moment on."""
        kept = [r for r in self.records if r.run.commit != self.commit or r.run.at < moment]
        return dataclasses.replace(self, records=kept)

    def triage(self, reruns: Mapping[str, Rerun] = MappingProxyType({})) -> Triage:
        return located(self.classified(reruns), self.project, self.start)

    def classified(self, reruns: Mapping[str, Rerun] = MappingProxyType({})) -> Triage:
        done = classify(
            self.commit,
            self.lineage,
            self.records,
            self.policy,
            self.quarantine,
            reruns,
            self.change,
        )
        return replace(done, notes=(*done.notes, *self.notes))


def located(done: Triage, project: Path, start: Path) -> Triage:
    """Point the advice at each test's own project, which matters in a monorepo."""

    def locate(failure: Triaged) -> Triaged:
        test, source = failure.test or "", failure.source
        if ".py::" not in test or not (cd := cd_prefix(test, project, start)):
            return failure
        home = projects_with(test, project)[0]
        if source and not (home / source).exists() and (start / source).exists():
            source = os.path.relpath(start / source, home)
        return replace(failure, cd=cd, source=source)

    first, rest = done.failures[:MOST_LOCATED], done.failures[MOST_LOCATED:]
    return replace(done, failures=(*map(locate, first), *rest))


def collect(
    store: Store,
    project: Path,
    settings: Settings,
    where: Origin,
    base: str | None = None,
    only: tuple[str, ...] = (),
    *,
    is_on_change: bool = False,
) -> TriageEvidence:
    """Gather the evidence. `is_on_change` means that the commit is checked out in `project`."""
    with store.reading() as connection:
        placed = place(reader := Reader(connection), project, where, base, settings.trunk)
        base = placed.lineage.base if is_on_change and not placed.has_landed else None
        found = rules.without_change(project, settings, base, placed.commit)
        evidence = evidence_for(reader, project, placed, found, only)
    return dataclasses.replace(evidence, start=Path.cwd()) if is_on_change else evidence


def evidence_for(
    reader: Reader,
    project: Path,
    placed: Placement,
    found: rules.BaseRules,
    only: tuple[str, ...] = (),
    *,
    is_brief: bool = False,
) -> TriageEvidence:
    """With `is_brief`, tests that passed on a retry may be ruled on without trunk's evidence."""
    commit, lineage, notes = placed.commit, placed.lineage, list(found.notes)
    policy = replace(found.policy, required_jobs=only or found.policy.required_jobs)
    reported = reader.runs_on([commit])
    own = [run for run in reported if not only or jobs.matches(run.job, only)]
    if reported and not own:
        names = ", ".join(sorted({run.job for run in reported}))
        notes.append(f"Only these have reported: {names}.")
    if own and placed.trunk_names:
        unplaced = _earlier_on_trunk(reader, own, lineage, placed.trunk_names)
        lineage = replace(lineage, unplaced=unplaced)
        notes.append("git lacks the base's history, so trunk is known only by its branch name.")
    records = gather(reader, own, lineage, policy, is_brief=is_brief)
    change = inspect(reader, project, records, lineage, policy, placed.head)
    if any(r.entries and r.has_failures for r in records if r.run.commit != commit):
        lineage = replace(lineage, corrected=placed.corrected())
    change, listed = replace(change, may_set_rules=found.may_be_own), found.quarantine
    # An edit of the quarantine must not rewrite trunk's past.
    active = (
        in_force_at(listed, own[0].at) if own and placed.has_landed else in_force(listed, today())
    )
    return TriageEvidence(commit, lineage, records, policy, active, notes, change, project, project)


def _checked(project: Path, base: str, commit: str) -> str:
    """Resolve --base. For a branch that has moved on, use its merge base with the commit."""
    known, head = git.resolved(project, base), git.resolved(project, git.without_edits(commit))
    if head and not known and not re.fullmatch(r"[\da-f]{7,64}", base):
        raise UsageError(f"git does not know {base}", "check --base, or fetch that branch")
    if known and head:
        known = (git.output(project, "merge-base", known, head) or "").strip() or known
    if (known or base) == commit:
        raise UsageError(f"the base {base} holds the commit itself", "pass an earlier --base")
    return known or base


def _earlier_on_trunk(
    reader: Reader, own: list[Run], lineage: Lineage, branches: tuple[str, ...]
) -> tuple[str, ...]:
    """Return trunk commits that ran before the change first did, and so cannot contain it."""
    first, known = min(run.at for run in own), {own[0].commit, *lineage.commits}
    runs = [run for each in branches for run in reader.latest_runs(MOST_UNPLACED, branch=each)]
    earlier = (run.commit for run in runs if run.at < first and run.pull_request is None)
    clean = (c for c in dict.fromkeys(earlier) if c not in known and c == git.without_edits(c))
    return tuple(clean)[: ancestry.MOST_COMMITS]
