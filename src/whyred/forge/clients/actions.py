"""The `Builds` of GitHub Actions."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import IO

from msgspec import Struct

from whyred.forge.clients.api import Api
from whyred.forge.clients.payloads import Repository, conclusion, iso_time
from whyred.forge.model import FAILURES, Artifact, Build, Check, Head
from whyred.forge.protocol import ForgeError

SUFFIXED_EVENTS = ("schedule", "workflow_dispatch")
# Besides these, only pull requests say which commit they test. Other events just name trunk's tip.
EVIDENCE_EVENTS = ("push", "merge_group", *SUFFIXED_EVENTS)
# In rising order of precedence
GATING_EVENTS = ("push", "merge_group", "pull_request_target", "pull_request")
PAGE, MOST_FOUND = 100, 1000  # A search gives no more than 1,000 runs.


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
    display_title: str | None = None
    path: str = ""
    head_branch: str | None = None
    repository: Repository | None = None
    head_repository: Repository | None = None
    pull_requests: list[_Numbered] | None = None

    @property
    def branch(self) -> str:
        source = self.head_repository.full_name if self.head_repository else "a fork"
        is_own = self.repository and source == self.repository.full_name
        return ("" if is_own else f"{source.partition('/')[0]}:") + (self.head_branch or "")

    def as_build(self, workflow: str, is_evidence: bool) -> Build:
        pulls = self.pull_requests if self.event == "pull_request" else None
        head = Head(self.head_sha, self.branch, pulls[0].number if pulls else None)
        # A nightly run of a workflow often does more than its other runs.
        suffix = f" ({self.event})" if self.event in SUFFIXED_EVENTS else ""
        title = self.name + suffix if self.name and self.name != workflow else ""
        return Build(
            id=self.id,
            workflow=workflow + suffix,
            head=head,
            trigger=self.event,
            created=self.created_at.timestamp(),
            updated=self.updated_at.timestamp(),
            conclusion=conclusion(self.conclusion),
            is_finished=self.status == "completed",
            is_evidence=is_evidence,
            tests_merge=self.event == "pull_request",
            link=self.html_url,
            workflow_id=self.workflow_id,
            title=title,
        )


class _RunList(Struct):
    total_count: int
    workflow_runs: list[_Run]


class _Workflow(Struct):
    name: str


class _App(Struct):
    slug: str = ""


class JobPayload(Struct):
    """A GitHub Actions job or check run."""

    id: int
    name: str
    conclusion: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    run_attempt: int = 1
    html_url: str | None = None
    app: _App | None = None

    def as_check(self) -> Check:
        start, verdict = self.started_at or self.completed_at, conclusion(self.conclusion)
        started = start.timestamp() if start else 0.0
        ended = self.completed_at.timestamp() if self.completed_at else started
        times = started, 0 if verdict == "pending" else ended
        return Check(self.id, self.name, verdict, *times, self.run_attempt, self.html_url or "")


class _Artifact(Struct):
    id: int
    name: str
    created_at: datetime | None = None

    def as_value(self, build: Build) -> Artifact:
        created = self.created_at.timestamp() if self.created_at else 0
        return Artifact(self.id, self.name, created, f"{build.link}/artifacts/{self.id}")


class GitHubActions:
    def __init__(self, api: Api, root: str, trunk: str) -> None:
        self.api, self.root, self.trunk = api, f"{root}/actions", trunk
        self._names: dict[int, str] = {}

    def search(self, since: float, until: float | None = None) -> Iterator[list[Build]]:
        seen: set[int] = set()
        while until is None or until >= since:
            span = f"{iso_time(since)}..{iso_time(until)}" if until else f">={iso_time(since)}"
            found = islice(self._search(is_counted=False, created=span), MOST_FOUND)
            if not (runs := [run for run in found if run.id not in seen]):
                return
            yield self._builds(runs)
            seen |= {run.id for run in runs}
            until = min(run.created_at.timestamp() for run in runs)

    def on_commit(self, commit: str) -> list[Build]:
        first = self.api.get(f"{self.root}/runs", _RunList, head_sha=commit, per_page=PAGE)
        runs = first.workflow_runs
        # Trunk's tip may have thousands of runs, because schedules and comments start theirs on it.
        if len(runs) < first.total_count:
            runs = [
                run for event in GATING_EVENTS for run in self._search(head_sha=commit, event=event)
            ]
        builds = self._builds([run for run in runs if run.event in GATING_EVENTS])
        return sorted(builds, key=lambda b: (b.is_evidence, GATING_EVENTS.index(b.trigger), b.id))

    def build(self, number: int) -> Build:
        return self._builds([self.api.get(f"{self.root}/runs/{number}", _Run)])[0]

    def last_green(self, red: Build) -> Build | None:
        path, query = f"{self.root}/workflows/{red.workflow_id}/runs", {"status": "success"}
        query |= {"created": f"<={iso_time(red.created)}"}
        for branch in dict.fromkeys((red.head.branch, self.trunk)):
            runs = self.api.get(path, _RunList, branch=branch, **query).workflow_runs
            # A fork's branch may have the same name.
            if own := [run for run in runs if run.branch == branch and run.id != red.id]:
                return self._builds(own[:1])[0]
        return None

    def is_current_workflow(self, build: Build) -> bool:
        current = os.environ.get("GITHUB_WORKFLOW")
        return bool(current) and build.workflow in (current, f"{current} ({build.trigger})")

    def jobs(self, build: Build) -> list[Check]:
        """Leave out the copies that a later attempt lists of the jobs that it did not rerun."""
        path = f"{self.root}/runs/{build.id}/jobs"
        listed = self.api.pages(path, JobPayload, "jobs", filter="all", per_page=PAGE)
        found = sorted((job.as_check() for job in listed), key=lambda job: -job.attempt)
        first = {(job.name, job.started, job.conclusion): job.attempt for job in found}
        return [j for j in found if j.attempt == first[j.name, j.started, j.conclusion]]

    def artifacts(self, build: Build) -> list[Artifact]:
        path = f"{self.root}/runs/{build.id}/artifacts"
        return [
            each.as_value(build)
            for each in self.api.pages(path, _Artifact, "artifacts", per_page=PAGE)
        ]

    def save_log(self, job: Check, file: IO[bytes], limit: int) -> None:
        self.api.download(f"{self.root}/jobs/{job.id}/logs", file, limit)

    def save_artifact(self, artifact: Artifact, file: IO[bytes], limit: int) -> None:
        self.api.download(f"{self.root}/artifacts/{artifact.id}/zip", file, limit)

    def rerun(self, job: Check) -> None:
        """Rerun all failed jobs together, because a build takes one request at a time."""
        has_failed = job.conclusion in FAILURES
        path = f"runs/{job.build}/rerun-failed-jobs" if has_failed else f"jobs/{job.id}/rerun"
        try:
            self.api.send("POST", f"{self.root}/{path}", object)
        except ForgeError as error:
            if "already running" not in error.said:
                raise

    def _search(self, *, is_counted: bool = True, **query: str) -> Iterator[_Run]:
        path, key = f"{self.root}/runs", "workflow_runs"
        return self.api.pages(path, _Run, key, is_counted=is_counted, per_page=PAGE, **query)

    def _builds(self, runs: Sequence[_Run]) -> list[Build]:
        landed = {run.head_sha for run in runs if run.event == "push" and run.branch == self.trunk}
        merged = {(run.workflow_id, run.head_sha) for run in runs if run.event == "pull_request"}

        def is_evidence(run: _Run) -> bool:
            # A pull request's run tests a merge, which is other code than that of a push.
            if run.event == "pull_request":
                return run.head_sha not in landed and run.branch != self.trunk
            is_doubled = run.event == "push" and (run.workflow_id, run.head_sha) in merged
            return run.event in EVIDENCE_EVENTS and (run.branch == self.trunk or not is_doubled)

        return [run.as_build(self._workflow_of(run), is_evidence(run)) for run in runs]

    def _workflow_of(self, run: _Run) -> str:
        """Return the workflow's name, which `run-name` replaces with a title in the run."""
        if not run.name or run.name != run.display_title:
            return run.name or ""
        if run.workflow_id not in self._names:
            try:
                name = self.api.get(f"{self.root}/workflows/{run.workflow_id}", _Workflow).name
            except ForgeError as error:
                if not error.is_refusal:
                    raise
                name = run.path.partition("@")[0]  # It is gone, or in another repository.
            self._names[run.workflow_id] = name
        return self._names[run.workflow_id]
