"""Notice tests that tox normally runs, since trials get none of its settings."""

import os
import re
from contextlib import suppress
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE, read_text
from whyred.trials.model.suite import Setup

SETTINGS_FILES = ("tox.ini", "tox.toml", "pyproject.toml", "setup.cfg")
ASSIGNED = re.compile(r"""\b([A-Z][A-Z\d_]+)["']?[ \t]*=""")


def environment_of(python: Path) -> Path | None:
    folder = python.parent.parent
    return folder if folder.parent.name == ".tox" or (folder / ".tox-info.json").exists() else None


def unset_variables(setup: Setup) -> set[str]:
    """Return what tox may set, if the tests' Python is tox's but whyred runs outside tox."""
    if "TOX_ENV_DIR" in os.environ or not environment_of(setup.python):
        return set()
    names: set[str] = set()
    for name in SETTINGS_FILES:
        with suppress(OSError, UsageError, *UNREADABLE):
            _, *after = re.split(r"\bset_?env\b", read_text(setup.project / name)[0])
            names.update(ASSIGNED.findall(" ".join(after)))
    return names - os.environ.keys()


def how_to_set_them(setup: Setup) -> str:
    return f"run `tox exec -e {setup.python.parent.parent.name} -- /path/to/whyred ...`"
