"""GitHub, with its Actions and its check runs."""

from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import IO, Any, ClassVar

from msgspec import Struct

from whyred.forges.forge import Forge, Repository, branch_name, conclusion
from whyred.model.forge import Artifact, Build, Check, Head

# Other events give trunk's commit as their own, whatever code they go on to test.
EVENTS = ("push", "pull_request", "merge_group", "schedule", "workflow_dispatch")


class _Numbered(Struct):
    number: int


class _Run(Struct):
    id: int
    event: str
    head_sha: str
    created_at: datetime
    updated_at: datetime
    status: str | None = None
    name: str | None = None
    head_branch: str | None = None
    repository: Repository | None = None
    head_repository: Repository | None = None
    pull_requests: list[_Numbered] | None = None


class _App(Struct):
    slug: str = ""


class _Job(Struct):
    """Or a check run."""

    id: int
    name: str
    conclusion: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    run_attempt: int = 1
    app: _App | None = None

    def as_check(self) -> Check:
        start, end = self.started_at or self.completed_at, self.completed_at or self.started_at
        times = (each.timestamp() if each else 0.0 for each in (start, end))
        return Check(
            self.id,
            self.name,
            conclusion(self.conclusion),
            next(times),
            next(times),
            self.run_attempt,
        )


class _Artifact(Struct):
    id: int
    name: str
    size_in_bytes: int
    expired: bool
    created_at: datetime | None = None


class GitHub(Forge):
    PAGE: ClassVar[dict[str, Any]] = {"per_page": 100}

    def statuses(self, commit: str) -> list[Check]:
        path = f"/commits/{commit}/check-runs"
        runs = self.api.pages(path, _Job, "check_runs", filter="all", **self.PAGE)
        others = (each for each in runs if not (each.app and each.app.slug == "github-actions"))
        return [*super().statuses(commit), *(each.as_check() for each in others)]

    def builds(self, since: float) -> Iterator[Build]:
        """Newest first. A search by date would stop at 1,000."""
        runs = self.api.pages("/actions/runs", _Run, "workflow_runs", **self.PAGE)
        for run in takewhile(lambda run: run.created_at.timestamp() >= since, runs):
            if run.event in EVENTS:
                branch = branch_name(run.head_branch or "", run.head_repository, run.repository)
                pulls = run.pull_requests if run.event == "pull_request" else None
                head = Head(run.head_sha, branch, pulls[0].number if pulls else None)
                updated, is_finished = run.updated_at.timestamp(), run.status == "completed"
                yield Build(run.id, run.name or "", head, updated, is_finished)

    def jobs(self, build: Build) -> list[Check]:
        """Of all attempts. A later attempt may list the jobs that it did not rerun, too."""
        path = f"/actions/runs/{build.id}/jobs"
        found = self.api.pages(path, _Job, "jobs", filter="all", **self.PAGE)
        latest_first = sorted((job.as_check() for job in found), key=lambda job: -job.attempt)
        return list({(job.name, job.started): job for job in latest_first}.values())

    def artifacts(self, build: Build) -> list[Artifact]:
        path = f"/actions/runs/{build.id}/artifacts"
        return [
            Artifact(each.id, each.name, each.size_in_bytes, each.created_at.timestamp())
            for each in self.api.pages(path, _Artifact, "artifacts", **self.PAGE)
            if each.created_at and not each.expired
        ]

    def save_log(self, job: Check, file: IO[bytes], limit: int) -> None:
        self.api.download(f"/actions/jobs/{job.id}/logs", file, limit)

    def save_artifact(self, artifact: Artifact, file: IO[bytes], limit: int) -> None:
        self.api.download(f"/actions/artifacts/{artifact.id}/zip", file, limit)
