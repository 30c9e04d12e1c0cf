"""Store what a forge knows of one build, or of one commit. Each step can be repeated."""

import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from whyred.ci.history import jobs
from whyred.ci.history.database import Store
from whyred.ci.history.model import DAY, StoredDiagnosis
from whyred.ci.history.reading import Reader
from whyred.ci.history.writing import add_diagnosis, add_file, rename_job
from whyred.ci.ingest.diagnosis_files import read_diagnoses
from whyred.ci.ingest.workflow import log_rules, unreadable
from whyred.core.errors import UsageError
from whyred.core.settings import Settings
from whyred.forge import ledger
from whyred.forge.model import (
    FAILURES,
    STATUS_NAME,
    Build,
    Check,
    CheckSnapshot,
    Conclusion,
    Head,
    SyncSummary,
)
from whyred.forge.protocol import Builds, Forge, ForgeError
from whyred.forge.sync.artifacts import is_bare_file, uploaders
from whyred.reports import sources, text
from whyred.reports.contents import Contents, Ending, Run, Summary
from whyred.reports.naming import Namer
from whyred.reports.signatures import storable

LARGEST_ARTIFACT = 256 * 2**20
NOT_FOUND, GONE, TOO_LARGE = 404, 410, 413
ENDINGS: dict[Conclusion, Ending] = {
    "failed": Ending("exit", "The forge says that it failed", 0),
    "cancelled": Ending("cancelled", "The forge says that it was cancelled", 0),
    "timed-out": Ending("timeout", "The forge says that it timed out", 0),
}
Download = Callable[[IO[bytes], int], None]


class Synchronizer:
    def __init__(
        self, forge: Forge, store: Store, project: Path, settings: Settings, *, is_bot: bool = False
    ) -> None:
        self.forge, self.store, self.settings, self.done = forge, store, settings, SyncSummary()
        self.namer, self.rules, self.is_bot = Namer(project), log_rules(settings), is_bot

    def pull_builds(self, since: float, until: float | None = None) -> Iterator[Build]:
        """Go from the newest to the oldest, and yield the build reached after each slow step."""
        for builds in self._ci.search(since, until) if self.forge.builds else ():
            for build in builds:
                if build.is_evidence and not self._is_ours(build) and self._known(build) is None:
                    self._pull_build(build)
                    yield build
            yield builds[-1]

    def pull_commit(self, head: Head) -> CheckSnapshot:
        listed = self._ci.on_commit(head.commit) if self.forge.builds else []
        builds = [build for build in listed if not self._is_ours(build)]
        latest = {(build.workflow_id, build.workflow, build.trigger): build for build in builds}
        checks: dict[tuple[int, str], list[Check]] = {}
        for build in builds:
            for name, legs in self._checks_of(build).items():
                # A later build may skip a job, as on a new label, and then the earlier one counts.
                if build.is_finished and build not in latest.values():
                    legs = [c for c in legs if c.id != build.id and c.conclusion != "cancelled"]
                key = build.workflow_id, name
                if not checks.get(key) or any(leg.conclusion != "skipped" for leg in legs):
                    checks[key] = legs
        statuses = {each.name: each for each in self.pull_statuses(head)}
        ours = statuses.pop(STATUS_NAME, None)
        merges = [b.created for b in latest.values() if b.tests_merge and b.is_evidence]
        every = (*(leg for legs in checks.values() for leg in legs), *statuses.values())
        return CheckSnapshot(head.commit, time.time(), every, ours, max(merges, default=None))

    def pull_statuses(self, head: Head) -> list[Check]:
        """Oldest first. A job's nth status goes with its nth run, which it may have ingested."""
        listed = sorted(self.forge.statuses(head.commit), key=_sequence)
        found, by_job = [replace(c, name=_label(c.name)) for c in listed], defaultdict(list)
        for check in found:
            if check.conclusion not in ("pending", "skipped") and check.name != STATUS_NAME:
                by_job[check.name].append(check)
        with self.store.reading() as connection:
            known = Reader(connection).runs_on([head.commit])[::-1]
        for name, checks in by_job.items():
            own = [run for run in known if run.job == name]
            where = _label(head.branch), head.pull_request
            for n, check in enumerate(checks):
                new = Run(head.commit, name, n + 1, "", *where, check.ended)
                self.done.statuses += self._conclude(own[n] if n < len(own) else new, check)
        return found

    @property
    def _ci(self) -> Builds:
        assert self.forge.builds
        return self.forge.builds

    def _is_ours(self, build: Build) -> bool:
        """Return whether the bot runs in that build's workflow, and would so wait for itself."""
        return self.is_bot and self._ci.is_current_workflow(build)

    def _checks_of(self, build: Build) -> dict[str, list[Check]]:
        """The last attempt of each job, whose legs may share a name; and the build's own state."""
        found, is_stored = self._pull_build(build)
        last = {job.name: job.attempt for job in sorted(found, key=lambda job: job.attempt)}
        checks = defaultdict(list)
        for job in (job for job in found if job.attempt == last[job.name]):
            name = _run_of(build, job).job
            is_late = not is_stored and job.conclusion in FAILURES  # Its evidence is still to come.
            shown_as: Conclusion = "pending" if is_late else job.conclusion
            checks[name].append(replace(job, name=name, conclusion=shown_as, build=build.id))
        shown = {job.conclusion for legs in checks.values() for job in legs}
        state = build.conclusion if build.is_finished and is_stored else "pending"
        is_unshown = shown.isdisjoint(FAILURES) if state in FAILURES else state == "pending"
        # It has not started, awaits approval, or was unable to start.
        if is_unshown and "pending" not in shown:
            name = _label(build.workflow)
            times = build.created, build.updated * (state != "pending")
            checks[name].append(
                Check(build.id, name, state, *times, link=build.link, build=build.id)
            )
        return checks

    def _known(self, build: Build) -> list[Check] | None:
        """Return its jobs, if all that they left has been stored."""
        with self.store.reading() as connection:
            return ledger.JOBS.get(connection, _key(build))

    def _pull_build(self, build: Build) -> tuple[list[Check], bool]:
        """Its jobs, and whether all that they left is stored. It is noted as done last."""
        if (known := self._known(build)) is not None:
            return known, True
        found = self._ci.jobs(build)
        for job in found if build.title else ():  # The history may hold them under that title.
            rename_job(self.store, _run_of(build, job), _label(f"{build.title} / {job.name}"))
        try:
            if build.is_evidence:
                self._pull_jobs(build, [j for j in found if j.conclusion != "skipped"])
        except ForgeError as error:
            if error.is_fatal:
                raise
            self._note(f"Build {build.id} is left for the next sync: {error}.")
            return found, False
        if build.is_finished and not any(job.conclusion == "pending" for job in found):
            ledger.JOBS.put(self.store, _key(build), found, build.updated)
            self.done.builds += 1
        return found, True

    def _pull_jobs(self, build: Build, found: list[Check]) -> None:
        # Legs of a matrix may share a name, and so a run.
        busy = {(job.name, job.attempt) for job in found if job.conclusion == "pending"}
        ended = [job for job in found if (job.name, job.attempt) not in busy]
        new = [job for job in ended if not self._has_status(_run_of(build, job))]
        for artifact in self._ci.artifacts(build) if new else ():
            if not jobs.matches(artifact.name.lower(), self.settings.artifacts):
                continue
            name, candidates = f"{artifact.name}.zip", uploaders(artifact, found)
            if len(candidates) != 1:
                self._note(f"The artifact {artifact.name} fits no one job; give it its job's name.")
                for job in (job for job in candidates if job in new):
                    self._lose(build, job, name)
            elif candidates[0] in new:
                download = partial(self._ci.save_artifact, artifact)
                self._add(build, candidates[0], name, download, LARGEST_ARTIFACT, artifact.link)
        for job in (job for job in new if job.conclusion in ("failed", "timed-out")):
            download = partial(self._ci.save_log, job)
            self._add(build, job, "job.log", download, text.MAX_BYTES, job.link)
        for job in sorted(new, key=lambda job: job.conclusion == "passed"):
            self.done.jobs += self._conclude(_run_of(build, job), job)

    def _has_status(self, run: Run) -> bool:
        with self.store.reading() as connection:
            reader = Reader(connection)
            same = (r for r in reader.runs_on([run.commit]) if r.key == run.key)
            return any(f.format == "status" for r in reader.records([*same], {}) for f in r.files)

    def _conclude(self, run: Run, check: Check) -> bool:
        ending = ENDINGS.get(check.conclusion)
        summary = Summary("its status", "status", ending=ending, link=_label(check.link))
        return add_file(self.store, run, Contents(summary))

    def _note(self, text: str) -> None:
        self.done.notes += [text] * (text not in self.done.notes)

    def _lose(self, build: Build, job: Check, name: str) -> None:
        """A job that failed cannot be excused without it."""
        if job.conclusion != "passed":
            add_file(self.store, _run_of(build, job), unreadable(name))

    def _add(
        self, build: Build, job: Check, name: str, download: Download, limit: int, link: str
    ) -> None:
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
            if is_bare_file(path, bare := name.removesuffix(".zip")):
                if not bare.lower().endswith(sources.SUFFIXES):
                    return None
                name, path = bare, path.rename(path.with_suffix(Path(bare).suffix))
            for source in sources.sources(str(path)):
                self._take(build, job, source, storable(source.name.replace(str(path), name)), link)

    def _take(
        self, build: Build, job: Check, source: sources.InputFile, name: str, link: str
    ) -> None:
        """A file may be a stranger's, so it has no say in which run it belongs to."""
        run = _run_of(build, job)
        try:
            read = sources.read_contents(source, self.namer, self.rules)
        except sources.NoReport:
            for document in read_diagnoses(source):
                add_diagnosis(self.store, StoredDiagnosis.of(run, document))
        except UsageError:
            self._lose(build, job, name)
        else:
            contents = Contents(replace(read.summary, path=name, link=link), read.batches)
            self.done.files += add_file(self.store, run, contents)


def _key(build: Build) -> str:
    """A build that was stored under its title has another key, so that it is read again."""
    return f"{build.id} {build.updated}" + " titled" * bool(build.title)


def _run_of(build: Build, job: Check) -> Run:
    head, name = build.head, _label(f"{build.workflow} / {job.name}")
    branch = _label(head.branch)
    return Run(head.commit, name, job.attempt, str(build.id), branch, head.pull_request, job.ended)


def _sequence(check: Check) -> tuple[float, int]:
    """A check run that is still queued has no time."""
    return check.started or math.inf, check.id


def _label(text: str) -> str:
    return storable(text)[:500]
