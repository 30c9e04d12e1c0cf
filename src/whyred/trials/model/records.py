"""What the probe can record of a trial besides its outcome."""

from typing import Literal

from msgspec import Struct

from whyred.trials.model.conditions import Conditions, Consumable, Line

Record = Literal[
    "steps",
    "thread_steps",
    "timer_reads",
    "touches",
    "reads",
    "gauges",
    "allocations",
    "leftovers",
    "traits",
    "reports",
    "costs",
    "growth",
    "loop growth",
]


class Report(Struct, frozen=True):
    """A test's result. A failure is as pytest prints it, so it may hold secrets."""

    test: str
    status: Literal["passed", "failed", "skipped"]
    phase: str | None = None
    summary: str = ""
    text: str = ""


class Footprint(Struct, frozen=True):
    names: frozenset[str] = frozenset()  # Mentioned by the project's code that the victim ran
    library_names: frozenset[str] = frozenset()  # The same, with installed libraries' code
    calls: frozenset[str] = (
        frozenset()
    )  # What that code called, such as "time.time" or "datetime.now"
    kinds: frozenset[str] = frozenset()  # Of the values in the project's code; and "hash"
    started: frozenset[str] = frozenset()  # "thread", "task" and "process"
    hosts: tuple[str, ...] = ()  # That it looked up or connected to, other than its own servers
    functions: frozenset[tuple[str, int, int]] = (
        frozenset()
    )  # The project's: path, first, last line
    opened: frozenset[str] = frozenset()  # The project's files that it opened
    # What its process had imported by its end, for the victim or for any other test:
    modules: frozenset[str] = frozenset()  # The project's files
    packages: frozenset[str] = frozenset()  # Installed ones, by the name that imports them


class Step(Struct, frozen=True, array_like=True):
    """A stretch of one line of the user's code: up to the next line, or to a return."""

    path: str
    line: int
    values: int  # A digest of the variables afterwards
    has_children: bool = False  # Whether its process had started another by then


class Switch(Struct, frozen=True):
    """Change the seed, the clock or the zone part way through."""

    step: int
    to: Conditions
    in_children: Line | None = None  # Then each child counts only its own steps on that line.


class TimerRead(Struct, frozen=True, array_like=True):
    """One read of a clock by a line of the user's code, or by what that line calls."""

    path: str
    line: int
    seconds: float  # Since any fixed moment
    then: tuple[tuple[str, int, str], ...] = ()  # The next few places, and what happened at each

    @property
    def place(self) -> tuple[str, int]:
        return self.path, self.line


class ThreadStep(Struct, frozen=True):
    """One line, as one thread or task of one process ran it."""

    line: Line
    does: Literal["runs", "awaits", "starts a child", "sleeps"]
    process: int  # 0 is pytest's.
    thread: int  # 0 is the main one.
    in_company: bool  # Whether another thread or task was under way in that process
    seconds: float = 0  # Of a sleep


class Touch(Struct, frozen=True):
    """One use of a file or a socket address."""

    test: str
    name: str  # Such as "file out.xml" or "socket 127.0.0.1:8000"
    verb: str  # "reads", "writes", "removes", "binds" or "connects to"; or it "sleeps"
    line: Line
    ordinal: int  # Among that line's touches in that test

    @property
    def is_change(self) -> bool:
        return self.verb in ("writes", "removes", "binds")


class Read(Struct, frozen=True, array_like=True):
    """Something outside its code that the victim looked at, or a program other than Python."""

    kind: Literal["variable", "unset variable", "file", "listing", "fact", "program"]
    name: str  # A file's is absolute. The variable "*" stands for all of them at once.
    line: Line | None  # The innermost of the project's
    at_import: bool


class Traits(Struct, frozen=True):
    """What one test uses and changes. Quick tests can be given their neighbours' changes."""

    test: str
    footprint: Footprint
    touches: tuple[Touch, ...]
    changes: dict[str, tuple[str, ...]]  # Their names, by owner


class Gauge(Struct, frozen=True):
    """How much of a resource the process held."""

    start: int
    added: tuple[int, ...]  # By each test before the victim


class Leftovers(Struct, frozen=True):
    tests: tuple[str, ...]  # Those that leave a thread, or garbage that acts when it is collected
    lines: tuple[Line, ...]  # That the victim runs, its own function's first


class Allocation(Struct, frozen=True):
    """What one line added to a resource, and was still there when its test had ended."""

    resource: Consumable
    line: Line
    amount: int
    example: str = ""  # A file's path, or a thread's name
