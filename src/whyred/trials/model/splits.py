"""A loop of cases: what its iterations were seen to do, and what came of splitting it."""

from typing import Literal

from msgspec import Struct

from whyred.core.code.fix import Fix
from whyred.trials.model.conditions import Line

Reason = Literal[
    "no-loop",
    "not-passing",
    "break",
    "return",
    "carried",
    "accumulator",
    "state",
    "seed",
    "shared",
    "repeats",
    "computed",
    "too-many",
    "unsupported",
    "differs",
    "fails-split",
    "no-gain",
    "server",
    "stopped",
]
# How a value would show in an id: as pytest spells it, by `str`, cut short, or not at all
Label = Literal["pytest", "named", "text", "long", "none"]


class Refused(Exception):
    def __init__(self, reason: Reason, line: int, message: str) -> None:
        super().__init__(message)
        self.reason, self.line, self.message = reason, line, message


class Body(Struct, frozen=True):
    """The lines that run once for each case, and the names to watch while they do."""

    path: str
    test: str  # The test function's name
    function: str  # The function with these lines, which may be a helper
    first: int
    last: int
    targets: tuple[str, ...]
    assigned: tuple[str, ...]
    shared: tuple[str, ...]  # From before the loop; dotted, as the code spells them
    passed_on: tuple[str, ...]  # Those that it only hands to functions


class WatchedIteration(Struct, frozen=True, array_like=True):
    """Digests of one iteration's values, by name."""

    case: str  # The targets' values, in words
    targets: dict[str, int]
    values: dict[str, int]


class Dependence(Struct, frozen=True):
    """Something that one iteration changed, and that outlived it."""

    kind: Literal["state", "seed", "shared", "file"]
    name: str
    line: int  # 0 if no later iteration changed it again


class Watched(Struct, frozen=True):
    """What one test did in a loop's body."""

    test: str
    imported: tuple[str, ...]  # The libraries' modules that it was the first to import
    calls: int  # How often it called the body's function
    turns: tuple[WatchedIteration, ...]
    labels: frozenset[Label]
    changes_its_values: bool
    dependence: Dependence | None


class Figures(Struct, frozen=True):
    longest: float
    total: float
    start: int
    peak: int


class Refusal(Struct, frozen=True):
    reason: Reason
    line: Line
    message: str


class Offer(Struct, frozen=True):
    """A verified patch."""

    loop: Line
    cases: tuple[str, ...]
    skipped: int  # Cases that are skipped, as their test was
    neighbours: tuple[str, ...]  # Other callers of the helper, which end as they did
    before: Figures
    after: Figures
    grows: bool
    lowers_peak: bool
    fix: Fix
    notes: tuple[str, ...]


class Split(Struct, frozen=True):
    test: str
    result: Offer | Refusal
    notes: tuple[str, ...]
    trials: int
    seconds: float
