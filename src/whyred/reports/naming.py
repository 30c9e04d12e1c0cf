"""Spell a test as its runner would, relative to its root folder, by looking at the checkout."""

import os
import posixpath
import re
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

from whyred.core import git
from whyred.core.settings import PYTEST_FILES
from whyred.reports.ids import without_group

MOST_PARTS = 30
_TEST_MODULE = re.compile(r"tests?(_.*)?|.*_tests?")
_VITEST_SETTINGS = [
    f"vitest.{name}.{suffix}"
    for name in ("config", "workspace")
    for suffix in ("ts", "js", "mts", "mjs", "cts", "cjs", "json")
]
_WORKSPACE = re.compile(r".*?/(?:work|_work|__w|a)/([^/]+)/\1/")  # GitHub Actions' checkout


class Namer:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.from_junit = lru_cache(10_000)(self._from_junit)
        self._from_rootdir = lru_cache(10_000)(self._relocated)

    def from_log(self, test: str) -> str:
        """Make a log's id relative to rootdir. The log does not name its working folder."""
        path, colons, name = without_group(test).partition("::")
        return self._from_rootdir(path.replace("\\", "/")) + colons + name

    def from_javascript(self, path: str) -> str:
        """Make an absolute path from Jest or Vitest relative to the runner's root folder."""
        path = path.replace("\\", "/")
        parts = [part for part in path.split("/") if part not in ("", "..")][-MOST_PARTS:]
        tails = (self.project.joinpath(*parts[start:]) for start in range(len(parts)))
        inside = (tail for tail in tails if tail.is_relative_to(self.project))
        if not (file := next(filter(os.path.isfile, inside), None)):
            relative = path.removeprefix(f"{self.project.as_posix()}/")
            return relative[found.end() :] if (found := _WORKSPACE.match(relative)) else relative
        folders = [folder for folder in file.parents if folder.is_relative_to(self.project)]
        # The outermost settings of Vitest may gather several packages into one run.
        roots = [f for f in folders[::-1] if any((f / n).exists() for n in _VITEST_SETTINGS)]
        roots += [folder for folder in folders if (folder / "package.json").exists()]
        return file.relative_to(next(iter(roots), self.project)).as_posix()

    def _from_junit(self, classname: str, file: str, guess: bool) -> tuple[str, bool]:
        """Return the id's path and classes, and whether a file confirms them."""
        parts = classname.split(".")
        if len(parts) > MOST_PARTS or not all(parts) or "/" in classname:
            return classname, False
        stated = file.replace("\\", "/")
        for end in range(len(parts), 0, -1):
            path = "/".join(parts[:end]) + ".py"
            if path == stated or os.path.isfile(self.project / path):
                return "::".join([path, *parts[end:]]), True
        modules = [n for n, part in enumerate(parts, 1) if guess and _TEST_MODULE.fullmatch(part)]
        if modules and all(part[0].isupper() for part in parts[modules[-1] :]):
            end = modules[-1]
            return "::".join(["/".join(parts[:end]) + ".py", *parts[end:]]), False
        return classname, False

    def _relocated(self, path: str) -> str:
        if os.path.exists(self.project / path) and not path.startswith(("../", "/")):
            return path
        tail = re.sub(r"^(\.\./)+", "", path)
        same_name = self._by_name.get(posixpath.basename(path), ())
        found = [each for each in same_name if f"/{each}".endswith(f"/{tail}")]
        if len(found) != 1:
            return path
        file = self.project / found[0]
        inside = (folder for folder in file.parents if folder.is_relative_to(self.project))
        marked = (f for f in inside if any((f / marker).exists() for marker in PYTEST_FILES))
        return file.relative_to(next(marked, self.project)).as_posix()

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in git.paths(self.project, "ls-files", "-co", "--exclude-standard", "--", "*.py"):
            found[posixpath.basename(path)].append(path)
        return found
