"""What the history keeps of a report. Exports store these, so do not rename or reorder fields."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from whyred.core.setting_tables import EndingKind

Format = Literal[
    "junit", "jest", "vitest", "reportlog", "log", "run", "status", "diagnoses", "unreadable"
]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Size = Annotated[int, Meta(ge=0, lt=2**62)]  # Bytes
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Label = Annotated[str, Meta(max_length=500, pattern=r"^[^\x00]*$")]
Hash = Annotated[str, Meta(pattern=r"^[\da-f]{7,64}\Z")]

ENDINGS: dict[EndingKind, str] = {
    "test": "A test failed, and no report names it",
    "build": "The build failed",
    "timeout": "The job ran out of time",
    "signal": "A signal ended the job",
    "memory": "The job ran out of memory",
    "cancelled": "The job was cancelled",
    "infra": "The machine or a service failed",
    "error": "The job failed outside any test",
    "exit": "The job failed, and its log does not say why",
}
BATCH = 20_000


class Status(IntEnum):
    """A test's result in one report. Where the reports of one run disagree, the highest wins."""

    SKIPPED = 0
    PASSED = 1
    FLAKY = 2  # Failed, and passed on a retry
    REPEATED = 3  # Failed, and then passed: on a retry, or as another case of the same name
    FAILED = 4


class Signature(Struct, frozen=True, array_like=True):
    """How a test failed. What a report does not say is empty."""

    exception: str = ""
    message: str = ""
    site: str = ""  # The statement or function, without the line number that edits would move
    phase: str = ""
    digest: str = ""  # A hash of what was masked in the message, or cut from it
    more: str = ""  # The message's further lines. Only a search reads them.

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.exception, self.message)))


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """One test in one report, with its retries merged."""

    test: str
    status: Status
    seconds: Seconds = 0.0  # The total of all tries
    tries: Count = 1
    is_exact: bool = False  # Whether `test` is known to be pytest's id
    signatures: tuple[Signature, ...] = ()
    memory: Size = 0  # The peak, if `whyred run` measured it


class Run(Struct, frozen=True):
    """One attempt of one job on one commit."""

    commit: Label
    job: Label
    attempt: Count = 1
    build: Label = ""  # The CI service's id, which tells apart runs that are not retries
    branch: Label = ""
    pull_request: Count | None = None
    at: Seconds = 0.0  # Since the epoch

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.commit, self.job, self.build, self.attempt


class CommitFacts(Struct, frozen=True, omit_defaults=True):
    """What a job knew of its commit, which another clone may lack: it may be a trial merge."""

    commit: Label
    base: Hash | None = None
    head: Hash | None = None  # Of the pull request
    target: Label = ""
    title: Label = ""  # The pull request's, or else the commit's subject
    at: Seconds = 0.0  # When it was committed


class Ending(Struct, frozen=True):
    """The line of a log that best explains why its job failed."""

    kind: EndingKind
    line: str
    number: Count
    is_sure: bool = True  # False if nothing in the log says that the job failed


class Counts(Struct):
    """The numbers of cases as the report wrote them, before retries are merged."""

    passed: Count = 0
    failed: Count = 0
    error: Count = 0
    skipped: Count = 0

    @property
    def cases(self) -> int:
        return self.passed + self.failed + self.error + self.skipped


class Sharding(Struct, frozen=True):
    number: Count  # From 1
    count: Count
    digest: str  # A hash of how the suite was divided, on which all shards must agree


class Slowness(Struct, frozen=True):
    """The slow list that a run followed."""

    mode: Literal["skip", "only"]
    tests: tuple[str, ...]


class Summary(Struct, frozen=True, omit_defaults=True):
    """What one file says about its run as a whole."""

    path: str
    format: Format
    counts: Counts = msgspec.field(default_factory=Counts)
    seconds: Seconds = 0.0
    is_complete: bool = True  # Whether it goes on to the end of its test run
    gap: str = ""  # Why it may lack failures, worded to follow its path in a sentence
    names_passes: bool = True  # pytest's log names only the failures, unless it is verbose.
    ends_on_failure: bool = False
    ending: Ending | None = None
    platform: str = ""  # As sys.platform spells it
    sharding: Sharding | None = None
    slowness: Slowness | None = None
    order_dependent: tuple[str, ...] = ()  # Tests that passed alone, but not in their order
    link: str = ""  # The URL of its page on the forge
    excerpt: str = ""  # The lines around its ending
    leg: str = ""  # A hash of pytest's arguments and interpreter, if the file states them


class Contents(Struct, frozen=True):
    """All that is kept of one file. Its entries are packed, so that a million fit in memory."""

    summary: Summary
    batches: tuple[Raw, ...] = ()
    run: Run | None = None  # If the file says
    diagnoses: tuple[dict[str, Any], ...] = ()  # As `diagnose --json` prints them
    facts: CommitFacts | None = None

    def unpacked(self) -> Iterator[list[Entry]]:
        return (msgspec.json.decode(batch, type=list[Entry]) for batch in self.batches)


def packed(entries: Iterable[Entry]) -> tuple[Raw, ...]:
    entries = iter(entries)
    batches = iter(lambda: list(islice(entries, BATCH)), [])
    return tuple(Raw(msgspec.json.encode(batch)) for batch in batches)
