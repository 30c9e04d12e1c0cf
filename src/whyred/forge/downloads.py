"""Download what a diagnosis needs of a red run on GitHub Actions, and of its last green one."""

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from whyred.ci.history import jobs
from whyred.ci.quarantine.rules import PLATFORMS, WORDS
from whyred.core.errors import UsageError
from whyred.core.secrets.variables import secret
from whyred.core.settings import Settings
from whyred.forge.connect import GITHUB, ForgeAddress, connected
from whyred.forge.model import FAILURES, Build, Check
from whyred.forge.protocol import Builds, Forge, ForgeError
from whyred.forge.sync.builds import LARGEST_ARTIFACT, uploaders
from whyred.reports import read_report, sources, text
from whyred.reports.logged_run import failing_tests
from whyred.reports.recordings import is_recording

MOST_JOBS = 10  # Whose logs are read in search of a failing test
TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "WHYRED_TOKEN")
TOKEN_HINT = "set GITHUB_TOKEN to a token that can read its Actions, such as `gh auth token` prints"
_PAGE = re.compile(
    r"/(?P<repository>[\w-][\w.-]*/(?!\.\.?/)[\w.-]+)/(?:pull/(?P<pull>\d{1,9})(?:/[\w/]*)?"
    r"|actions/runs/(?P<run>\d{1,19})(?:/job/(?P<job>\d{1,19})|/attempts/(?P<attempt>\d{1,4}))?/?)",
    re.A,
)


class DownloadedRun(NamedTuple):
    job: str
    others: int  # Jobs that failed too
    commit: str
    red_file: Path
    green_commit: str | None = None
    green_file: Path | None = None


def download_run(
    url: str, folder: Path, settings: Settings, progress: Callable[[str], None]
) -> DownloadedRun:
    """`url` is the page of a run, of one of its jobs or attempts, or of a pull request."""

    def pause(seconds: float, why: str) -> None:
        progress(f"waiting {seconds:.0f} s for GitHub, after {why}")
        time.sleep(seconds)

    address, page = _parsed(url)
    progress("downloading: the run's jobs")
    # WHYRED_TOKEN may be for Gitea, unless it comes with an address.
    token = secret(*(TOKENS[:-1] if address.url == GITHUB else TOKENS))
    try:
        with connected(address, pause, fixed_token=token or "") as forge:
            assert forge.builds
            downloader = _Downloader(forge.builds, folder, settings, progress)
            return downloader.first_with_failures(_failed_jobs(forge, forge.builds, page))
    except ForgeError as error:
        if error.status in (401, 403, 404):
            raise UsageError(str(error), f"check the address, and {TOKEN_HINT}") from None
        raise


def _parsed(url: str) -> tuple[ForgeAddress, re.Match[str]]:
    """The token goes only to GitHub or to GITHUB_API_URL, never to a host that an address names."""
    api = os.environ.get("GITHUB_API_URL", "").rstrip("/") or GITHUB
    with suppress(ValueError):
        parts = urlsplit(url)
        if page := _PAGE.fullmatch(parts.path):
            is_other_forge = api.endswith(("/api/v3", "/api/v1"))
            public = () if is_other_forge else ("github.com", "www.github.com")
            if parts.hostname in (urlsplit(api).hostname, *public):
                return ForgeAddress("github", api, page["repository"]), page
            hint = "set GITHUB_API_URL to https://HOST/api/v3 for GitHub Enterprise, or unset it"
            raise UsageError(f"{parts.hostname} is not the GitHub at {api}", hint)
    hint = "download the log, and pass that file"
    raise UsageError("that is not the address of a run, a job or a pull request on GitHub", hint)


def _failed_jobs(forge: Forge, ci: Builds, page: re.Match[str]) -> list[tuple[Build, Check]]:
    if page["pull"]:
        builds = ci.on_commit(forge.pull(int(page["pull"])).head)
        builds = list({(each.workflow_id, each.workflow): each for each in builds}.values())
    else:
        builds = [ci.build(int(page["run"]))]
    found = []
    for build in builds:
        listed = sorted(ci.jobs(build), key=lambda job: job.attempt)
        if page["job"]:
            listed = [job for job in listed if job.id == int(page["job"])]
        listed = [job for job in listed if job.attempt <= int(page["attempt"] or job.attempt)]
        last = {job.name: job.attempt for job in listed}
        failed = [job for job in listed if job.conclusion in FAILURES]
        # If a rerun has passed, the failure before it is still worth a diagnosis.
        found += [
            (build, job) for job in [j for j in failed if j.attempt == last[j.name]] or failed
        ]
    if not found:
        raise UsageError("no job has failed there", "wait for it to end, or pass a red run")
    return sorted(found, key=lambda each: (each[1].conclusion == "cancelled", _is_foreign(each[1])))


def _is_foreign(job: Check) -> bool:
    """Return whether its name shows another platform than this machine's."""
    words, own = set(jobs.family(job.name).split()), PLATFORMS.get(sys.platform)
    return any(words & some for platform, some in WORDS.items() if platform != own)


class _Downloader:
    def __init__(
        self, ci: Builds, folder: Path, settings: Settings, progress: Callable[[str], None]
    ) -> None:
        self.ci, self.folder, self.settings, self.progress = ci, folder, settings, progress
        self.jobs, self.artifacts = cache(ci.jobs), cache(ci.artifacts)

    def first_with_failures(self, failed: Sequence[tuple[Build, Check]]) -> DownloadedRun:
        for build, job in failed[:MOST_JOBS]:
            for fetch in (self._record, self._log):
                if (path := fetch(build, job)) and _has_failures(path):
                    name, commit = f"{build.workflow} / {job.name}", build.head.commit
                    green = self._green(build, job)
                    return DownloadedRun(name, len(failed) - 1, commit, path, *green)
        names = ", ".join(dict.fromkeys(job.name for _, job in failed[:MOST_JOBS]))
        hint = "the log may have expired, or the job failed outside its tests"
        raise UsageError(f"we found no failing test in the jobs that failed: {names}", hint)

    def _green(self, red: Build, job: Check) -> tuple[str | None, Path | None]:
        """It only gives hints, so a diagnosis goes on without it."""
        self.progress("downloading: the last green run")
        with suppress(ForgeError):
            if build := self.ci.last_green(red):
                same = (each for each in self.jobs(build) if each.name == job.name)
                twin = next((each for each in same if each.conclusion == "passed"), None)
                file = self._record(build, twin) or self._log(build, twin) if twin else None
                return build.head.commit, file
        return None, None

    def _log(self, _: Build, job: Check) -> Path | None:
        self.progress(f"downloading: the log of {job.name}")
        path = self.folder / f"job-{job.id}.log"
        try:
            with path.open("wb") as file:
                self.ci.save_log(job, file, text.MAX_BYTES)
        except ForgeError as error:
            if error.status not in (410, 413):
                raise
            return None
        return path

    def _record(self, build: Build, job: Check) -> Path | None:
        """A record sets pytest's arguments, so a fork's is not used."""
        artifacts = [] if ":" in build.head.branch else self.artifacts(build)
        wanted = [a for a in artifacts if jobs.matches(a.name.lower(), self.settings.artifacts)]
        listed = self.jobs(build) if wanted else []
        for artifact in (each for each in wanted if uploaders(each, listed) == [job]):
            archive, path = self.folder / f"{artifact.id}.zip", self.folder / f"job-{job.id}.json"
            with suppress(UsageError, OSError):  # The log will do.
                with archive.open("wb") as file:
                    self.ci.save_artifact(artifact, file, LARGEST_ARTIFACT)
                for source in sources.sources(str(archive)):
                    with source.open() as packed:
                        start = packed.read(text.PREVIEW_BYTES)
                        if source.size <= text.MAX_BYTES and is_recording(text.preview(start)):
                            with path.open("wb") as file:
                                file.write(start)
                                shutil.copyfileobj(packed, file)
                            return path
        return None


def _has_failures(path: Path) -> bool:
    with suppress(UsageError):
        report = read_report(path)
        return report.format != "list" and bool(failing_tests(report))
    return False
