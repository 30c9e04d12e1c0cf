"""The values that a forge reports. `Check`, `CheckSnapshot` and `Pull` are stored by field name."""

from typing import Literal

from msgspec import Struct

Conclusion = Literal["passed", "failed", "cancelled", "timed-out", "skipped", "pending"]
FAILURES: tuple[Conclusion, ...] = ("failed", "cancelled", "timed-out")
StatusState = Literal["failure", "pending", "success"]
STATUS_NAME = "whyred"  # The name of the bot's own commit status


class Head(Struct, frozen=True):
    """A commit that CI may have run on."""

    commit: str
    branch: str  # For a fork, "owner:branch", so that it cannot be mistaken for trunk
    pull_request: int | None = None


class Check(Struct, frozen=True):
    """One attempt of a job, or one commit status."""

    id: int
    name: str
    conclusion: Conclusion
    started: float
    ended: float  # 0 while it is pending
    attempt: int = 1
    link: str = ""
    description: str = ""
    build: int = 0  # The id of its build, or 0 for a status


class Build(Struct, frozen=True):
    """One run of a workflow, with all its attempts."""

    id: int
    workflow: str
    head: Head
    trigger: str  # The forge's word for what started it
    created: float
    updated: float
    conclusion: Conclusion
    is_finished: bool
    is_evidence: bool  # Whether it is known to test that commit, and so belongs in the history
    tests_merge: bool  # Whether it tests the commit merged into the pull request's target
    link: str = ""
    workflow_id: int = 0  # Two workflows may have one name.
    title: str = ""  # The run's own name, if that differs from the workflow's


class Artifact(Struct, frozen=True):
    id: int
    name: str
    created: float
    link: str


class CheckSnapshot(Struct, frozen=True):
    """The latest attempt of each job on a commit, as the forge last showed them."""

    commit: str
    at: float
    checks: tuple[Check, ...] = ()
    ours: Check | None = None  # The bot's own status
    merged_at: float | None = None  # When CI began on a trial merge of it, if it did

    @property
    def names(self) -> set[str]:
        return {each.name for each in self.checks}

    @property
    def started(self) -> set[str]:
        return {each.name for each in self.checks if each.conclusion != "skipped"}

    @property
    def pending(self) -> list[str]:
        return [each.name for each in self.checks if each.conclusion == "pending"]


class Pull(Struct, frozen=True):
    number: int
    title: str
    body: str
    author: str
    head: str
    branch: str
    source: str  # The repository of that branch; empty if it is gone
    is_fork: bool
    may_edit: bool  # Whether maintainers may push to a fork's branch
    target: str
    state: Literal["open", "closed", "merged"]
    is_draft: bool
    landed: str  # The commit that merging it made, or empty
    updated: float
    link: str

    def as_head(self) -> Head:
        owner = f"{self.source.partition('/')[0] or 'a fork'}:" if self.is_fork else ""
        return Head(self.head, owner + self.branch, self.number)


class Comment(Struct, frozen=True):
    id: int
    pull: int | None  # None on an issue
    author: str
    body: str
    created: float
    updated: float
    link: str


class Review(Struct, frozen=True):
    author: str
    kind: Literal["approval", "objection", "dismissed"]
    commit: str
    at: float


class Issue(Struct, frozen=True):
    """An issue, or a pull request seen as one."""

    number: int
    title: str
    body: str
    closed: float | None
    link: str
    is_pull: bool


class QueueEntry(Struct, frozen=True):
    """A commit that the forge's merge queue is testing."""

    pull: int
    target: str
    head: Head  # Has no pull request's number, because this commit may become trunk's


class ForgeEvent(Struct, frozen=True):
    """Where something has happened. The bot always asks the forge for the details."""

    repository: str
    pull: int | None = None
    commit: str | None = None

    def is_about(self, repository: str) -> bool:
        return self.repository.lower() == repository.lower()


class SyncSummary(Struct):
    builds: int = 0
    jobs: int = 0
    statuses: int = 0
    files: int = 0
    notes: list[str] = []
