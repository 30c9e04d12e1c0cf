"""Build the environments of trials, beside the user's own and never in it."""

import os
import re
import shutil
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from pathlib import Path

from packaging.version import InvalidVersion, Version

from whyred.core.packages import NAME, VERSION, canonical
from whyred.reports.packages.requirements import parsed
from whyred.trials.budget import Budget
from whyred.trials.model.code import Unavailable
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.suite import Setup
from whyred.trials.packages import mirror, places
from whyred.trials.packages.index_settings import index_settings
from whyred.trials.packages.installed import Installed, Package, markers_of, needed_by, packages_in
from whyred.trials.packages.project import ProjectFiles, pins_in
from whyred.trials.packages.uv import Uv
from whyred.trials.workspace import Workspace

DOWNLOADS = 6  # At once
NOT_NEEDED = "neither the project's requirement files nor its packages ask for it"

Pins = dict[str, str | None]  # By name; None leaves the package out.


class Environments:
    """Whoever chose the versions, only packages that the project needs are ever installed."""

    def __init__(self, setup: Setup, workspace: Workspace, budget: Budget) -> None:
        self.setup, self.workspace, self.budget = setup, workspace, budget
        self.files = ProjectFiles(setup.project)
        self.also_needed: set[str] = set()  # By an earlier version of the project or a package
        self._releases: dict[tuple[Path, str, str], Package | str] = {}  # Or why there is none
        self._built: set[Path] = set()
        self._lock = threading.RLock()
        self._is_closed = False

    @cached_property
    def installed(self) -> Installed:
        return Installed(self.setup.python)

    @cached_property
    def uv(self) -> Uv:
        if self._is_closed:
            raise Unavailable("the search has ended")
        (folder := self.workspace.outside() / "uv").mkdir(exist_ok=True)
        settings = index_settings(self.files, self.installed.prefix, os.environ)
        return Uv(self.setup.project, folder, settings, self.budget, self.installed)

    @cached_property
    def pinned(self) -> dict[str, str]:
        """The versions in the project's files as they are today."""
        texts, markers = self.files.texts.items(), self.installed.markers
        return dict(chain(*(pins_in(path, text, markers).items() for path, text in texts)))

    def close(self) -> None:
        self._is_closed = True
        if uv := vars(self).get("uv"):
            uv.close()

    def python(self, version: str | None) -> Path:
        """Return the installed Python of exactly that version. None is the user's own."""
        if version in (None, self.installed.python_version):
            return self.setup.python
        if version not in self.pythons:
            raise Unavailable(f"Python {version} is not installed")
        return self.pythons[version]

    @cached_property
    def pythons(self) -> dict[str, Path]:
        # Of pyenv's Pythons, uv sees only the selected one.
        shims = (Path(each).parent for each in os.get_exec_path() if each.endswith("shims"))
        roots = (Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv"), *shims)
        paths = (path for root in roots for path in root.glob("versions/3.*[0-9]/bin/python"))
        hidden = {path.parts[-3]: path for path in paths}
        found = self.uv.pythons(self.installed.implementation)
        return (hidden if self.installed.implementation == "cpython" else {}) | found

    def problems(self, pins: Pins, python: str | None = None) -> dict[str, str]:
        """Download those releases. Return why not, for each that cannot be used."""
        return self._gather(pins, python)[1]

    def build(self, conditions: Conditions) -> None:
        """Make the environment at `places.folder_for`, if it is not there. Raises Unavailable."""
        folder = places.folder_for(conditions, self.workspace.outside())
        with self._lock:
            if folder in self._built:
                return
            pins = {canonical(name): version for name, version in conditions.packages}
            python = self.python(conditions.python)
            if python != self.setup.python:  # Compiled files fit only one version of Python.
                pins = self.installed.versions | pins
            releases, problems = self._gather(pins, conditions.python)
            for name, problem in problems.items():
                raise Unavailable(f"{name} {pins[name]} cannot be installed: {problem}")
            shutil.rmtree(folder, ignore_errors=True)
            self.uv.make_environment(python, folder)
            try:
                self._fill(folder, pins.keys(), releases.values())
            except OSError as error:
                raise Unavailable(f"we could not build an environment ({error.strerror})") from None
            self._built.add(folder)

    def _gather(self, pins: Pins, python: str | None) -> tuple[dict[str, Package], dict[str, str]]:
        """A release may ask for a further package, which is then needed too."""
        installed, interpreter = self.installed, self.python(python)
        markers = markers_of(python or installed.python_version)
        names = [*installed.packages, *self.pinned, *self.also_needed]
        roots = [*parsed(names), *chain(*self.files.requirements.values())]
        waiting = {name: version for name, version in pins.items() if version}
        releases: dict[str, Package] = {}
        problems: dict[str, str] = {}
        while ready := waiting.keys() & needed_by(roots, installed.packages | releases, markers):
            keys = [(interpreter, name, waiting.pop(name)) for name in sorted(ready)]
            for (_, name, _), release in zip(keys, self._download(keys), strict=True):
                if isinstance(release, str):
                    problems[name] = release
                else:
                    releases[name] = release
        return releases, problems | dict.fromkeys(waiting, NOT_NEEDED)

    def _download(self, keys: list[tuple[Path, str, str]]) -> list[Package | str]:
        with self._lock:
            if missing := [key for key in keys if key not in self._releases]:
                pool, uv = ThreadPoolExecutor(DOWNLOADS), self.uv
                try:
                    found = pool.map(lambda key: self._release(uv, *key), missing)
                    self._releases.update(zip(missing, found, strict=True))
                finally:  # After Ctrl-C, `close` ends the downloads that have begun.
                    pool.shutdown(wait=False, cancel_futures=True)
            return [self._releases[key] for key in keys]

    def _release(self, uv: Uv, python: Path, name: str, version: str) -> Package | str:
        own = self.installed.packages.get(name)
        if not (re.fullmatch(NAME, name) and re.fullmatch(VERSION, version)):
            return "that is not a release"
        if own and not own.is_from_index:
            return "your copy of it did not come from an index"
        # The probe tells installed code from the project's by the name of this folder.
        target = uv.folder / f"{name}-{version}-{os.urandom(4).hex()}" / "site-packages"
        try:
            uv.install(python, name, version, target)
        except Unavailable as reason:
            is_here = own and own.version == version and python == self.setup.python
            return own if own and is_here else str(reason)
        found = (each for each in packages_in(target) if is_same_release(each.version, version))
        return next(found, "uv's settings override that version")

    def _fill(self, folder: Path, replaced: Iterable[str], releases: Iterable[Package]) -> None:
        installed, python = self.installed, places.python_in(folder)
        kept = {each for name, each in installed.packages.items() if name not in replaced}
        added = [each.folder for each in releases if each not in installed.all]
        kept |= set(releases)

        def paths(packages: Iterable[Package]) -> set[Path]:
            return {Path(os.path.normpath(p.folder / file)) for p in packages for file in p.files}

        left_out = paths(each for each in installed.all if each not in kept)
        # The parts of a namespace package may all list the same `__init__.py`.
        shared = {path.parent.name for path in left_out if path.name == "__init__.py"}
        left_out -= paths(each for each in kept if each.modules & shared)
        left_out |= {each / name for each in added for name in ("bin", ".lock")}
        (site,) = [*folder.glob("lib/*/site-packages")] or [folder / "Lib" / "site-packages"]
        mirror.link_trees([*added, *installed.folders], site, left_out)
        scripts = [*(path for each in added for path in each.glob("bin/*"))]
        if (installed.prefix / "pyvenv.cfg").exists():
            scripts += [path for path in installed.scripts.glob("*") if path not in left_out]
        else:  # The folder may be /usr/bin.
            scripts += [path for path in paths(kept) if path.parent == installed.scripts]
        mirror.copy_scripts(scripts, python)
        for name in ("share", "etc", "include"):  # Packages find their data from `sys.prefix`.
            if (installed.prefix / name).is_dir() and not (folder / name).exists():
                (folder / name).symlink_to(installed.prefix / name, True)


def is_same_release(first: str | None, second: str | None) -> bool:
    """A local part, as in 2.1+cpu, names a build of the release."""
    try:
        return Version(Version(first or "").public) == Version(Version(second or "").public)
    except InvalidVersion:
        return first == second
