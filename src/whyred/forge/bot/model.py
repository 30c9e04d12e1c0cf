"""What the bot is asked, and has done. Stores and comments keep these, so names are promises."""

from typing import Literal

from msgspec import Struct

from whyred.ci.triage.model import Triage, Triaged
from whyred.forge.model import CheckSnapshot, StatusState

Verb = Literal["merge", "rebase", "revert", "cancel", "triage", "help"]
Result = Literal["merged", "rebased", "reverted", "refused", "cancelled", "answered"]
REVERT_CLASSES = {
    "nosignal": "CI on the pull request could not show it",
    "ignoredsignal": "CI showed it, and was overridden",
    "landrace": "it clashed with another change",
    "weird": "anything else",
}


class Command(Struct, frozen=True, omit_defaults=True):
    verb: Verb
    reason: str = ""  # Of a forced merge, or of a revert
    ignores: bool = False
    rebases: bool = False
    onto: str = ""  # A branch
    head: str = ""  # The start of the commit that is meant
    kind: str = ""  # Of a revert
    mistake: str = ""  # Why the comment could not be understood

    @property
    def is_forced(self) -> bool:
        return self.verb == "merge" and bool(self.reason)


class Ticket(Struct, frozen=True, omit_defaults=True):
    """A command while it is carried out, and afterwards its audit record."""

    id: int  # Of its comment
    pull: int
    user: str
    command: Command
    at: float
    link: str = ""
    version: int = 0  # Of two copies, the higher is the later.
    head: str = ""  # When it was given
    target: str = ""
    onto: str = ""  # The commit that it was rebased onto,
    rebased: str = ""  # and what that gave
    candidate: str = ""  # The merged result that is tested first
    is_landing: bool = False  # The forge may have been asked to merge.
    is_queued: bool = False  # It has entered the forge's own merge queue.
    delay: str = ""  # Why the forge has not merged it yet, in the forge's words
    rejection: str = ""  # What was wrong with the merged result, for the status
    progress: str = ""
    base: str = ""
    approvers: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    overridden: tuple[str, ...] = ()  # Failures, by -i or -f
    pending: tuple[str, ...] = ()
    landed: str = ""
    result: Result | None = None
    reply: str = ""
    ended: float = 0.0
    is_announced: bool = False


class Promotion(Struct, frozen=True):
    commit: str
    branch: str
    at: float


class Assessment(Struct, frozen=True):
    """The one verdict, for the comment, the status and the merge."""

    triage: Triage  # Of what has ended
    waiting: tuple[str, ...]  # Jobs
    snapshot: CheckSnapshot
    is_base_busy: bool = False
    unproven: tuple[Triaged, ...] = ()  # Flaky failures whose tests never passed on this commit
    verdict: StatusState | None = None  # That of the merge rules, once they have been applied
    remark: str = ""  # What the failures and the jobs do not tell of that verdict

    @property
    def state(self) -> StatusState:
        of_checks: StatusState = "pending" if self.waiting else "success"
        return self.verdict or ("failure" if self.triage.blocks else of_checks)


class Action(Struct, frozen=True, rename={"pull": "pull_request"}):
    """A change on the forge: done or, in a dry run, only meant."""

    what: str
    pull: int | None = None
