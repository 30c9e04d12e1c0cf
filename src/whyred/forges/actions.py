"""GitHub Actions: builds, their jobs, and what those leave."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import IO

from msgspec import Struct

from whyred.forges.api import Api
from whyred.forges.shapes import Repository, conclusion
from whyred.model.forge import Artifact, Build, Check, Head

OWN_NAME = ("schedule", "workflow_dispatch")
# And pull requests. Other events give trunk's commit as their own, whatever code they test.
EVENTS = ("push", "merge_group", *OWN_NAME)
PAGE = 100


class _Numbered(Struct):
    number: int


class _Run(Struct):
    id: int
    event: str
    head_sha: str
    created_at: datetime
    updated_at: datetime
    html_url: str = ""
    workflow_id: int = 0
    status: str | None = None
    conclusion: str | None = None
    name: str | None = None
    head_branch: str | None = None
    repository: Repository | None = None
    head_repository: Repository | None = None
    pull_requests: list[_Numbered] | None = None

    @property
    def branch(self) -> str:
        source = self.head_repository.full_name if self.head_repository else "a fork"
        is_own = self.repository and source == self.repository.full_name
        return f"{source.partition('/')[0]}:" * (not is_own) + (self.head_branch or "")

    def as_build(self, is_evidence: bool) -> Build:
        pulls = self.pull_requests if self.event == "pull_request" else None
        head = Head(self.head_sha, self.branch, pulls[0].number if pulls else None)
        # A nightly run of a workflow often does more than its other runs.
        name = (self.name or "") + f" ({self.event})" * (self.event in OWN_NAME)
        times = self.created_at.timestamp(), self.updated_at.timestamp()
        ending = conclusion(self.conclusion), self.status == "completed"
        link, file = self.html_url, self.workflow_id
        return Build(self.id, name, head, self.event, *times, *ending, is_evidence, link, file)


class App(Struct):
    slug: str = ""


class Job(Struct):
    """Or a check run."""

    id: int
    name: str
    conclusion: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    run_attempt: int = 1
    html_url: str | None = None
    app: App | None = None

    def as_check(self) -> Check:
        start, verdict = self.started_at or self.completed_at, conclusion(self.conclusion)
        started = start.timestamp() if start else 0.0
        ended = self.completed_at.timestamp() if self.completed_at else started
        times = started, ended * (verdict != "pending")
        return Check(self.id, self.name, verdict, *times, self.run_attempt, self.html_url or "")


class _Artifact(Struct):
    id: int
    name: str
    created_at: datetime | None = None


class Actions:
    def __init__(self, api: Api, root: str, trunk: str) -> None:
        self.api, self.root, self.trunk = api, f"{root}/actions", trunk

    def builds(self, since: float) -> Iterator[Build]:
        """Newest first. A search by date would stop at 1,000."""
        path = f"{self.root}/runs"
        listed = self.api.pages(path, _Run, "workflow_runs", is_counted=False, per_page=PAGE)
        return self._builds(list(takewhile(lambda r: r.created_at.timestamp() >= since, listed)))

    def builds_on(self, commit: str) -> Iterator[Build]:
        path = f"{self.root}/runs"
        listed = self.api.pages(path, _Run, "workflow_runs", head_sha=commit, per_page=PAGE)
        return self._builds(list(listed))

    def jobs(self, build: Build) -> list[Check]:
        """Of all attempts. A later attempt may list the jobs that it did not rerun, too."""
        path = f"{self.root}/runs/{build.id}/jobs"
        listed = self.api.pages(path, Job, "jobs", filter="all", per_page=PAGE)
        found = sorted((job.as_check() for job in listed), key=lambda job: -job.attempt)
        first = {(job.name, job.started, job.conclusion): job.attempt for job in found}
        return [j for j in found if j.attempt == first[j.name, j.started, j.conclusion]]

    def artifacts(self, build: Build) -> list[Artifact]:
        path = f"{self.root}/runs/{build.id}/artifacts"
        return [
            Artifact(each.id, each.name, each.created_at.timestamp() if each.created_at else 0)
            for each in self.api.pages(path, _Artifact, "artifacts", per_page=PAGE)
        ]

    def save_log(self, job: Check, file: IO[bytes], limit: int) -> None:
        self.api.download(f"{self.root}/jobs/{job.id}/logs", file, limit)

    def save_artifact(self, artifact: Artifact, file: IO[bytes], limit: int) -> None:
        self.api.download(f"{self.root}/artifacts/{artifact.id}/zip", file, limit)

    def _builds(self, runs: Sequence[_Run]) -> Iterator[Build]:
        landed = {run.head_sha for run in runs if run.event == "push" and run.branch == self.trunk}
        merged = {(run.name, run.head_sha) for run in runs if run.event == "pull_request"}
        for run in runs:
            # A pull request's run tests a merge, which is other code than that of a push.
            if run.event == "pull_request":
                is_evidence = run.head_sha not in landed and run.branch != self.trunk
            else:
                is_doubled = run.event == "push" and (run.name, run.head_sha) in merged
                is_evidence = run.event in EVENTS and (run.branch == self.trunk or not is_doubled)
            yield run.as_build(is_evidence)
