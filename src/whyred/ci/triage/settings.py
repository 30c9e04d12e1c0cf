"""Load the settings and quarantine that judge a change, ignoring the change's edits to them."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from whyred.ci.quarantine.file import quarantine_of, quarantine_paths, read_quarantine
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.triage.edits import PLAIN, sides
from whyred.core import git, git_remote
from whyred.core.errors import UsageError
from whyred.core.files import write_file
from whyred.core.setting_tables import TriageRules
from whyred.core.settings import Settings, read_settings, repository_of

SETTINGS_FILES = ("whyred.toml", "pyproject.toml")


class BaseRules(NamedTuple):
    policy: TriageRules
    quarantine: tuple[Quarantined, ...]
    notes: tuple[str, ...] = ()
    may_be_own: bool = False  # The base is out of reach, so the change may have edited them.


def without_change(project: Path, settings: Settings, base: str | None, commit: str) -> BaseRules:
    """Read edited files from the base, and others from the checkout as they may be untracked."""
    if not base:
        return _own(project, settings)
    if not git.resolved(project, base):
        return from_remote(project, settings, base, commit)
    if not (compared := sides(project, base, commit)):
        return _own(project, settings)._replace(may_be_own=True)
    top = repository_of(project)

    def before(path: str) -> bytes | None:
        if (diff := git.output(top, "diff", *PLAIN, *compared, "--", path)) is None:
            raise UsageError(f"git cannot read the base's {path}")
        if not diff and (top / path).is_file():
            return _in_checkout(top, path)
        text = git.output(top, "cat-file", "blob", f"{base}:./{path}")
        return None if text is None else os.fsencode(text)

    return _read(project, settings, before)


def from_remote(project: Path, settings: Settings, base: str, commit: str) -> BaseRules:
    """Do the same in a clone that lacks the base. `base` is a hash, or a ref of `origin`."""
    top, head = repository_of(project), git.without_edits(commit)

    def before(path: str) -> bytes | None:
        own = git.output(top, "rev-parse", "--quiet", "--verify", f"{head}:{path}")
        theirs = remote.object_id(path)
        if theirs == (own and own.strip()):
            return _in_checkout(top, path)
        return remote.read(theirs) if theirs else None

    try:
        with git_remote.fetched(top, base) as remote:
            return _read(project, settings, before)
    except UsageError:
        return _own(project, settings)._replace(may_be_own=True)


def _own(project: Path, settings: Settings) -> BaseRules:
    return BaseRules(settings.triage, quarantine_of(project, settings))


def _in_checkout(top: Path, path: str) -> bytes | None:
    return (top / path).read_bytes() if (top / path).is_file() else None


def _read(project: Path, settings: Settings, before: Callable[[str], bytes | None]) -> BaseRules:
    """Read the rules from the files that `before` gives, by their paths in the repository."""
    top, own = repository_of(project), _own(project, settings)
    with tempfile.TemporaryDirectory(prefix="whyred-") as name:
        mirror = Path(name)  # It gets copies of those files, laid out as in the repository.
        (mirror / ".git").mkdir()
        (folder := mirror / project.relative_to(top)).mkdir(parents=True, exist_ok=True)

        def restore(copy: Path) -> bool:
            """Write that file as it is without the change. Return whether the change edits it."""
            path = Path(os.path.relpath(copy, mirror)).as_posix()
            if (contents := before(path)) is not None:
                write_file(copy, contents)
            return contents != _in_checkout(top, path)

        try:
            copies = {each / file for each in (mirror, folder) for file in SETTINGS_FILES}
            if any([*map(restore, copies)]):
                settings = read_settings(folder)
            listed: tuple[Quarantined, ...] = ()
            for path in quarantine_paths(folder, settings):
                if (path := Path(os.path.normpath(path))).is_relative_to(mirror):
                    restore(path)
                else:  # No change can edit a file outside the repository.
                    path = project / settings.quarantine.file
                listed += read_quarantine(path)
        except UsageError:  # The file is out of reach, or the change may be fixing it.
            return own._replace(may_be_own=True)
    edited = ["the settings of triage"] if settings.triage != own.policy else []
    edited += ["the quarantine"] if listed != own.quarantine else []
    note = f"This change edits {' and '.join(edited)}. That counts only once it has landed."
    return BaseRules(settings.triage, listed, (note,) if edited else ())
