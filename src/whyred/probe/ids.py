"""Take apart test ids."""

from __future__ import annotations

from .link import Job

FOR_THEIR_FOLDER = ("conftest.py", "__init__.py")


def victim_of(job: Job) -> str:
    return str(job["order"][-1][0])


def affects(name: str, victim: str) -> bool:
    """The same as `whyred.core.ids.affects`."""
    folder, _, file = name.rpartition("/")
    scope = folder if file in FOR_THEIR_FOLDER else name
    if not scope.strip("./") or name.partition("::")[0] == victim:
        return True
    return victim.startswith((f"{scope}/", f"{scope}::"))
