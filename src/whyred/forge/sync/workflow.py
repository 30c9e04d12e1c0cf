"""Pull all that is new. Progress is recorded after each step, so a sync may stop anywhere."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from whyred.ci.history import marks
from whyred.ci.history.model import DAY
from whyred.ci.history.opening import opened
from whyred.core.errors import OutOfBudget
from whyred.core.settings import Settings
from whyred.forge.model import SyncSummary
from whyred.forge.protocol import Forge
from whyred.forge.sync.synchronizer import Synchronizer

RERUNS, LATE_STATUSES = 30 * DAY, 3 * DAY  # How long after a commit each may still come
FULL_SYNC_EVERY = DAY / 4


def sync(
    forge: Forge,
    project: Path,
    settings: Settings,
    age: float | None,
    progress: Callable[[str], None],
) -> SyncSummary:
    with opened(settings.db, project, create=True) as store:
        syncer = Synchronizer(forge, store, project, settings)
        for build in syncer.sync_builds(time.time() - (age or RERUNS)):
            progress(f"builds: {build.workflow} on {build.head.commit[:8]}")
        _sync_statuses(syncer, age, progress)
        return syncer.summary


def catch_up(syncer: Synchronizer, check_budget: Callable[[], None]) -> None:
    """Pull the last day's builds, and go on with the rest from where the last call stopped.

    `check_budget` may raise OutOfBudget. It is called only after a step, so each call advances.
    """
    store, now, place = syncer.store, time.time(), f"{_key(syncer.forge)} reached"
    with suppress(OutOfBudget):
        for _ in syncer.sync_builds(now - DAY):
            check_budget()
    if _last_sync(syncer) > now - FULL_SYNC_EVERY:
        return
    with suppress(OutOfBudget):
        for build in syncer.sync_builds(now - RERUNS, marks.get(store, place) or now - DAY):
            if build.created != marks.get(store, place):  # A stop here would make no progress.
                marks.put(store, place, build.created)
                check_budget()
        _sync_statuses(syncer, None, lambda _: check_budget())
        marks.put(store, place, 0)


def _sync_statuses(
    syncer: Synchronizer, age: float | None, progress: Callable[[str], None]
) -> None:
    forge, store, now, last = syncer.forge, syncer.store, time.time(), _last_sync(syncer)
    since = now - (age or RERUNS) if age or not last else last - LATE_STATUSES
    for head in forge.heads(since):
        # A sync that stopped a short while ago may have read it already.
        if (marks.get(store, head.commit) or 0) <= max(last, now - DAY):
            syncer.sync_statuses(head)
            marks.put(store, head.commit, time.time())
            progress(f"statuses: {head.commit[:8]}")
    if not last or since <= last:  # Otherwise the gap between them is still unread.
        marks.put(store, _key(forge), time.time())


def _last_sync(syncer: Synchronizer) -> float:
    return marks.get(syncer.store, _key(syncer.forge)) or 0


def _key(forge: Forge) -> str:
    return f"sync {forge.url}"
