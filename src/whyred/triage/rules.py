"""The settings and the quarantine by which a change is judged: never its own edits to them."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from whyred import git
from whyred.model.errors import UsageError
from whyred.model.quarantine import Quarantined
from whyred.model.triage import Policy
from whyred.quarantine_file import read_quarantine
from whyred.settings import Settings, read_settings
from whyred.triage.edits import PLAIN, sides

SETTINGS_FILES = ("whyred.toml", "pyproject.toml")


class Rules(NamedTuple):
    policy: Policy
    quarantine: tuple[Quarantined, ...]
    notes: tuple[str, ...] = ()
    may_be_own: bool = False  # git lacks the base, so we cannot tell.


def without_change(project: Path, settings: Settings, base: str | None, commit: str) -> Rules:
    """What the change does not edit is read from the checkout, since git may not track it."""
    own = Rules(settings.triage, read_quarantine(project / settings.quarantine.file))
    if not base:
        return own
    if not (compared := sides(project, base, commit)):
        return own._replace(may_be_own=True)
    with tempfile.TemporaryDirectory(prefix="whyred-") as name:
        folder = Path(name)

        def is_edited(path: str) -> bool:
            return bool(git.output(project, "diff", *PLAIN, "--name-only", *compared, "--", path))

        def copy(path: str, to: str) -> Path:
            if (text := git.output(project, "cat-file", "blob", f"{base}:./{path}")) is not None:
                (folder / to).write_bytes(os.fsencode(text))
            return folder / to

        try:
            own_file, shared_file = (
                SETTINGS_FILES  # The first, if there is one, is all that counts.
            )
            if is_edited(own_file) or (
                is_edited(shared_file) and not (project / own_file).exists()
            ):
                for each in SETTINGS_FILES:
                    copy(each, each)
                settings = read_settings(folder)
            path = settings.quarantine.file
            listed = read_quarantine(
                copy(path, "quarantine") if is_edited(path) else project / path
            )
        except UsageError:  # The change may be mending that very file.
            return own._replace(may_be_own=True)
    edited = [
        what
        for what, differs in (
            ("the settings of triage", settings.triage != own.policy),
            ("the quarantine", listed != own.quarantine),
        )
        if differs
    ]
    note = f"This change edits {' and '.join(edited)}. That counts only once it has landed."
    return Rules(settings.triage, listed, (note,) if edited else ())
