"""One run of an order under conditions, and what came of it."""

import re
import signal
from collections.abc import Iterable
from typing import Literal, Self

from msgspec import Struct

from whyred.core.ids import Order
from whyred.core.secrets.masking import mask
from whyred.reports.model import Symptom
from whyred.trials.model.code import Code
from whyred.trials.model.conditions import Ask, Conditions
from whyred.trials.model.costs import Cost, Growth, Iteration, Slices
from whyred.trials.model.data import Removal, Stored
from whyred.trials.model.processes import Descendant
from whyred.trials.model.records import (
    Allocation,
    Footprint,
    Gauge,
    Leftovers,
    Read,
    Record,
    Report,
    Step,
    Switch,
    ThreadStep,
    TimerRead,
    Touch,
    Traits,
)
from whyred.trials.model.splits import Body, Watched
from whyred.trials.model.state import Findings, Inspection

Patch = tuple[tuple[str, bytes], ...]  # New contents for files, by path from the rootdir

# Where a trial starts: a fork after collection, a fork before it, or a new interpreter
Start = Literal["collected", "imported", "fresh"]
STARTS: tuple[Start, ...] = ("collected", "imported", "fresh")

OVERDUE = "no end after"  # Starts the message of a hang that is only our own time limit

_VOLATILE = re.compile(
    r"""'[^']*'|"[^"]*"|<[^<>]*>|\[[^][]*]|\{[^{}]*}|[^\s/\\]*[/\\]\S*|\w*\d\w*""", re.ASCII
)


def steady_part(message: str) -> str:
    """Return the message without its values, paths and addresses."""
    return _VOLATILE.sub("_", message)


class Trial(Struct, frozen=True):
    """The last test of the order is the victim."""

    order: Order
    conditions: Conditions = Conditions()
    start: Start = "collected"  # The runner may choose a slower start.
    plain: tuple[str, ...] | None = None  # Arguments with which pytest itself picks the order
    proof: bool = False  # Never answered from saved trials, and patient with a hang
    pause: bool = False  # Keep a checkpoint before the victim, where that is safe.
    resume: bool = False  # May start from a checkpoint.
    glance: bool = False  # The clock and the zone may be set after collection: quick, but a hint.
    footprint: bool = False  # Record the names that the victim uses.
    reports_all: bool = False  # Give a result for every test, not only for the victim.
    record: Record | None = None
    switch: Switch | None = None
    # Follow the victim's processes. "native" gives up their exact endings for py-spy's frames.
    family: Literal["exact", "native"] | None = None
    give_up_after: float | None = None  # Seconds that the earlier tests may take
    stop_after: float | None = None  # Seconds after which it ends with what it has recorded
    slices: Slices | None = None
    body: Body | None = None  # Watch these lines.
    inspection: Inspection | None = None
    patch: Patch = ()
    code: Code | None = None  # Without it, the trial runs in the user's own checkout.
    lists_data: bool = False  # Report the data that it finds in its copies of servers.
    without_data: tuple[Removal, ...] = ()

    @classmethod
    def afresh(cls, order: Order, patch: Iterable[tuple[str, bytes]] = ()) -> Self:
        return cls(order, start="fresh", proof=True, patch=tuple(patch))

    @property
    def alteration(self) -> str:
        """How it differs from what a plain run could be, if it does. Seeds and timing do not."""
        conditions, look = self.conditions, self.inspection
        found = {
            "a patch": self.patch,
            "other code": self.code,
            "state put back": (look and (look.put_back or look.ends))
            or "growth" in (self.record or ""),
            "another date": conditions.clock,
            "another uptime": conditions.uptime,
            "other file timestamps": conditions.file_times,
            "another speed": conditions.slowdown,
            "another time zone": conditions.zone,
            "another locale": conditions.locale,
            "another order of files or rows": conditions.ordering
            and conditions.ordering.of != "set",  # Any plain run has addresses of its own.
            "other variables": conditions.variables,
            "another kind of process": conditions.process,
            "files hidden": conditions.without,
            "other packages": conditions.needs_environment,
            "threads woken early": conditions.leftovers_at,
            "a resource used up": conditions.ballast,
            "data left out": self.without_data,
            "part of a loop": self.slices,
        }
        return next((name for name, is_so in found.items() if is_so), "")

    @property
    def is_slowed(self) -> bool:
        """Whether its times say nothing of the tests themselves."""
        meddling = self.conditions.timing or self.conditions.overlap or self.switch
        return bool(self.footprint or self.inspection or self.record or self.body or meddling)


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
        message = "" if self.exception == "AssertionError" else steady_part(mask(self.message))
        sites = self.frames[:1] + (self.frames[-1:] if self.exception != "RecursionError" else ())
        return self.symptom, self.phase, self.exception, self.exit_code, sites, message

    @property
    def ending(self) -> str:
        if self.exit_code is None:
            return "failed" if self.symptom == "failure" else self.symptom
        if -self.exit_code in set(signal.Signals):
            return signal.Signals(-self.exit_code).name
        return f"exit {self.exit_code}"


class Result(Struct, frozen=True, array_like=True):
    status: Literal["passed", "failed", "skipped"]
    seconds: float
    failure: Failure | None = None


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What became of the victim."""

    status: Literal["passed", "failed", "skipped", "not-run"]
    failure: Failure | None = None
    reason: str = ""  # Why it did not run
    blocker: str | None = None  # The earlier test that crashed or hung
    blocked_by: Failure | None = None  # How
    servers: tuple[str, ...] = ()  # That it reached, and that outlive it
    used_copies: bool = False  # Whether it had copies of servers
    originals: tuple[str, ...] = ()  # The user's own databases among those copies
    stored: tuple[Stored, ...] = ()
    has_waited: bool = False  # For long, while those copies were made
    was_idle: bool = False  # Whether it mostly slept, so that more such trials fit on the cores
    refused: str = ""  # The server that it was not allowed to reach, so it decides nothing
    program: str = ""  # The program that it was not allowed to start, so it decides nothing
    also_failed: Order = ()
    also_skipped: Order = ()
    absent: Order = ()  # Earlier tests of the order that this version of the code lacks
    results: tuple[Result, ...] = ()  # Of the order's first tests; of all, unless one was fatal
    traits: tuple[Traits, ...] = ()
    reports: tuple[Report, ...] = ()
    paused: bool = False  # A checkpoint was kept, so a longer order costs only its extra tests.
    footprint: Footprint | None = None
    findings: Findings | None = None
    steps: tuple[Step, ...] = ()
    child_steps: dict[str, tuple[Step, ...]] = {}  # By each child's name, the same in every run
    timer_reads: tuple[TimerRead, ...] = ()  # When the speed is set
    thread_steps: tuple[ThreadStep, ...] = ()
    touches: tuple[Touch, ...] = ()
    reads: tuple[Read, ...] = ()
    asks: tuple[Ask, ...] = ()  # When an ordering is set
    gauges: dict[str, Gauge] = {}  # By resource
    allocations: tuple[Allocation, ...] = ()
    leftovers: Leftovers | None = None
    clock_reads: int = 0  # By the victim and its children, when the clock has a crossing
    costs: tuple[Cost, ...] = ()
    iterations: tuple[Iteration, ...] = ()
    growth: Growth = Growth()
    watched: tuple[Watched, ...] = ()
    # With costs, of the last test that began: its time, and its memory at the start and the peak
    seconds: float = 0
    start: int = 0
    peak: int = 0
    processes: tuple[Descendant, ...] = ()  # In order of death

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def is_unavailable(self) -> bool:
        """Whether a version of the code could not be set up, so that its tests never began."""
        has_begun = self.blocked_by or self.reason.endswith("was not collected")
        return self.status == "not-run" and not has_begun

    @property
    def ending(self) -> str:
        return self.failure.ending if self.failure else self.status.replace("not-", "did not ")
