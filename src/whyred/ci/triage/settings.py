"""Load the settings and quarantine that judge a change, ignoring the change's edits to them."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from whyred.ci.quarantine.file import quarantine_of, quarantine_paths, read_quarantine
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.triage.edits import PLAIN, sides
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.files import write_file
from whyred.core.setting_tables import TriageRules
from whyred.core.settings import Settings, read_settings, repository_of

SETTINGS_FILES = ("whyred.toml", "pyproject.toml")


class BaseRules(NamedTuple):
    policy: TriageRules
    quarantine: tuple[Quarantined, ...]
    notes: tuple[str, ...] = ()
    may_be_own: bool = False  # git lacks the base, so the change may have edited them.


def without_change(project: Path, settings: Settings, base: str | None, commit: str) -> BaseRules:
    """Read edited files from the base, and others from the checkout as they may be untracked."""
    own = BaseRules(settings.triage, quarantine_of(project, settings))
    if not base:
        return own
    if not (compared := sides(project, base, commit)):
        return own._replace(may_be_own=True)
    top = repository_of(project)
    with tempfile.TemporaryDirectory(prefix="whyred-") as name:
        mirror = Path(name)  # It gets copies of those files, laid out as in the repository.
        (mirror / ".git").mkdir()
        (folder := mirror / project.relative_to(top)).mkdir(parents=True, exist_ok=True)

        def restore(copy: Path) -> bool:
            """Write that file as it is without the change. Return whether the change edits it."""
            path = Path(os.path.relpath(copy, mirror)).as_posix()
            if (diff := git.output(top, "diff", *PLAIN, *compared, "--", path)) is None:
                raise UsageError(f"git cannot read the base's {path}")
            is_edited = bool(diff)
            if not is_edited and (top / path).is_file():
                write_file(copy, (top / path).read_bytes())
            elif (text := git.output(top, "cat-file", "blob", f"{base}:./{path}")) is not None:
                write_file(copy, os.fsencode(text))
            return is_edited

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
