"""All that a run depends on besides its order. Replay files store these, so names are promises."""

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import asdict

from whyred.core.packages import NAME, VERSION

Consumable = Literal["memory", "open files", "threads"]
Delayed = Literal["thread", "task", "child"]
Unordered = Literal["listing", "set", "row"]
Variables = tuple[tuple[str, str | None], ...]  # Names and values; None unsets one.
Version = Annotated[str, Meta(pattern=rf"^{VERSION}\Z")]
# Names and versions; None leaves a package out. A replay file can so name no URL, path or option.
Packages = tuple[tuple[Annotated[str, Meta(pattern=rf"^{NAME}\Z")], Version | None], ...]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
ABOUT_OUTPUT = {"NO_COLOR", "FORCE_COLOR", "PY_COLORS", "COLORTERM", "TERM", "COLUMNS", "LINES"}
ABOUT_CI = {"CI", "GITHUB_ACTIONS"}


class _Stored(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Line(_Stored, frozen=True):
    """A line of the user's code. Its text finds it again after an edit has moved it."""

    path: str
    number: int
    code: str = ""

    def __str__(self) -> str:
        return f"{self.path}:{self.number}"


class Clock(_Stored, frozen=True):
    """The wall clock as the victim starts. It runs on from there."""

    at: str  # ISO 8601, in local time
    crossing: int = 0  # It stays just short of `at` until the victim's read with this number.
    in_logging: bool = False  # Whether the reads of `logging` count toward that number


class Delay(_Stored, frozen=True):
    """Holds up the thread about to run a line, the task that awaits there, or a child it starts."""

    line: Line
    of: Delayed
    seconds: Seconds
    times: int = 1  # In each process
    once: bool = False  # In only the first process that gets there


class Timing(_Stored, frozen=True):
    switch_interval: Annotated[float, Meta(gt=0, le=1)] | None = None
    one_core: bool = False
    load: bool = False  # Busy processes share that core.
    delay: Delay | None = None


class Overlap(_Stored, frozen=True):
    """The order's two tests run in two xdist workers. The first may stop for the other."""

    first: Literal["victim", "culprit"]
    stops_after: Line | None = None  # Without it, the first runs to its end.
    touch: int = 1  # Which of that line's uses of a file or a socket
    seconds: Seconds = 0  # The longest that it stops, since the other may wait for its lock
    in_vain: bool = False  # The other waits for its end all the same, so that only the stop counts.


class Ballast(_Stored, frozen=True):
    """An amount that is used up before the victim, in place of other tests."""

    resource: Consumable
    amount: int


class Ask(NamedTuple):
    """A line of the user's code that asks for a listing, a hash or a query's rows."""

    path: str  # Empty in a thread that runs none of their code
    line: int
    query: str


class Ordering(_Stored, frozen=True):
    """One of the orders in which listings, sets or rows can come."""

    of: Unordered
    number: int
    exceptions: tuple[tuple[Ask, int], ...] = ()  # Lines that get another order


class Process(_Stored, frozen=True):
    """Facts about the test's process. One that is left out stays as it is."""

    cpus: Annotated[int, Meta(ge=1, le=4096)] | None = None  # As Python reports them
    is_root: bool | None = None
    argv: tuple[str, ...] | None = None  # After the program's name
    terminal: bool = False
    as_script: bool = False  # As `pytest` starts it, without the working folder on `sys.path`
    umask: Annotated[int, Meta(ge=0, le=0o777)] | None = None


class Conditions(_Stored, frozen=True):
    files: tuple[str, ...] | None = None  # Collected in this sequence; None is the whole suite.
    hash_seed: str | None = None  # None is the runner's own; for a plain command, the user's.
    randomly_seed: int | None = None
    after_itself: bool = False  # An earlier process ran the same order and left its files.
    random_seed: int | None = None
    clock: Clock | None = None
    uptime: Annotated[int, Meta(gt=0, le=10**9)] | None = None  # Seconds, as the victim starts
    file_times: Literal["fine", "coarse"] | None = None
    # How many times as long the work seems to take, by Python's clocks
    slowdown: Annotated[float, Meta(gt=0, le=1e8)] | None = None
    zone: str | None = None
    locale: str | None = None
    ordering: Ordering | None = None
    timing: Timing | None = None
    overlap: Overlap | None = None
    ballast: Ballast | None = None
    leftovers_at: Line | None = None  # Earlier tests' threads wake, and garbage goes, before it.
    variables: Variables = ()  # Changes to the user's environment
    process: Process | None = None
    in_worker: bool = False  # The order runs in one xdist worker.
    without: tuple[str, ...] = ()  # Hidden files, from the top of the checkout, "~/" or "$TMPDIR/"
    packages: Packages = ()  # Changes to the installed ones
    python: Version | None = None  # Another one that is installed on this machine

    @property
    def changes(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        usual = asdict(Conditions())
        return {name: value for name, value in asdict(self).items() if value != usual[name]}

    @property
    def needs_environment(self) -> bool:
        return bool(self.packages or self.python)

    @property
    def may_lose_a_setting(self) -> bool:
        """Whether a path or a switch that kept the test from doing harm may be gone."""
        return bool(self.without or dict(self.variables).keys() - ABOUT_OUTPUT - ABOUT_CI)

    @property
    def sets_a_clock(self) -> bool:
        return bool(self.clock or self.uptime or self.file_times or self.slowdown)

    @property
    def sets_a_factor(self) -> bool:
        return self.random_seed is not None or bool(self.clock or self.zone or self.hash_seed)


def amount_in_words(resource: str, amount: int) -> str:
    if resource != "memory":
        return f"{amount:,} {resource.removesuffix('s' * (amount == 1))}"
    return size_in_words(amount)


def size_in_words(size: float) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20)):
        if abs(size) >= 1 << shift:
            return f"{size / (1 << shift):,.{int(abs(size) < 10 << shift)}f} {unit}"
    return f"{size / 1024:,.0f} KiB"
