"""Warn of quarantine entries that are stale, expired or about to expire."""

from collections.abc import Collection, Iterable
from pathlib import Path

from whyred.ci.quarantine.file import today
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.quarantine.rules import keys_of
from whyred.core.ids import file_of, identity
from whyred.core.projects import projects_with

NOTICE = 7  # Days before an entry expires


def warnings(
    entries: Collection[Quarantined], project: Path, collected: Iterable[str]
) -> list[str]:
    found, seen = [], {key for test in collected for key in keys_of(test)} if entries else set()
    for entry in entries:
        about, state = f"The quarantine of {entry.id}", entry.state(today())
        if identity(entry.id) not in seen and is_gone(entry, project):
            found.append(f"{about} is stale: there is no such test.")
        elif state == "expired":
            found.append(f"{about} expired on {entry.expires}, so it can fail the job again.")
        elif state == "quarantined" and entry.expires and (entry.expires - today()).days <= NOTICE:
            found.append(f"{about} expires on {entry.expires}.")
    return found


def is_gone(entry: Quarantined, project: Path) -> bool:
    """Return whether no file names the test. Inherited and generated tests look gone too."""
    return file_of(entry.id).endswith(".py") and not projects_with(entry.id, project)
