"""Time and memory. Memory is in bytes, resident, with that of child processes."""

from typing import Literal

from msgspec import Struct

from whyred.trials.model.conditions import Line

Advice = Literal["split", "empty", "runner"]


class Cost(Struct, frozen=True):
    """The cost of a fixture, or of a test without the wider fixtures that it set up."""

    name: str
    seconds: float
    start: int  # Memory as it began
    peak: int
    kept: int  # What it added for good
    began: float = 0  # On the monotonic clock, as is `ended`
    ended: float = 0
    scope: str | None = None  # Of a fixture
    uses: int = 1

    @property
    def rise(self) -> int:
        return self.peak - self.start


class Iteration(Struct, frozen=True):
    """One iteration of a loop or, far into a long loop, several together."""

    loop: int  # Its line
    size: int | None  # Of the whole loop, where its iterables tell
    count: int
    values: str
    seconds: float
    memory: int  # The memory afterwards
    peak: int
    began: float = 0


class Slices(Struct, frozen=True):
    """Each run of the test in an order takes the next so many iterations of that loop."""

    loop: int
    size: int


class Holding(Struct, frozen=True):
    name: str
    freed: int  # The memory freed by restoring it


class Growth(Struct, frozen=True):
    holders: tuple[Holding, ...] = ()
    lines: tuple[tuple[Line, int], ...] = ()  # With what each had added at the peak, most first


class Loop(Struct, frozen=True):
    line: Line
    iterations: tuple[Iteration, ...]
    start: int  # Memory before the first
    total: int | None
    slope: float  # Bytes that each further iteration adds

    @property
    def seen(self) -> int:
        return sum(iteration.count for iteration in self.iterations)


class Whole(Struct, frozen=True):
    """A test's time and peak; for split cases, the longest one's and the process's."""

    seconds: float
    peak: int


class TestCosts(Struct, frozen=True):
    __test__ = False  # Keeps pytest from collecting it.

    test: str
    ending: str  # Such as "passed", or "stopped" when the budget was short
    measured: Whole
    start: int
    projected: Whole | None = None  # When it did not get to its end
    loop: Loop | None = None
    growth: Growth = Growth()
    split: Whole | None = None
    limit: int | None = None
    # What follows from those figures
    grows: bool = False
    is_lowered_by_split: bool = False
    runner: int = 0  # The memory that one should have
    advice: tuple[Advice, ...] = ()

    @property
    def is_lower_bound(self) -> bool:
        return self.ending == "out-of-memory" and not self.projected


class HiddenCases(Struct, frozen=True):
    test: str
    line: Line
    cases: int


class SuiteProfile(Struct, frozen=True):
    tests: tuple[Cost, ...]
    fixtures: tuple[Cost, ...]
    loops: tuple[HiddenCases, ...]
    cut_short: dict[str, str]  # How each test that never ended was ended
    failed: int
    not_run: int


class Profile(Struct, frozen=True):
    result: TestCosts | SuiteProfile | None  # None if it was stopped before anything ran
    notes: tuple[str, ...]
    stopped: Literal["budget", "interrupt"] | None
    seconds: float
