"""One run of an order under conditions, and what came of it."""

import re
import signal
from typing import Literal

from msgspec import Struct

from whyred.model.report import Symptom
from whyred.model.state import Findings, Inspection

Order = tuple[str, ...]

# Where a trial starts: a fork after collection, a fork before it, or a new interpreter
Start = Literal["collected", "imported", "fresh"]
STARTS: tuple[Start, ...] = ("collected", "imported", "fresh")

OVERDUE = "no end after"  # Starts the message of a hang that is only our own time limit

_VOLATILE = re.compile(
    r"""'[^']*'|"[^"]*"|<[^<>]*>|\[[^][]*]|\{[^{}]*}|[^\s/\\]*[/\\]\S*|\w*\d\w*""", re.ASCII
)


def steady_part(message: str) -> str:
    """A message without its values, paths and addresses."""
    return _VOLATILE.sub("_", message)


class Conditions(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """All that a run depends on besides its order."""

    files: tuple[str, ...] | None = None  # Collected in this sequence; None is the whole suite.
    hash_seed: str | None = None  # None is the lab's own; for a plain command, the user's.
    randomly_seed: int | None = None
    after_itself: bool = False  # An earlier process ran the same order and left its files.


class Trial(Struct, frozen=True):
    """The last test of the order is the victim."""

    order: Order
    conditions: Conditions = Conditions()
    start: Start = "collected"  # The lab may step down from this.
    plain: tuple[str, ...] | None = None  # Arguments with which pytest itself picks the order
    proof: bool = False  # Never answered from saved trials, and patient with a hang
    pause: bool = False  # Keep a checkpoint before the victim, where that is safe.
    resume: bool = False  # May start from a checkpoint.
    footprint: bool = False  # Record the names that the victim uses.
    give_up_after: float | None = None  # Seconds that the earlier tests may take
    inspection: Inspection | None = None
    patch: tuple[tuple[str, bytes], ...] = ()  # New contents for files, by path from the rootdir


class Failure(Struct, frozen=True):
    symptom: Symptom = "failure"
    phase: str | None = None
    exception: str | None = None
    message: str = ""
    frames: tuple[tuple[str, int], ...] = ()  # In the project's own code, outermost first
    exit_code: int | None = None  # Of a crash; negative for a signal

    @property
    def signature(self) -> tuple[object, ...]:
        if self.symptom == "hang":
            return (self.symptom,)
        # An assertion's message shows the leaked values, which differ from culprit to culprit.
        message = "" if self.exception == "AssertionError" else steady_part(self.message)
        sites = self.frames[:1] + (self.frames[-1:] if self.exception != "RecursionError" else ())
        return self.symptom, self.phase, self.exception, self.exit_code, sites, message

    @property
    def ending(self) -> str:
        if self.exit_code is None:
            return "failed" if self.symptom == "failure" else self.symptom
        if -self.exit_code in set(signal.Signals):
            return signal.Signals(-self.exit_code).name
        return f"exit {self.exit_code}"


class Footprint(Struct, frozen=True):
    names: frozenset[str] = frozenset()  # Mentioned by the project's code that the victim ran
    library_names: frozenset[str] = frozenset()  # The same, with installed libraries' code


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What became of the victim."""

    status: Literal["passed", "failed", "skipped", "not-run"]
    failure: Failure | None = None
    reason: str = ""  # Why it did not run
    blocker: str | None = None  # The earlier test that crashed or hung
    also_failed: Order = ()
    also_skipped: Order = ()
    paused: bool = False  # A checkpoint was kept, so a longer order costs only its extra tests.
    footprint: Footprint | None = None
    findings: Findings | None = None

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def ending(self) -> str:
        return self.failure.ending if self.failure else self.status.replace("not-", "did not ")


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    return test.partition("[")[0]


def files_of(order: Order) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(file_of, order)))
