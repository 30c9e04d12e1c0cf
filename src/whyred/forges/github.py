"""GitHub, with its Actions and its check runs."""

import math
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import IO, Any, ClassVar

from msgspec import Struct

from whyred.forges.forge import Forge, Repository, branch_name, conclusion
from whyred.model.forge import Artifact, Build, Check, Head

OWN_NAME = ("schedule", "workflow_dispatch")
# And pull requests. Other events give trunk's commit as their own, whatever code they test.
EVENTS = ("push", "merge_group", *OWN_NAME)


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

    @property
    def branch(self) -> str:
        return branch_name(self.head_branch or "", self.head_repository, self.repository)

    def as_build(self) -> Build:
        pulls = self.pull_requests if self.event == "pull_request" else None
        head = Head(self.head_sha, self.branch, pulls[0].number if pulls else None)
        # A nightly run of a workflow often does more than its other runs.
        name = (self.name or "") + f" ({self.event})" * (self.event in OWN_NAME)
        return Build(self.id, name, head, self.updated_at.timestamp(), self.status == "completed")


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
        start = self.started_at or self.completed_at
        started = start.timestamp() if start else 0.0
        ended = self.completed_at.timestamp() if self.completed_at else started
        verdict = conclusion(self.conclusion)
        ended = math.inf if verdict == "pending" else ended
        return Check(self.id, self.name, verdict, started, ended, self.run_attempt)


class _Artifact(Struct):
    id: int
    name: str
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
        listed = self.api.pages("/actions/runs", _Run, "workflow_runs", **self.PAGE)
        runs = list(takewhile(lambda run: run.created_at.timestamp() >= since, listed))
        landed = {run.head_sha for run in runs if run.event == "push" and run.branch == self.trunk}
        merged = {(run.name, run.head_sha) for run in runs if run.event == "pull_request"}
        for run in runs:
            # A pull request's run tests a merge, which is other code than that of a push.
            if run.event == "pull_request":
                is_wanted = run.head_sha not in landed and run.branch != self.trunk
            else:
                is_doubled = run.event == "push" and (run.name, run.head_sha) in merged
                is_wanted = run.event in EVENTS and (run.branch == self.trunk or not is_doubled)
            if is_wanted:
                yield run.as_build()

    def jobs(self, build: Build) -> list[Check]:
        """Of all attempts. A later attempt may list the jobs that it did not rerun, too."""
        path = f"/actions/runs/{build.id}/jobs"
        listed = self.api.pages(path, _Job, "jobs", filter="all", **self.PAGE)
        found = sorted((job.as_check() for job in listed), key=lambda job: -job.attempt)
        first = {(job.name, job.started): job.attempt for job in found}
        return [job for job in found if job.attempt == first[job.name, job.started]]

    def artifacts(self, build: Build) -> list[Artifact]:
        path = f"/actions/runs/{build.id}/artifacts"
        return [
            Artifact(each.id, each.name, each.created_at.timestamp() if each.created_at else 0)
            for each in self.api.pages(path, _Artifact, "artifacts", **self.PAGE)
        ]

    def save_log(self, job: Check, file: IO[bytes], limit: int) -> None:
        self.api.download(f"/actions/jobs/{job.id}/logs", file, limit)

    def save_artifact(self, artifact: Artifact, file: IO[bytes], limit: int) -> None:
        self.api.download(f"/actions/artifacts/{artifact.id}/zip", file, limit)
