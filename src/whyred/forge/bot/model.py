"""The bot's commands and records. Stores and comments hold them, so field names must stay."""

from typing import Literal

from msgspec import Struct

from whyred.ci.triage.model import Triage, Triaged
from whyred.core.ids import identity
from whyred.diagnosis.document import DiagnosisDocument
from whyred.forge.model import CheckSnapshot, StatusState

Verb = Literal["merge", "rebase", "revert", "cancel", "triage", "help"]
Result = Literal["merged", "rebased", "reverted", "refused", "cancelled", "answered"]
APPROVAL_DAYS = 7  # How long a merge waits for it
REVERT_CLASSES = {
    "nosignal": "CI on the pull request could not show it",
    "ignoredsignal": "CI showed it, and was overridden",
    "landrace": "it clashed with another change",
    "weird": "anything else",
}


class Command(Struct, frozen=True, omit_defaults=True):
    verb: Verb
    reason: str = ""  # For a forced merge, or for a revert
    ignores: bool = False  # Whether it waives the current failures
    rebases: bool = False
    onto: str = ""  # A branch
    head: str = ""  # A prefix of the commit that the user means
    kind: str = ""  # A key of REVERT_CLASSES
    mistake: str = ""  # Why the comment could not be understood

    @property
    def is_forced(self) -> bool:
        return self.verb == "merge" and bool(self.reason)


class Ticket(Struct, frozen=True, omit_defaults=True):
    """The state of a command while it runs, and afterwards its audit record."""

    id: int  # The id of the comment with the command
    pull: int
    user: str
    command: Command
    at: float
    link: str = ""
    version: int = 0  # Rises with each change, so that the newer of two copies wins
    head: str = ""  # The pull request's head when the command was given
    target: str = ""
    onto: str = ""  # The commit that it was rebased onto
    rebased: str = ""  # The result of that rebase
    awaits_approval: bool = False
    approved_at: float = 0.0  # When it stopped waiting for that. Its timeout counts from then.
    is_ready: bool = False  # It is in the bot's queue.
    candidate: str = ""  # The commit that adds it to a batch, or the revert's commit
    is_suspect: bool = False  # Its last batch failed.
    failures: tuple[str, ...] = ()  # Those of all its batches
    failed_jobs: tuple[str, ...] = ()  # Of its last batch. They must run on the next.
    retests: int = 0  # How often CI has failed with only this added to the target
    is_alone: bool = False  # It needs a batch of its own, as CI does not run on a split one.
    is_untested: bool = False  # CI does not run on the queue's branch.
    absent: tuple[str, ...] = ()  # The jobs that did not run there
    is_adopting: bool = False  # This revert uses the pull request that the bot had opened unasked.
    is_landing: bool = False  # The forge may have been asked to merge.
    is_queued: bool = False  # It has entered the forge's own merge queue.
    delay: str = ""  # Why the forge has not merged it yet, in the forge's words
    delayed_at: float = 0.0
    rejection: str = ""  # What was wrong with the merged result, for the status
    progress: str = ""
    base: str = ""
    approvers: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    overridden: tuple[str, ...] = ()  # Failures that -i or -f waived
    pending: tuple[str, ...] = ()
    landed: str = ""
    result: Result | None = None
    reply: str = ""
    ended: float = 0.0
    is_announced: bool = False

    @property
    def last_head(self) -> str:
        return self.rebased or self.head

    @property
    def goes_alone(self) -> bool:
        """A failure that is waived for one pull request would count against the others."""
        return self.is_alone or self.command.ignores


class Promotion(Struct, frozen=True):
    commit: str
    branch: str
    at: float


class Assessment(Struct, frozen=True):
    """The verdict on a commit, which the comment, the status and the merge all use."""

    triage: Triage  # Covers only the jobs that have ended
    waiting: tuple[str, ...]  # Names of jobs
    snapshot: CheckSnapshot
    is_base_busy: bool = False
    unproven: tuple[Triaged, ...] = ()  # Flaky failures whose tests never passed on this commit
    verdict: StatusState | None = None  # Set once the merge rules have been applied
    remark: str = ""  # A reason for the verdict other than failures and pending jobs

    @property
    def state(self) -> StatusState:
        of_checks: StatusState = "pending" if self.waiting else "success"
        return self.verdict or ("failure" if self.triage.blocks else of_checks)


class Diagnosed(Struct, frozen=True):
    """A diagnosis from the history, with the commit on which it was made."""

    document: DiagnosisDocument
    commit: str
    at: float

    def replays(self, test: str) -> bool:
        """It may be another test's diagnosis, whose cause explains this one too."""
        return bool(self.document.portable_replay) and identity(self.document.test) == identity(
            test
        )


class FixStatus(Struct, frozen=True):
    """What has become of the pull request with a flaky test's patch."""

    pull: int
    # "merged" awaits its replay, which then makes it "proved" or "disproved".
    state: Literal["open", "declined", "merged", "proved", "disproved"]


class Breakage(Struct, frozen=True):
    """A commit of trunk that is proved to have broken tests, which are still red."""

    commit: str
    tests: tuple[str, ...]
    jobs: frozenset[str]  # Their families
    diagnosis: Diagnosed
    last_red: str  # The newest commit on which CI has shown it


class Action(Struct, frozen=True, rename={"pull": "pull_request"}):
    """A change that the bot made on the forge, or that a dry run would have made."""

    what: str
    pull: int | None = None
