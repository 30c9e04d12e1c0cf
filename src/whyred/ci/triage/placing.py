"""Place a commit relative to trunk, from git and from what its jobs have stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from whyred.ci.history.bot_log import COMMITS
from whyred.ci.history.corrections import Files, corrected_among, corrected_commits, files_by_commit
from whyred.ci.history.reading import Reader
from whyred.ci.triage import lineage as ancestry
from whyred.ci.triage.model import Lineage
from whyred.core import git
from whyred.core.origin.model import Origin
from whyred.reports.contents import CommitFacts


@dataclass(frozen=True)
class Placement:
    commit: str
    lineage: Lineage
    corrected: Callable[[], frozenset[str]] = frozenset  # Slow to find, and seldom needed
    head: str | None = None  # It stands in for a trial merge that git lacks.
    has_landed: bool = False
    trunk_names: tuple[str, ...] = ()  # Set if git lacks the base's history


def place(
    reader: Reader, project: Path, where: Origin, base: str | None, trunk: str | None
) -> Placement:
    commit = where.commit or ""
    facts = COMMITS.get(reader.connection, commit) or CommitFacts(commit)
    name = where.target or facts.target or trunk or where.trunk
    is_known = git.resolved(project, git.without_edits(commit))
    if not (base or is_known):
        base = facts.base or _ran_before(reader, project, commit, name)
    tip = git.trunk_tip(project, name) if base or is_known else None
    if is_known and not base:
        base = ancestry.find_base(project, where, tip) or facts.base
    if not base:
        return Placement(commit, Lineage())
    head = None if is_known else facts.head and git.resolved(project, facts.head)
    lineage = ancestry.trace(project, head or commit, base, tip)
    line = (*lineage.after[::-1], *lineage.before)
    may_have_landed = tip and not where.pull_request and git.resolved(project, base)
    return Placement(
        commit,
        lineage,
        partial(corrected_commits, project, line),
        head,
        bool(may_have_landed and git.is_ancestor(project, commit, tip or "")),
        (*git.trunk_names(project, name),) if ancestry.is_shallow(project, lineage) else (),
    )


def _ran_before(reader: Reader, project: Path, commit: str, trunk: str | None) -> str | None:
    """Return trunk's previous commit by the time of its first run, if this one is trunk's too."""
    own = reader.runs_on([commit])
    if not own or any(run.pull_request or not run.branch for run in own):
        return None
    if not {run.branch for run in own} <= {*(names := git.trunk_names(project, trunk))}:
        return None
    earlier = (run for run in reader.first_runs(names, 10, own[-1].at) if not run.pull_request)
    clean = (run.commit for run in earlier if run.commit == git.without_edits(run.commit))
    return next((each for each in clean if each != commit), None)


class TrunkPlacer:
    """Places many of trunk's commits as `place` would, with a few calls of git for all of them."""

    def __init__(self, project: Path, line: list[str]) -> None:
        """`line` holds first parents, newest first, and reaches well beyond those commits."""
        self.project, self.line = project, line
        self.indexes = {commit: n for n, commit in enumerate(line)}

    def place(self, commit: str) -> Placement:
        start = self.indexes[commit] + 1
        window = slice(start, start + ancestry.MOST_COMMITS)
        reverted = tuple(span for span, newest in self._reverted if newest > start)
        lineage = Lineage(tuple(self.line[window]), reverted=reverted)
        return Placement(commit, lineage, lambda: corrected_among(self._files[window]), None, True)

    @cached_property
    def _reverted(self) -> list[tuple[frozenset[str], int]]:
        spans = filter(None, ancestry.reverted_spans(self.project, self.line[::-1]))
        return [(span, min(map(self.indexes.__getitem__, span))) for span in spans]

    @cached_property
    def _files(self) -> list[tuple[str, Files]]:
        return files_by_commit(self.project, self.line)
