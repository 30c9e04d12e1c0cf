"""Check that another machine has the same code and the same environment."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from whyred import __version__
from whyred.core import git
from whyred.trials.environment import inventory
from whyred.trials.saved import Listing

Facts = dict[str, str]
SOURCES = (".py", ".toml", ".ini", ".cfg")
VARIABLES = (
    "TZ",
    "LANG",
    "LC_ALL",
    "PYTEST_ADDOPTS",
    "PYTEST_PLUGINS",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
)
INSTALLERS = ("pip", "setuptools", "wheel", "uv")
MOST_NAMED = 5


def compared_files(project: Path, listing: Listing) -> list[str]:
    """Return what git tracks, and any other source or settings file."""
    sources = (os.path.relpath(path, project) for path in listing if path.endswith(SOURCES))
    return sorted({*git.paths(project, "ls-files"), *sources})


def file_facts(project: Path, files: Iterable[str]) -> Facts:
    return {f"file {name}": _digest(project / name) for name in files}


def environment_facts(python: Path) -> Facts:
    found = inventory(python)
    return {
        "whyred": __version__,
        "Python": f"{found['implementation']} {found['python']}",
        **{f"package {n}": v for n, v in found["packages"].items() if n not in INSTALLERS},
        **{f"${name}": os.environ[name] for name in VARIABLES if name in os.environ},
    }


def differences(ours: Facts, theirs: Facts) -> list[str]:
    """Describe the first few differences, from the client's point of view."""
    found = []
    for name in sorted(ours | theirs):
        here, there = (facts.get(name) or "absent" for facts in (ours, theirs))
        if here == there:
            continue
        if not name.startswith("file "):
            found.append(f"{name} is {there} there, and {here} here")
        elif "absent" in (here, there):
            found.append(f"{name} is {there} there")
        else:
            found.append(f"{name} has other contents")
    more = len(found) - MOST_NAMED
    return [*found[:MOST_NAMED], f"and {more:,} more"] if more > 0 else found


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ""
