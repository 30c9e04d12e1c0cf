"""Read the project's requirement and lock files as earlier commits had them."""

import io
import os
import re
from contextlib import suppress
from functools import cached_property
from itertools import chain
from operator import ge, le
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from whyred.core import git
from whyred.core.files import as_text
from whyred.core.packages import Versions, canonical
from whyred.diagnosis.model import CodeChange
from whyred.reports.packages.requirements import Markers, applies
from whyred.trials.model.code import Unavailable
from whyred.trials.packages.project import PATTERNS, ProjectFiles, is_lock, pins_in, requirements_in

MOST_COMMITS = 200
FURTHEST_BACK = 2000  # Git takes long to search all of a large history for some files.


class Demands:
    """What one version of those files asks for."""

    def __init__(self, texts: dict[Path, str], markers: Markers) -> None:
        self.pins: Versions = {}
        for path, text in texts.items():
            self.pins |= pins_in(path, text, markers)
        listed = chain(*(requirements_in(p, text) for p, text in texts.items() if not is_lock(p)))
        self.requirements: list[Requirement] = [r for r in listed if applies(r.marker, markers)]
        self.names = self.pins.keys() | {canonical(each.name) for each in self.requirements}

    def lead_to(self, name: str, fails: str | None, passes: str | None) -> bool:
        """Whether they allow the package on the failing side. None means that it is absent."""
        if not (fails and passes):
            return (name in self.names) == bool(fails)
        ranges = [s for r in self.requirements if canonical(r.name) == name for s in r.specifier]
        with suppress(InvalidVersion):
            is_beyond = ge if Version(fails) > Version(passes) else le
            if pin := self.pins.get(name):
                return bool(is_beyond(Version(pin), Version(fails)))
            # A range that rules out both lies on the side of the bounds that do so.
            bounds = [each for each in ranges if not each.contains(fails, True)]
            return all(
                not each.contains(passes, True)
                and is_beyond(Version(each.version.removesuffix(".*")), Version(fails))
                for each in bounds
            )
        return False


class History:
    def __init__(self, files: ProjectFiles, markers: Markers) -> None:
        self.files, self.markers = files, markers
        self.today = Demands(files.texts, markers)
        self._read: dict[str, Demands] = {}

    @cached_property
    def commits(self) -> list[str]:
        """Those that changed the files, the newest first."""
        if not (self.files.top and self.files.texts):
            return []
        oldest = git.resolved(self.files.top, f"HEAD~{FURTHEST_BACK}")
        span = ["HEAD", f"^{oldest}"] if oldest else ["HEAD"]
        found = self._git(
            "rev-list", f"-n{MOST_COMMITS}", "--topo-order", *span, "--", *self._globs
        )
        return [*found, oldest] if oldest else found

    def at(self, commit: str) -> Demands:
        """Raises Unavailable if a partial clone cannot fetch that commit's files."""
        top = self.files.top
        assert top

        def read(*arguments: str) -> str:
            if (found := git.output(top, *arguments)) is None:
                raise Unavailable(f"git cannot read the files of commit {commit[:7]}")
            return found

        if commit not in self._read:
            empty = read("hash-object", "-t", "tree", "--stdin").strip()
            names = read("diff-tree", "-z", "-r", "--name-only", empty, commit, "--", *self._globs)
            texts = {}
            for path in self.files.in_order(top / name for name in names.split("\0")[:-1]):
                data = read("cat-file", "blob", f"{commit}:{self._relative(path)}")
                texts[path] = as_text(io.BytesIO(os.fsencode(data))).read()
            self._read[commit] = Demands(texts, self.markers)
        return self._read[commit]

    def date(self, *revision: str) -> int | None:
        """Return the time of the last commit that `git log` finds with those arguments."""
        found = self._git("rev-list", "-n1", "--timestamp", *revision)
        return int(found[0].split()[0]) if found else None

    def change(self, name: str, fails: str | None, passes: str | None) -> CodeChange | None:
        """Return the commit since which the files have led to the failure, if they ever did not."""

        def is_red(demands: Demands) -> bool:
            return demands.lead_to(name, fails, passes)

        if not (self.commits and is_red(self.today)):
            return None
        if not is_red(self.at("HEAD")):
            return CodeChange(None, lines=self._lines(name))
        commit = self.commits[0]
        for _ in range(MOST_COMMITS):
            parents = self._git("rev-parse", f"{commit}^@")
            if not (red := next((each for each in parents if is_red(self.at(each))), None)):
                break
            commit = (self._git("rev-list", "-n1", red, "--", *self._globs) or [""])[0]
            if not commit:
                return None
        if red or not parents:  # The start of a shallow clone has no parents either.
            return None
        subject = self._git("rev-list", "-n1", "--format=%s", commit)[-1]
        age = int(self._git("rev-list", "--count", f"{commit}..HEAD")[0])
        return CodeChange(commit, subject, age, self._lines(name))

    def _lines(self, name: str) -> tuple[str, ...]:
        spelled = "[-_.]+".join(name.split("-"))
        naming = re.compile(rf"""(?:name = |\s*)["']?{spelled}(?![\w.-])""", re.I)
        return tuple(
            f"{os.path.relpath(path, self.files.folders[-1])}:{number}"
            for path, text in self.files.texts.items()
            for number, line in enumerate(text.splitlines(), 1)
            if naming.match(line)
        )

    @cached_property
    def _globs(self) -> list[str]:
        if not self.files.top:
            return []
        folders = [re.sub(r"([][*?\\])", r"\\\1", self._relative(f)) for f in self.files.folders]
        return [f":(glob){folder}/{pattern}" for folder in folders for pattern in PATTERNS]

    def _relative(self, path: Path) -> str:
        assert self.files.top
        return path.relative_to(self.files.top).as_posix()

    def _git(self, *arguments: str) -> list[str]:
        return git.lines(self.files.top, *arguments) if self.files.top else []
