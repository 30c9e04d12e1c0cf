"""Tell a package that was never installed from an import that a change has broken."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.files import read_text
from whyred.trials.interpreter import HINT
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Failure
from whyred.trials.runners.python.commands import short_path

MANIFESTS = (
    *("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "Pipfile", "environment.y*ml"),
    *("*requirements*.txt", "*requirements*.in", "requirements/*.txt"),
)
DISTRIBUTIONS = {  # Of well-known modules whose names do not show them
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv",
    "PIL": "pillow",
    "rest_framework": "djangorestframework",
    "skimage": "scikit_image",
    "sklearn": "scikit_learn",
}
_NO_MODULE = re.compile(r"No module named '(\w+)'")


def missing_module(failure: Failure) -> str | None:
    """Return the top-level module that a collection error says is absent."""
    is_missing = (failure.phase, failure.exception) == ("collect", "ModuleNotFoundError")
    found = _NO_MODULE.fullmatch(failure.message) if is_missing else None
    return found[1] if found else None


def require_installed(setup: Setup, victim: str, failure: Failure) -> None:
    """Raise UsageError if the project requires the missing module, or has no history to search."""
    if not (module := missing_module(failure)):
        return
    manifest = next((path for path in _manifests(setup.project) if _requires(path, module)), None)
    if manifest or not git.resolved(setup.project, "HEAD"):
        why = f"; {manifest.relative_to(setup.project)} names it" if manifest else ""
        raise UsageError(
            f"{setup.runner} cannot collect {victim} with {short_path(setup.python)}: "
            f"{failure.message}{why}",
            f"install the project and its dependencies there, or {HINT}",
        )


def _manifests(project: Path) -> Iterator[Path]:
    for pattern in MANIFESTS:
        yield from sorted(project.glob(pattern))


def _requires(manifest: Path, module: str) -> bool:
    """Look for a requirement such as `PyYAML>=6`, `"python-dateutil"` or `psycopg2-binary`."""
    name = DISTRIBUTIONS.get(module, module).replace("_", "[-_.]?")
    start, end = r"""(^[ \t-]*|["'])""", r"""[ \t]*($|["'\[=<>~!;@#(])"""
    requirement = rf"{start}(py|python-)?{name}(-?py|-python|-binary)?{end}"
    with suppress(OSError, ValueError):
        text = read_text(manifest)[0].replace("\r", "")
        return bool(re.search(requirement, text, re.IGNORECASE | re.MULTILINE))
    return False
