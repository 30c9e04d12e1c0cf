"""Sort the commits that have results into trunk, pull requests, branches and local runs."""

from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from whyred.ci.grouping import grouped
from whyred.ci.triage.rules.expected import ENOUGH_CHANGES
from whyred.core import git
from whyred.frontends.web.overview.clone import Clone
from whyred.frontends.web.overview.index import Index, Source

Kind = Literal["pull request", "branch", "edited", "commit"]


class Change(NamedTuple):
    kind: Kind
    name: int | str  # The number, the branch or the commit
    sources: list[Source]
    at: float  # Of its last run


class Layout:
    def __init__(self, index: Index, clone: Clone) -> None:
        self.index, self.clone = index, clone
        self.first_at: dict[str, float] = {}
        for source, (at, *_) in index.sources.items():
            self.first_at[source.commit] = min(at, self.first_at.get(source.commit, at))
        self.trunk = self._trunk()  # Newest first
        self.places = {commit: n for n, commit in enumerate(self.trunk)}

    def _trunk(self) -> list[str]:
        """Return git's line, extended by the commits that ran as trunk's and that git lacks."""
        line, on_line = self.clone.line, self.clone.places
        ran = (c for c in self.on_branch(*self.clone.trunk_names) if c == git.without_edits(c))
        others = [commit for commit in ran if commit not in on_line]
        known = self.clone.known(others)
        lacking = [commit for commit in others if commit not in known]
        newest = max((self.first_at.get(commit, 0) for commit in line), default=0)
        later = [commit for commit in lacking if self.first_at[commit] >= newest]
        # In a whole clone, the older ones were pushed over.
        return [*later, *line, *(lacking[len(later) :] if self.clone.is_shallow else ())]

    def on_branch(self, *names: str) -> list[str]:
        """Return the commits by their first runs, newest first, so a late retry moves none."""
        is_trunk = names[0] in self.clone.trunk_names
        own = (s for s in self.index.sources if s.branch in names)
        commits = dict.fromkeys(s.commit for s in own if not (is_trunk and s.pull_request))
        return sorted(commits, key=self.first_at.__getitem__)[::-1]

    @cached_property
    def changes(self) -> list[Change]:
        """Return all that has run off trunk, the last to have run first."""
        found = []
        for key, sources in grouped(self.index.sources, self._change_of).items():
            if key:
                at = max(self.index.sources[each].last_at for each in sources)
                found.append(Change(*key, sources, at))
        return sorted(found, key=lambda each: each.at)[::-1]

    def _change_of(self, source: Source) -> tuple[Kind, int | str] | None:
        commit, branch, number = source
        if number:
            return "pull request", number
        if commit != git.without_edits(commit):
            return "edited", commit
        if branch and branch not in self.clone.trunk_names:
            return "branch", branch
        return None if commit in self.places else ("commit", commit)

    def revision_until(self, commit: str | None) -> int:
        """Return a number that rises with each result on that trunk commit or an earlier one.

        For any other commit, it rises with each result on any branch.
        """
        if commit in self.places:
            return self._revisions_until[self.places[commit or ""]]
        return self._revision_of_branches

    @cached_property
    def _revisions_until(self) -> list[int]:
        revisions = (self.index.revisions.get(commit, 0) for commit in reversed(self.trunk))
        return list(accumulate(revisions, max))[::-1]

    @cached_property
    def _revision_of_branches(self) -> int:
        commits = (s.commit for s in self.index.sources if s.branch and not s.pull_request)
        return max([*map(self.index.revisions.__getitem__, commits), *self._revisions_until[:1], 0])

    @cached_property
    def jobs_on_changes(self) -> tuple[int, int]:
        """Return what decides whether triage expects a job that has not reported."""
        names = {job for job, branch in self.index.jobs if branch not in self.clone.trunk_names}
        return len(names), min(sum(len(each.sources) for each in self.changes), 2 * ENOUGH_CHANGES)
