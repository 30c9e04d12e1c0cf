"""What the server's git clone knows. An instance is valid until one of its refs moves."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from whyred.core import git
from whyred.core.ids import file_of
from whyred.core.projects import cd_prefix
from whyred.frontends.web.overview.model import Commit

MOST_COMMITS = 100_000
LOG_FORMAT = "--format=%H%n%ct%n%an%n%s"
_HASH = re.compile(r"[\da-f]{40,64}")


def state_of_refs(project: Path) -> int:
    return hash(git.output(project, "for-each-ref", "--format=%(objectname)%(refname)%(symref)"))


class Clone:
    def __init__(self, project: Path, trunk: str | None, refs: int, older: "Clone | None") -> None:
        self.project, self.key = project, (project, trunk, refs)
        self.trunk_names, self.tip = git.trunk_names(project, trunk), git.trunk_tip(project, trunk)
        self._commits: dict[str, Commit | None] = {}
        self._newest: dict[frozenset[str], set[str]] = {}
        self._prefixes: dict[str, str] = {}
        self._tips: dict[str, str | None] = {}
        self.line: list[str] = []  # Trunk's first parents, newest first
        if older and (older.project, older.tip) == (project, self.tip) and not older.is_shallow:
            self.line = older.line
        elif self.tip:
            self.line = git.lines(
                project, "rev-list", "--first-parent", f"-{MOST_COMMITS}", self.tip
            )

    @cached_property
    def places(self) -> dict[str, int]:
        return {commit: n for n, commit in enumerate(self.line)}

    @cached_property
    def is_shallow(self) -> bool:
        return git.output(self.project, "rev-parse", "--is-shallow-repository") != "false\n"

    def has_been_deepened(self) -> bool:
        """That moves no ref."""
        is_cut = 0 < len(self.line) < MOST_COMMITS and self.is_shallow
        return is_cut and bool(git.resolved(self.project, f"{self.line[-1]}^"))

    def follows_tip(self, commit: str) -> bool:
        return self.newest_of({commit, self.tip or ""}) == {commit}

    def cd_prefix(self, test: str | None) -> str:
        """Return what leads a command to the test's project. Tests of one file share the answer."""
        if not test or ".py::" not in test:
            return ""
        if (file := file_of(test)) not in self._prefixes:
            self._prefixes[file] = cd_prefix(test, self.project, self.project)
        return self._prefixes[file]

    def tip_of(self, branch: str) -> str | None:
        if branch not in self._tips:
            self._tips[branch] = git.trunk_tip(self.project, branch)
        return self._tips[branch]

    def known(self, names: Collection[str]) -> dict[str, Commit]:
        """Describe those commits that git has."""
        if wanted := [n for n in names if n not in self._commits and _HASH.fullmatch(n)]:
            self._commits |= dict.fromkeys(wanted) | {c.commit: c for c in self._log(wanted)}
        return {name: found for name in names if (found := self._commits.get(name))}

    def newest_of(self, commits: Collection[str]) -> set[str]:
        """Return those that are not an ancestor of another. git must have them all."""
        if (key := frozenset(commits)) not in self._newest:
            self._newest[key] = set(git.lines(self.project, "merge-base", "--independent", *key))
        return self._newest[key]

    def _log(self, names: Sequence[str]) -> list[Commit]:
        options = (
            "-z",
            "--no-show-signature",
            LOG_FORMAT,
            "--no-walk",
            "--ignore-missing",
            "--stdin",
        )
        given = "\n".join(names).encode()
        data = git.offline(self.project, "log", *options, given=given) if self.tip else None
        entries = (data or b"").decode(errors="replace").split("\0")[:-1]
        fields = (entry.split("\n", 3) for entry in entries)
        return [Commit(name, subject, who, int(at or 0)) for name, at, who, subject in fields]
