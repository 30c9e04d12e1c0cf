"""What the bot, `sync` and the webhook route need from a forge.

To add a forge, implement `Forge` and `EventFormat` in `clients/`, list it in `connect.PROVIDERS`,
and run tests/contract/test_forge.py on it. Any call may raise `ForgeError`.
"""

from collections.abc import Iterator, Mapping
from typing import IO, Literal, Protocol

from whyred.core.errors import UsageError
from whyred.core.owners import OwnersSyntax
from whyred.core.setting_tables import Method
from whyred.forge.model import (
    Artifact,
    Build,
    Check,
    Comment,
    ForgeEvent,
    Head,
    Issue,
    Pull,
    QueueEntry,
    Review,
    StatusState,
)

LARGEST_EVENT = 25 * 2**20  # Bytes; GitHub sends no more.
HINTS = {
    401: "check the token in WHYRED_TOKEN",
    403: "give the token in WHYRED_TOKEN the rights that the manual lists",
    404: "check --repository, and that the token in WHYRED_TOKEN can see it",
}
MergeOutcome = Literal["merged", "queued"]


class ForgeError(UsageError):
    """A call to the forge failed.

    `status` is the HTTP status, or 0 if there was no answer or a rate limit. `said` is the forge's
    own message.
    """

    def __init__(
        self, message: str, hint: str = "try again later", status: int = 0, said: str = ""
    ) -> None:
        super().__init__(message, HINTS.get(status, hint))
        self.status, self.said = status, said

    @property
    def is_refusal(self) -> bool:
        """Return whether the forge certainly did not act, so that a plain retry cannot help."""
        return 400 <= self.status < 500 and not self.is_fatal

    @property
    def is_fatal(self) -> bool:
        """Return whether every other call would fail too."""
        return self.status in (0, 401)


class PullCreationForbidden(ForgeError):
    """The repository does not let this token open pull requests."""


class MergeNotReady(ForgeError):
    """The forge is busy or awaits a required check, so the same merge may succeed later."""


class ProtectionUnmet(ForgeError):
    """Branch protection forbids the merge, because a check has failed or a review is missing."""


class Pulls(Protocol):
    def pulls(self) -> list[Pull]:
        """Return the open pull requests."""

    def pull(self, number: int) -> Pull: ...

    def merged_as(self, commit: str) -> Pull | None:
        """Return the pull request that brought a commit to trunk, if the forge knows of one."""

    def commit_count(self, number: int) -> int: ...

    def reviews(self, pull: Pull) -> list[Review]:
        """Return the reviews, oldest first, each with the commit that its author saw."""

    def was_pushed_before(self, pull: Pull, comment: Comment) -> bool:
        """Return whether the forge shows that the current head was pushed before the comment."""

    def retargeted_at(self, number: int) -> float:
        """Return when the target branch was last changed, or 0."""

    def open_pull(self, branch: str, target: str, title: str, body: str) -> Pull:
        """Open a pull request, or raise `PullCreationForbidden`."""

    def new_pull_link(self, branch: str, target: str) -> str:
        """Return the page on which a person can open that pull request."""

    def merge(self, pull: Pull, method: Method, title: str, message: str) -> MergeOutcome:
        """Merge the pull request, or add it to the merge queue if its target requires that.

        The forge must refuse if the head is no longer `pull.head`. Other refusals are
        `MergeNotReady` or `ProtectionUnmet` where those apply.
        """


class Issues(Protocol):
    """Issues, and the comments on pull requests."""

    def comments(self, number: int) -> list[Comment]:
        """Return a pull request's comments, oldest first. Their ids rise with time."""

    def comments_since(self, since: float) -> list[Comment]:
        """Return the repository's comments that were made or edited since then, oldest first."""

    def comment(self, number: int, body: str) -> None: ...

    def edit_comment(self, comment: Comment, body: str) -> None: ...

    def own_issues(self) -> list[Issue]:
        """Return the bot's issues and pull requests, closed ones included, oldest first."""

    def open_issue(self, title: str, body: str) -> Issue: ...

    def edit_issue(self, issue: Issue, title: str, body: str, *, is_open: bool) -> None: ...


class Statuses(Protocol):
    def heads(self, since: float) -> Iterator[Head]:
        """Yield trunk's commits since then, and the head of each open pull request."""

    def statuses(self, commit: str) -> list[Check]:
        """Return every state that each check has had, leaving out the jobs that `Builds` lists."""

    def set_status(self, commit: str, state: StatusState, description: str, link: str) -> None:
        """Set the bot's own status, which is named `STATUS_NAME`."""


class Builds(Protocol):
    """The forge's own CI service."""

    def search(self, since: float, until: float | None = None) -> Iterator[list[Build]]:
        """Yield the builds that were created in that span, newest first, a batch at a time."""

    def on_commit(self, commit: str) -> list[Build]:
        """Return the builds that decide whether a commit is good. Later ones take precedence."""

    def build(self, number: int) -> Build: ...

    def last_green(self, red: Build) -> Build | None:
        """Return its workflow's last earlier build that passed, on its branch or else on trunk."""

    def is_current_workflow(self, build: Build) -> bool:
        """Return whether the build belongs to the workflow that is running this process."""

    def jobs(self, build: Build) -> list[Check]:
        """Return the jobs of all attempts, each under the attempt in which it ran."""

    def artifacts(self, build: Build) -> list[Artifact]: ...

    def save_log(self, job: Check, file: IO[bytes], limit: int) -> None:
        """Download the log. The error's status is 410 if it expired, and 413 if it is too large."""

    def save_artifact(self, artifact: Artifact, file: IO[bytes], limit: int) -> None:
        """Download the artifact, with the same errors as `save_log`."""

    def rerun(self, job: Check) -> None:
        """Run the job again. If it failed, rerun the other failed jobs of its build with it."""


class MergeQueue(Protocol):
    """The forge's own merge queue."""

    def entries(self, branches: Mapping[str, str]) -> list[QueueEntry]:
        """Return the commits that the queue is testing, given the tip of each branch."""

    def is_required(self, target: str) -> bool: ...

    def contains(self, number: int) -> bool: ...

    def remove(self, number: int) -> None: ...


class Forge(Pulls, Issues, Statuses, Protocol):
    """One repository on a forge, as the bot's account sees it."""

    repository: str  # Its full name, which may have any number of parts
    url: str  # Identifies the repository in the store, so it must not change
    owners_syntax: OwnersSyntax  # Of its CODEOWNERS file

    @property
    def trunk(self) -> str:
        """Return the name of the default branch."""

    @property
    def login(self) -> str:
        """Return the name of the bot's account."""

    @property
    def builds(self) -> Builds | None:
        """Return None if CI reports only through commit statuses."""

    @property
    def merge_queue(self) -> MergeQueue | None: ...

    def token(self) -> str | None:
        """Return the token with which git fetches and pushes."""

    def clone_url(self, repository: str) -> str:
        """Return the URL for git of this repository, or of a fork of it."""

    def may_write(self, user: str) -> bool: ...

    def is_member(self, team: str, user: str) -> bool:
        """Return whether the user is in a team, which is named like "organisation/name"."""


class EventFormat(Protocol):
    """How a kind of forge signs and lays out its webhooks. It needs no connection."""

    def signature(self, headers: Mapping[str, str]) -> str:
        """Return the request's signature, or "" if it has none."""

    def is_signed(self, body: bytes, signature: str, secret: str) -> bool: ...

    def parse(self, body: bytes) -> ForgeEvent | None:
        """Return None if the event does not concern the bot. Raise UsageError if it is not JSON."""
