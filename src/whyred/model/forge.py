"""What a forge says of a repository's CI."""

from typing import Literal

from msgspec import Struct

Conclusion = Literal["passed", "failed", "cancelled", "timed-out", "skipped", "pending"]


class Head(Struct, frozen=True):
    """A commit that CI may have run on."""

    commit: str
    branch: str  # A fork's has its owner in front, so that it cannot pass for trunk.
    pull_request: int | None = None


class Check(Struct, frozen=True):
    """One attempt of a job, or one commit status."""

    id: int
    name: str
    conclusion: Conclusion
    started: float
    ended: float
    attempt: int = 1


class Build(Struct, frozen=True):
    """One run of a workflow, with all its attempts."""

    id: int
    workflow: str
    head: Head
    updated: float
    is_finished: bool


class Artifact(Struct, frozen=True):
    id: int
    name: str
    created: float


class Synced(Struct):
    builds: int = 0
    jobs: int = 0
    statuses: int = 0
    files: int = 0
    notes: list[str] = []
