"""Find who owns a test, by the repository's CODEOWNERS file."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from codeowners import CodeOwners

from whyred.core.files import read_text
from whyred.core.ids import file_of
from whyred.core.projects import projects_with
from whyred.core.settings import repository_of

OwnersSyntax = Literal["glob", "regex"]  # GitHub's, and Gitea's
FOLDERS = {"glob": (".github", ".", "docs"), "regex": (".", "docs", ".gitea")}  # The first counts.


def owners_of(test: str, project: Path, syntax: OwnersSyntax | None = None) -> list[str]:
    """Return users and teams with their @, and e-mail addresses."""
    top = repository_of(project)
    syntax = syntax or ("regex" if (top / ".gitea").is_dir() else "glob")
    files = (top / folder / "CODEOWNERS" for folder in FOLDERS[syntax])
    if not (
        file := next((each for each in files if each.is_file() and not each.is_symlink()), None)
    ):
        return []
    home = next(iter(projects_with(test, project)), project)
    path = (home.relative_to(top) / file_of(test)).as_posix()
    try:
        text = read_text(file)[0]
    except (OSError, ValueError):  # A missing owner must not keep a test from being reported.
        return []
    if syntax == "regex":
        return list(dict.fromkeys(_of_every_matching_rule(path, text)))
    for line in reversed(text.splitlines()):
        with suppress(ValueError, re.error):  # The forge skips an invalid line too.
            owners, number, *_ = CodeOwners(line.partition(" #")[0]).matching_line(path)
            if number:
                return [name for _, name in owners]
    return []


def _of_every_matching_rule(path: str, text: str) -> Iterator[str]:
    for line in text.splitlines():
        with suppress(ValueError, re.error):
            pattern, *owners = shlex.split(line, comments=True)
            if bool(re.fullmatch(pattern.removeprefix("!"), path)) != pattern.startswith("!"):
                yield from owners
