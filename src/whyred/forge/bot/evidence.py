"""Collect triage's evidence on a commit whose checks a forge has shown."""

from pathlib import Path

from whyred.ci.history.database import Store
from whyred.ci.triage.workflow import TriageEvidence, collect
from whyred.core import git
from whyred.core.origin.model import Origin
from whyred.core.settings import Settings
from whyred.forge.model import CheckSnapshot


def evidence_on(
    store: Store, project: Path, settings: Settings, snapshot: CheckSnapshot, target: str | None
) -> TriageEvidence:
    where = Origin(snapshot.commit, target=target)
    return collect(store, project, settings, where, merged_into(project, snapshot, target))


def merged_into(project: Path, snapshot: CheckSnapshot, target: str | None) -> str | None:
    """Return the target's commit that CI merged with this one, if it had moved on.

    That merge had the target's fixes up to then, so older failures there cannot excuse it.
    """
    tip = snapshot.merged_at and git.trunk_tip(project, target)
    if not tip or git.is_ancestor(project, snapshot.commit, tip):
        return None
    before = f"--before=@{snapshot.merged_at:.0f}"
    since_it_left = git.lines(
        project, "rev-list", "-1", "--first-parent", before, tip, f"^{snapshot.commit}"
    )
    return next(iter(since_it_left), None)
