"""Store the jobs, logs and reports of builds. Each step can safely be repeated."""

import math
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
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
from whyred.forge.model import FAILURES, Artifact, Build, Check, Conclusion, SyncSummary
from whyred.forge.protocol import Builds, ForgeError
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
CLOCK_SLACK = 2  # Seconds; the clocks differ a little.
AMBIGUOUS = "The artifact {} matches no single job; give it its job's name."
GENERIC_WORDS = {"test", "tests", "junit", "report", "reports", "result", "results"}
_WORD = re.compile(r"[^\W_]+(?:\.\d+)*")


class BuildImporter:
    def __init__(
        self, ci: Builds, store: Store, project: Path, settings: Settings, summary: SyncSummary
    ) -> None:
        self.ci, self.store, self.settings, self.summary = ci, store, settings, summary
        self.namer, self.rules = Namer(project), log_rules(settings)

    def latest_checks(self, builds: Sequence[Build]) -> list[Check]:
        """Import the builds of one commit, and return the jobs that count for it."""
        latest = {(build.workflow_id, build.workflow, build.trigger): build for build in builds}
        checks: dict[tuple[int, str], list[Check]] = {}
        for build in builds:
            for name, legs in self._checks_of(build).items():
                # If a later build skips a job, as after a new label, the earlier result counts.
                if build.is_finished and build not in latest.values():
                    legs = [c for c in legs if c.id != build.id and c.conclusion != "cancelled"]
                key = build.workflow_id, name
                if not checks.get(key) or any(leg.conclusion != "skipped" for leg in legs):
                    checks[key] = legs
        return [leg for legs in checks.values() for leg in legs]

    def _checks_of(self, build: Build) -> dict[str, list[Check]]:
        """Return each job's last attempt by name; the legs of a matrix may share one."""
        found, is_stored = self.import_build(build)
        last = {job.name: job.attempt for job in sorted(found, key=lambda job: job.attempt)}
        checks = defaultdict(list)
        for job in (job for job in found if job.attempt == last[job.name]):
            name = _run_of(build, job).job
            is_late = not is_stored and job.conclusion in FAILURES  # Its reports are missing.
            shown_as: Conclusion = "pending" if is_late else job.conclusion
            checks[name].append(replace(job, name=name, conclusion=shown_as, build=build.id))
        shown = {job.conclusion for legs in checks.values() for job in legs}
        state = build.conclusion if build.is_finished and is_stored else "pending"
        is_hidden = shown.isdisjoint(FAILURES) if state in FAILURES else state == "pending"
        # The build has not started, awaits approval or could not start, and no job shows that.
        if is_hidden and "pending" not in shown:
            name = label(build.workflow)
            times = build.created, 0 if state == "pending" else build.updated
            checks[name].append(
                Check(build.id, name, state, *times, link=build.link, build=build.id)
            )
        return checks

    def stored_jobs(self, build: Build) -> list[Check] | None:
        """Return the build's jobs, or None if it has not been fully imported."""
        with self.store.reading() as connection:
            return ledger.JOBS.get(connection, _key(build))

    def import_build(self, build: Build) -> tuple[list[Check], bool]:
        """Return the build's jobs, and whether all their logs and reports are now stored."""
        if (known := self.stored_jobs(build)) is not None:
            return known, True
        found = self.ci.jobs(build)
        for job in found if build.title else ():  # The history may hold them under that title.
            rename_job(self.store, _run_of(build, job), label(f"{build.title} / {job.name}"))
        try:
            if build.is_evidence:
                self._import_jobs(build, [j for j in found if j.conclusion != "skipped"])
        except ForgeError as error:
            if error.is_fatal:
                raise
            self._note(f"Build {build.id} is left for the next sync: {error}.")
            return found, False
        if build.is_finished and not any(job.conclusion == "pending" for job in found):
            ledger.JOBS.put(self.store, _key(build), found, build.updated)
            self.summary.builds += 1
        return found, True

    def _import_jobs(self, build: Build, found: list[Check]) -> None:
        # Legs of a matrix may share a name, and so a run.
        busy = {(job.name, job.attempt) for job in found if job.conclusion == "pending"}
        ended = [job for job in found if (job.name, job.attempt) not in busy]
        new = [job for job in ended if not self._has_status(_run_of(build, job))]
        for artifact in self.ci.artifacts(build) if new else ():
            if not jobs.matches(artifact.name.lower(), self.settings.artifacts):
                continue
            name, candidates = f"{artifact.name}.zip", uploaders(artifact, found)
            if len(candidates) != 1:
                self._note(AMBIGUOUS.format(artifact.name))
                for job in (job for job in candidates if job in new):
                    self._mark_unreadable(build, job, name)
            elif (job := candidates[0]) in new:
                download = partial(self.ci.save_artifact, artifact)
                self._download(build, job, name, download, LARGEST_ARTIFACT, artifact.link)
        for job in (job for job in new if job.conclusion in ("failed", "timed-out")):
            download = partial(self.ci.save_log, job)
            self._download(build, job, "job.log", download, text.MAX_BYTES, job.link)
        for job in sorted(new, key=lambda job: job.conclusion == "passed"):
            self.summary.jobs += store_conclusion(self.store, _run_of(build, job), job)

    def _has_status(self, run: Run) -> bool:
        with self.store.reading() as connection:
            reader = Reader(connection)
            same = (r for r in reader.runs_on([run.commit]) if r.key == run.key)
            return any(f.format == "status" for r in reader.records([*same], {}) for f in r.files)

    def _note(self, text: str) -> None:
        if text not in self.summary.notes:
            self.summary.notes.append(text)

    def _mark_unreadable(self, build: Build, job: Check, name: str) -> None:
        """Record that a file is missing, so that the job's failure cannot be excused."""
        if job.conclusion != "passed":
            add_file(self.store, _run_of(build, job), unreadable(name))

    def _download(
        self, build: Build, job: Check, name: str, download: Download, limit: int, link: str
    ) -> None:
        with tempfile.TemporaryDirectory(prefix="whyred-") as folder:
            path = Path(folder, f"download{Path(name).suffix}")
            try:
                with path.open("wb") as file:
                    download(file, limit)
            except ForgeError as error:
                is_old = job.ended < time.time() - DAY  # A newer file may not be ready yet.
                is_gone = error.status == GONE or (error.status == NOT_FOUND and is_old)
                if not (is_gone or error.status == TOO_LARGE):
                    raise
                return self._mark_unreadable(build, job, name)
            if _is_bare_file(path, bare := name.removesuffix(".zip")):
                if not bare.lower().endswith(sources.SUFFIXES):
                    return None
                name, path = bare, path.rename(path.with_suffix(Path(bare).suffix))
            for source in sources.sources(str(path)):
                shown = storable(source.name.replace(str(path), name))
                self._import_file(build, job, source, shown, link)

    def _import_file(
        self, build: Build, job: Check, source: sources.InputFile, name: str, link: str
    ) -> None:
        """Store a file under the job's run. It is untrusted, so it cannot name another run."""
        run = _run_of(build, job)
        try:
            read = sources.read_contents(source, self.namer, self.rules)
        except sources.NoReport:
            for document in read_diagnoses(source):
                add_diagnosis(self.store, StoredDiagnosis.of(run, document))
        except UsageError:
            self._mark_unreadable(build, job, name)
        else:
            contents = Contents(replace(read.summary, path=name, link=link), read.batches)
            self.summary.files += add_file(self.store, run, contents)


def _key(build: Build) -> str:
    """Return the ledger's key. A build that was stored under its title is read again."""
    return f"{build.id} {build.updated}" + (" titled" if build.title else "")


def _run_of(build: Build, job: Check) -> Run:
    head, name = build.head, label(f"{build.workflow} / {job.name}")
    branch = label(head.branch)
    return Run(head.commit, name, job.attempt, str(build.id), branch, head.pull_request, job.ended)


def store_conclusion(store: Store, run: Run, check: Check) -> bool:
    """Store how the forge says that a run ended. Return False if that was known."""
    ending = ENDINGS.get(check.conclusion)
    summary = Summary("its status", "status", ending=ending, link=label(check.link))
    return add_file(store, run, Contents(summary))


def label(text: str) -> str:
    return storable(text)[:500]


def _is_bare_file(download: Path, name: str) -> bool:
    """Return whether the artifact is one plain file under its own name, and not a zip."""
    with download.open("rb") as file:
        return file.read(2) != b"PK" and Path(name).suffix[1:].isalpha()


def uploaders(artifact: Artifact, jobs: Sequence[Check]) -> list[Check]:
    """Guess the uploader: of the jobs that ran then, those named most like the artifact."""
    running = [
        job
        for job in jobs
        if job.started - CLOCK_SLACK <= artifact.created <= (job.ended or math.inf) + CLOCK_SLACK
    ]
    words = set(_WORD.findall(artifact.name.lower())) - GENERIC_WORDS
    scores = [len(words.intersection(_WORD.findall(job.name.lower()))) for job in running]
    return [job for job, score in zip(running, scores, strict=True) if score == max(scores)]
