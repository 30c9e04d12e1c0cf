"""Find the project of a repository that holds a test. Test ids are relative to their project."""

import os
import shlex
from pathlib import Path

from whyred.core import git
from whyred.core.ids import file_of, function_of
from whyred.core.settings import project_of, repository_of


def projects_with(test: str, project: Path) -> list[Path]:
    """Return the folders from which the id leads to a file with the test's name in it."""
    file, top = file_of(test), repository_of(project)
    if _has(project, test):
        return [project]
    pattern = "".join(f"[{each}]" if each in "*?[" else each for each in file)
    paths = git.paths(top, "ls-files", "-co", "--exclude-standard", "--", f"*/{pattern}")
    folders = [top, *(top / path.removesuffix(file) for path in paths)]
    return [folder for folder in folders if _has(folder, test)]


def ids_for(typed: str, project: Path) -> list[str]:
    """Return the ids that a typed path can mean, in the file's own project and in that one."""
    path, colons, name = typed.partition("::")
    if not os.path.isfile(path):
        return [typed]
    folders = project_of(Path(os.path.abspath(path)).parent) or project, project
    return [Path(os.path.relpath(path, each)).as_posix() + colons + name for each in folders]


def cd_prefix(test: str, project: Path, start: Path) -> str:
    """Return the `cd` that a command about this test needs before it, if it is typed in `start`."""
    projects = projects_with(test, project)
    return cd_to(os.path.relpath(projects[0], start)) if projects else ""


def cd_to(path: str) -> str:
    if path == os.curdir:
        return ""
    return f"cd {shlex.quote(f'./{path}' if path.startswith('-') else path)} && "


def _has(folder: Path, test: str) -> bool:
    try:
        source = (folder / file_of(test)).read_text(errors="replace")
    except (OSError, ValueError):
        return False
    return "::" not in test or function_of(test).rpartition("::")[2] in source
