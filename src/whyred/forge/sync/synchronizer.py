"""Store what a forge knows of CI: its statuses, and its builds if it has any."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from whyred.ci.history.database import Store
from whyred.ci.history.reading import Reader
from whyred.core.settings import Settings
from whyred.forge.model import STATUS_NAME, Build, Check, CheckSnapshot, Head, SyncSummary
from whyred.forge.protocol import Builds, Forge
from whyred.forge.sync.builds import BuildImporter, label, store_conclusion
from whyred.reports.contents import Run


class Synchronizer:
    def __init__(
        self, forge: Forge, store: Store, project: Path, settings: Settings, *, is_bot: bool = False
    ) -> None:
        self.forge, self.store, self.is_bot, self.summary = forge, store, is_bot, SyncSummary()
        ci = forge.builds
        self._builds = BuildImporter(ci, store, project, settings, self.summary) if ci else None

    def sync_builds(self, since: float, until: float | None = None) -> Iterator[Build]:
        """Go from the newest to the oldest, and yield the build reached after each slow step."""
        if not (importer := self._builds):
            return
        for builds in importer.ci.search(since, until):
            for build in self._without_own(importer.ci, builds):
                if build.is_evidence and importer.stored_jobs(build) is None:
                    importer.import_build(build)
                    yield build
            yield builds[-1]

    def sync_commit(self, head: Head) -> CheckSnapshot:
        """Store what is new on a commit, and return the current state of its checks."""
        builds, jobs = [], []
        if importer := self._builds:
            builds = self._without_own(importer.ci, importer.ci.on_commit(head.commit))
            jobs = importer.latest_checks(builds)
        statuses = {each.name: each for each in self.sync_statuses(head)}
        ours = statuses.pop(STATUS_NAME, None)
        merges = (each.created for each in builds if each.tests_merge and each.is_evidence)
        merged_at = max(merges, default=None)
        return CheckSnapshot(head.commit, time.time(), (*jobs, *statuses.values()), ours, merged_at)

    def sync_statuses(self, head: Head) -> list[Check]:
        """Store a commit's statuses, and return them oldest first.

        A job's nth status joins its nth run, for which the job may have ingested reports.
        """
        listed = sorted(self.forge.statuses(head.commit), key=_chronologically)
        found, by_job = [replace(c, name=label(c.name)) for c in listed], defaultdict(list)
        for check in found:
            if check.conclusion not in ("pending", "skipped") and check.name != STATUS_NAME:
                by_job[check.name].append(check)
        with self.store.reading() as connection:
            known = Reader(connection).runs_on([head.commit])[::-1]
        for name, checks in by_job.items():
            own = [run for run in known if run.job == name]
            where = label(head.branch), head.pull_request
            for n, check in enumerate(checks):
                new = Run(head.commit, name, n + 1, "", *where, check.ended)
                run = own[n] if n < len(own) else new
                self.summary.statuses += store_conclusion(self.store, run, check)
        return found

    def _without_own(self, ci: Builds, builds: list[Build]) -> list[Build]:
        """Leave out the workflow that runs the bot, which would otherwise wait for itself."""
        return [each for each in builds if not (self.is_bot and ci.is_current_workflow(each))]


def _chronologically(check: Check) -> tuple[float, int]:
    """Sort by time, with last those that are still queued and so have none."""
    return check.started or math.inf, check.id
