"""Read and edit the quarantine."""

import os
from collections.abc import Sequence
from contextlib import chdir
from datetime import date, timedelta
from pathlib import Path
from typing import Unpack

from whyred.ci.quarantine.file import today
from whyred.ci.quarantine.model import EntryStatus, Quarantined
from whyred.ci.quarantine.workflow import QuarantineManager
from whyred.ci.trends.workflow import HistoryScope
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.projects import projects_with
from whyred.core.settings import parse_duration
from whyred.frontends.api import SILENT, Observer
from whyred.frontends.api.options import TrialOptions, make_setup, project_settings
from whyred.trials.model.replay import Replay
from whyred.trials.model.trial import Outcome


def statuses(db: str | None = None) -> list[EntryStatus]:
    return _manager(db).statuses()


def add(
    test: str,
    reason: str,
    *,
    owner: str | None = None,
    platforms: Sequence[str] = (),
    link: str = "",
    expires: str | None = None,
    skip: bool = False,
    db: str | None = None,
) -> tuple[Quarantined, str]:
    """Quarantine a test, and return its entry and the path of the file that lists it."""
    if not reason.strip():
        raise UsageError("the reason is empty", "say why, for whoever reviews it")
    manager, until = _manager(db), _parse_date(expires) if expires else None
    entry = Quarantined(test, reason, _owner(owner), (*platforms,), link, expires=until, skip=skip)
    entry = manager.add(entry)
    return entry, os.path.relpath(manager.file_of(entry))


def remove(test: str, db: str | None = None) -> list[Quarantined]:
    return _manager(db).remove(test)


def suggest(
    *,
    limit: int | None = None,
    owner: str | None = None,
    apply: bool = False,
    db: str | None = None,
) -> tuple[list[Quarantined], int]:
    """Return entries for the costliest flaky tests, and how many more the limit leaves out."""
    return _manager(db).suggest(owner or "", limit, apply=apply)


def release(
    test: str | None = None,
    *,
    apply: bool = False,
    db: str | None = None,
    observer: Observer = SILENT,
    **options: Unpack[TrialOptions],
) -> list[EntryStatus]:
    """Put on probation the tests that have enough passes and that pass their saved replays."""
    from whyred.diagnosis.replay import run_replay

    manager = _manager(db)
    if (python := options.get("python")) and os.path.exists(python):
        options["python"] = os.path.abspath(python)  # A replay may run in another folder.

    def replay(saved: Replay) -> Outcome:
        project = manager.scope.project
        homes = projects_with(saved.order[-1], project) if saved.order else []
        folder = homes[0] if homes and homes != [project] else os.curdir
        with chdir(folder), observer.progress() as progress:
            return run_replay(make_setup(options), saved, "the saved replay", progress)

    return manager.release(test, replay, apply=apply)


def _manager(db: str | None) -> QuarantineManager:
    return QuarantineManager(HistoryScope(*project_settings(db)))


def _owner(given: str | None) -> str:
    return given or (git.output(Path.cwd(), "config", "user.name") or "").strip()


def _parse_date(text: str) -> date:
    try:
        if text[-1].isalpha():
            return today() + timedelta(seconds=parse_duration(text))
        return date.fromisoformat(text)
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a date", "write it as 2031-05-17 or 30d") from None
