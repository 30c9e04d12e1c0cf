"""Entries that need someone's attention."""

from collections.abc import Collection, Iterable
from pathlib import Path

from whyred.model.history import identity
from whyred.model.quarantine import Quarantined
from whyred.model.trial import file_of
from whyred.policy.quarantine import keys_of
from whyred.projects import homes_of
from whyred.quarantine_file import today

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
    """By its file alone, which lacks the name of an inherited or generated test too."""
    return file_of(entry.id).endswith(".py") and not homes_of(entry.id, project)
