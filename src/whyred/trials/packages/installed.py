"""Read what is installed in an environment, without importing any of it."""

import csv
import json
import subprocess
from collections.abc import Iterable
from functools import cached_property
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement

from whyred.core.packages import Versions, canonical
from whyred.reports.packages.requirements import Markers, applies, parsed
from whyred.trials.model.code import Unavailable

_DESCRIBE = """
import json, platform, site, sys, sysconfig
folders = [site.getusersitepackages(), *site.getsitepackages()]
print(json.dumps([
    [entry for entry in sys.path if entry in folders], sysconfig.get_path("scripts"), sys.prefix,
    platform.python_version(), sys.implementation.name,
]))
"""


class Package:
    def __init__(self, distribution: Distribution, folder: Path) -> None:
        self.distribution, self.folder = distribution, folder
        self.record = Path(str(getattr(distribution, "_path", "")))  # Its .dist-info or .egg-info
        metadata = distribution.metadata
        self.name = canonical(str(metadata["Name"])) if "Name" in metadata else ""
        self.version = str(metadata["Version"]) if "Version" in metadata else ""

    @cached_property
    def is_from_index(self) -> bool:
        """An editable install is not, and an index may hold a stranger's package of its name."""
        origin = self.distribution.read_text("direct_url.json")
        is_conda = "conda" in (self.distribution.read_text("INSTALLER") or "")
        return is_conda or not origin

    @cached_property
    def files(self) -> list[str]:
        """Paths from its folder. Without a list of them, whole top-level folders stand in."""
        rows = csv.reader((self.distribution.read_text("RECORD") or "").splitlines())
        tops = (self.distribution.read_text("top_level.txt") or "").split()
        listed = [row[0] for row in rows if row] or [*tops, *(f"{top}.py" for top in tops)]
        return [*listed, self.record.name]

    @cached_property
    def modules(self) -> set[str]:
        tops = {path.partition("/")[0] for path in self.files if path.endswith((".py", ".so"))}
        return {top.partition(".")[0] for top in tops}

    @cached_property
    def requirements(self) -> list[Requirement]:
        return list(parsed(self.distribution.requires or ()))

    @property
    def is_plugin(self) -> bool:
        return "[pytest11]" in (self.distribution.read_text("entry_points.txt") or "")


def packages_in(folder: Path) -> list[Package]:
    found = (Package(each, folder) for each in distributions(path=[str(folder)]))
    return [each for each in found if each.name and each.version]


def needed_by(
    roots: Iterable[Requirement], among: dict[str, Package], markers: Markers
) -> set[str]:
    """Return the names of those packages and of all that they require, present or not."""
    seen: set[tuple[str, str]] = set()
    waiting = list(roots)
    while waiting:
        name = canonical((requirement := waiting.pop()).name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen and name in among:
                required = among[name].requirements
                waiting += (each for each in required if applies(each.marker, markers, extra))
            seen.add((name, extra))
    return {name for name, _ in seen}


def markers_of(python: str) -> Markers:
    return {"python_version": ".".join(python.split(".")[:2]), "python_full_version": python}


class Installed:
    """The user's environment."""

    def __init__(self, python: Path) -> None:
        try:
            done = subprocess.run(
                [python, "-c", _DESCRIBE], capture_output=True, input=b"", cwd=python.parent
            )
            folders, scripts, prefix, version, kind = json.loads(done.stdout.splitlines()[-1])
        except (OSError, ValueError, IndexError):
            raise Unavailable(f"{python} did not list its packages") from None
        self.python = python
        self.folders = [Path(each) for each in folders if Path(each).is_dir()]
        self.scripts, self.prefix = Path(scripts), Path(prefix)
        self.python_version: str = version
        self.implementation: str = kind
        self.markers = markers_of(version)
        self.all = [each for folder in self.folders for each in packages_in(folder)]
        self.packages = {each.name: each for each in reversed(self.all)}  # The first one counts.

    @cached_property
    def versions(self) -> Versions:
        """Of the packages that came from an index, which are the only ones that we vary."""
        return {name: each.version for name, each in self.packages.items() if each.is_from_index}

    def with_requirements(self, names: Iterable[str]) -> set[str]:
        return needed_by(parsed(names), self.packages, self.markers)
