"""Each step can be repeated, and a build is marked as done last, so a sync may stop anywhere."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from whyred.forges.api import ForgeError
from whyred.forges.forge import Forge
from whyred.forges.github import GitHub
from whyred.history import marks
from whyred.history.database import Store
from whyred.history.opening import opened
from whyred.history.reading import Reader
from whyred.history.writing import add_file
from whyred.ingest.workflow import log_rules, unreadable
from whyred.model.errors import UsageError
from whyred.model.forge import Build, Check, Conclusion, Head, Synced
from whyred.model.history import Contents, Ending, Run, Summary
from whyred.policy import jobs
from whyred.reports import sources, text
from whyred.reports.naming import Namer
from whyred.reports.signatures import storable
from whyred.settings import Settings
from whyred.sync.artifacts import uploaders

DAY = 86400
RERUNS, LATE_STATUSES = 30 * DAY, 3 * DAY  # For how long each may come
LARGEST_ARTIFACT = 256 * 2**20
GONE, TOO_LARGE, NOT_FOUND = 410, 413, 404
FATAL = (0, 401)  # Statuses after which nothing else would work either
ENDINGS: dict[Conclusion, Ending] = {
    "failed": Ending("exit", "The forge says that it failed", 0),
    "cancelled": Ending("cancelled", "The forge says that it was cancelled", 0),
    "timed-out": Ending("timeout", "The forge says that it timed out", 0),
}
Download = Callable[[IO[bytes], int], None]


def sync(
    forge: Forge,
    project: Path,
    settings: Settings,
    age: float | None,
    progress: Callable[[str], None],
) -> Synced:
    with opened(settings.db, project, create=True) as store:
        key, now = f"sync {forge.api.url}", time.time()
        last, puller = marks.get(store, key) or 0, _Puller(store, project, settings)
        if isinstance(forge, GitHub):
            for build in forge.builds(now - (age or RERUNS)):
                progress(f"builds: {build.workflow} on {build.head.commit[:8]}")
                puller.pull_build(forge, build)
        since = now - (age or RERUNS) if age or not last else last - LATE_STATUSES
        for head in forge.heads(since):
            # A sync that stopped a short while ago may have read it already.
            if (marks.get(store, head.commit) or 0) <= max(last, now - DAY):
                progress(f"statuses: {head.commit[:8]}")
                puller.pull_statuses(forge, head)
                marks.put(store, head.commit, time.time())
        if not last or since <= last:  # Else the time between the two is still to be read.
            marks.put(store, key, time.time())
    return puller.done


class _Puller:
    def __init__(self, store: Store, project: Path, settings: Settings) -> None:
        self.store, self.settings, self.done = store, settings, Synced()
        self.namer, self.rules = Namer(project), log_rules(settings)

    def pull_build(self, forge: GitHub, build: Build) -> None:
        key = f"build {build.id}"
        if marks.get(self.store, key) == build.updated:
            return
        found = [job for job in forge.jobs(build) if job.conclusion != "skipped"]
        # Legs of a matrix may share a name, and so a run.
        busy = {(job.name, job.attempt) for job in found if job.conclusion == "pending"}
        ended = [job for job in found if (job.name, job.attempt) not in busy]
        new = [job for job in ended if not self._has_status(_run_of(build, job))]
        try:
            self._pull_artifacts(forge, build, found, new)
            for job in (job for job in new if job.conclusion in ("failed", "timed-out")):
                self._add(build, job, "job.log", partial(forge.save_log, job), text.MAX_BYTES)
        except ForgeError as error:
            if error.status in FATAL:
                raise
            self._note(f"Build {build.id} is left for the next sync: {error}.")
            return
        for job in sorted(new, key=lambda job: job.conclusion == "passed"):
            self.done.jobs += self._conclude(_run_of(build, job), job)
        if build.is_finished:
            marks.put(self.store, key, build.updated)
            self.done.builds += 1

    def _pull_artifacts(
        self, forge: GitHub, build: Build, found: list[Check], new: list[Check]
    ) -> None:
        for artifact in forge.artifacts(build) if new else ():
            if not jobs.matches(artifact.name.lower(), self.settings.artifacts):
                continue
            name, candidates = f"{artifact.name}.zip", uploaders(artifact, found)
            if len(candidates) != 1:
                self._note(f"The artifact {artifact.name} fits no one job; give it its job's name.")
                for job in (job for job in candidates if job in new):
                    self._lose(build, job, name)
            elif candidates[0] in new:
                download = partial(forge.save_artifact, artifact)
                self._add(build, candidates[0], name, download, LARGEST_ARTIFACT)

    def pull_statuses(self, forge: Forge, head: Head) -> None:
        """A job's nth status goes with its nth run, which it may have ingested itself."""
        by_job = defaultdict(list)
        for check in sorted(forge.statuses(head.commit), key=lambda each: (each.ended, each.id)):
            if check.conclusion not in ("pending", "skipped"):
                by_job[_label(check.name)].append(check)
        with self.store.reading() as connection:
            known = Reader(connection).runs_on([head.commit])[::-1]
        for name, checks in by_job.items():
            own = [run for run in known if run.job == name]
            for n, check in enumerate(checks):
                run = Run(
                    head.commit,
                    name,
                    n + 1,
                    "",
                    _label(head.branch),
                    head.pull_request,
                    check.ended,
                )
                self.done.statuses += self._conclude(own[n] if n < len(own) else run, check)

    def _has_status(self, run: Run) -> bool:
        with self.store.reading() as connection:
            reader = Reader(connection)
            same = (r for r in reader.runs_on([run.commit]) if r.key == run.key)
            return any(f.format == "status" for r in reader.records([*same], {}) for f in r.files)

    def _conclude(self, run: Run, check: Check) -> bool:
        summary = Summary("its status", "status", ending=ENDINGS.get(check.conclusion))
        return add_file(self.store, run, Contents(summary))

    def _note(self, text: str) -> None:
        self.done.notes += [text] * (text not in self.done.notes)

    def _lose(self, build: Build, job: Check, name: str) -> None:
        """A job that failed cannot be excused without it."""
        if job.conclusion != "passed":
            add_file(self.store, _run_of(build, job), unreadable(name))

    def _add(self, build: Build, job: Check, name: str, download: Download, limit: int) -> None:
        with tempfile.TemporaryDirectory(prefix="whyred-") as folder:
            path = Path(folder, f"download{Path(name).suffix}")
            try:
                with path.open("wb") as file:
                    download(file, limit)
            except ForgeError as error:
                is_old = job.ended < time.time() - DAY  # Else it may not be ready yet.
                if error.status not in (GONE, TOO_LARGE, *[NOT_FOUND] * is_old):
                    raise
                return self._lose(build, job, name)
            for source in sources.sources(str(path)):
                shown = storable(source.name.replace(str(path), name))
                try:
                    read = sources.read_contents(source, self.namer, self.rules)
                except sources.NoReport:
                    continue
                except UsageError:
                    self._lose(build, job, shown)
                    continue
                # A file may be a stranger's, so it has no say in which run it belongs to.
                contents = Contents(replace(read.summary, path=shown), read.batches)
                self.done.files += add_file(self.store, _run_of(build, job), contents)


def _run_of(build: Build, job: Check) -> Run:
    head, name = build.head, _label(f"{build.workflow} / {job.name}")
    branch = _label(head.branch)
    return Run(head.commit, name, job.attempt, str(build.id), branch, head.pull_request, job.ended)


def _label(text: str) -> str:
    return storable(text)[:500]
