"""Sort the commits that have results into trunk, pull requests, branches and local runs."""

from functools import cached_property
from itertools import accumulate
from math import inf
from typing import Literal, NamedTuple

from whyred.ci.grouping import grouped
from whyred.ci.triage.rules.expected import ENOUGH_CHANGES
from whyred.core import git
from whyred.frontends.web.overview.clone import Clone
from whyred.frontends.web.overview.index import Index, Source
from whyred.reports.contents import CommitFacts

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
        for source, activity in index.sources.items():
            at = activity.first_at
            self.first_at[source.commit] = min(at, self.first_at.get(source.commit, at))
        self.trunk = self._trunk()  # Newest first
        self.places = {commit: n for n, commit in enumerate(self.trunk)}

    def _trunk(self) -> list[str]:
        """Return git's line, extended by the commits that ran as trunk's and that git lacks."""
        clone = self.clone
        ran = (c for c in self.on_branch(*clone.trunk_names) if c == git.without_edits(c))
        others = [commit for commit in ran if commit not in clone.places]
        known, later, earlier = clone.known([*others, clone.tip or ""]), set[str](), []
        newest = max((self.first_at.get(commit, 0) for commit in clone.line), default=0)
        tip_at = known[clone.tip].at or 0 if clone.tip in known else inf
        ordered = self._parents_first(others)
        for commit in ordered:
            facts = self.index.facts.get(commit, CommitFacts(commit))
            is_child = facts.base is not None and (facts.base == clone.tip or facts.base in later)
            if not (is_child or self.first_at[commit] >= newest or facts.at > tip_at):
                # In a whole clone, it has been pushed over.
                earlier += [commit] if clone.is_shallow and commit not in known else []
            elif commit not in known or (self._ran_in_ci(commit) and clone.follows_tip(commit)):
                later.add(commit)  # Otherwise it has not been pushed.
        return [*(c for c in reversed(ordered) if c in later), *clone.line, *reversed(earlier)]

    def _parents_first(self, commits: list[str]) -> list[str]:
        """Sort by date, or else by first run, but put each commit after its stated base."""
        facts, waiting, ordered = self.index.facts, set(commits), list[str]()
        dates = {c: (facts[c].at if c in facts else 0) or self.first_at[c] for c in commits}
        for commit in sorted(commits, key=lambda c: (dates[c], self.first_at[c])):
            chain = []
            while commit in waiting:
                waiting.remove(commit)
                chain.append(commit)
                commit = (facts[commit].base if commit in facts else None) or ""
            ordered += reversed(chain)
        return ordered

    def _ran_in_ci(self, commit: str) -> bool:
        own = (
            self.index.sources.get(Source(commit, name, None)) for name in self.clone.trunk_names
        )
        return any(each and each.is_from_ci for each in own)

    def is_parent(self, older: str, newer: str) -> bool:
        """Return whether it is known that no commit lies between these neighbours on trunk."""
        facts = self.index.facts.get(newer)
        return newer in self.clone.places or bool(facts and facts.base == older)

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
        names = set[str]().union(
            *{some for c, some in self.index.jobs.items() if c not in self.places}
        )
        return len(names), min(sum(len(each.sources) for each in self.changes), 2 * ENOUGH_CHANGES)
