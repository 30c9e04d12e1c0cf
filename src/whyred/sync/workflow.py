"""Pull all that is new. What is done is marked last, so a sync may stop anywhere."""

import time
from collections.abc import Callable
from pathlib import Path

from whyred.forges.forge import Forge
from whyred.history import marks
from whyred.history.opening import opened
from whyred.model.forge import Synced
from whyred.model.history import DAY
from whyred.settings import Settings
from whyred.sync.puller import Puller

RERUNS, LATE_STATUSES = 30 * DAY, 3 * DAY  # For how long each may come


def sync(
    forge: Forge,
    project: Path,
    settings: Settings,
    age: float | None,
    progress: Callable[[str], None],
) -> Synced:
    with opened(settings.db, project, create=True) as store:
        return pull_all(Puller(forge, store, project, settings), age, progress)


def pull_all(puller: Puller, age: float | None, progress: Callable[[str], None]) -> Synced:
    forge, store, now = puller.forge, puller.store, time.time()
    last = last_sync(puller)
    puller.pull_builds(now - (age or RERUNS), progress)
    since = now - (age or RERUNS) if age or not last else last - LATE_STATUSES
    for head in forge.heads(since):
        # A sync that stopped a short while ago may have read it already.
        if (marks.get(store, head.commit) or 0) <= max(last, now - DAY):
            progress(f"statuses: {head.commit[:8]}")
            puller.pull_statuses(head)
            marks.put(store, head.commit, time.time())
    if not last or since <= last:  # Else the time between the two is still to be read.
        marks.put(store, _key(forge), time.time())
    return puller.done


def last_sync(puller: Puller) -> float:
    return marks.get(puller.store, _key(puller.forge)) or 0


def _key(forge: Forge) -> str:
    return f"sync {forge.api.url}{forge.root}"
