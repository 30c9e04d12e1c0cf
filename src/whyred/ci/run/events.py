"""What the plugin in `probe/plugins/` writes, a JSON object to a line."""

from typing import Any

from msgspec import Struct


class ReportFacts(Struct):
    """By one of pytest's reports."""

    outcome: str
    summary: str
    text: str
    is_xfail: bool
    seconds: float
    phase: str | None = None
    is_subtest: bool = False
    is_shared: bool = False  # A teardown that also ended a wider fixture


class Event(Struct, tag=str.lower):
    pass


class Session(Event):
    root: str
    python: str
    pytest: str
    plugins: dict[str, str]
    options: dict[str, Any]
    is_parallel: bool


class Tester(Event):
    worker: str | None
    captures: list[int]  # Descriptors of the files that hold the running test's output


class Collecting(Event):
    path: str  # Of a file or a folder; empty once all have been collected


class Uncollected(Event):
    test: str
    said: ReportFacts


class Start(Event):
    number: int  # In the list of `Collected`
    test: str
    location: list[Any]


class Report(Event):
    """Any but a plain pass."""

    said: ReportFacts
    data: dict[str, Any] | None  # As pytest serialises it
    properties: list[tuple[str, str]]


class End(Event):
    phases: list[tuple[str, float]]  # The plain passes
    peak: int  # Of memory, if it set a new record; else 0
    was_stopped: bool


class Finished(Event):
    status: int
    is_vetoed: bool  # By a plugin, whatever the tests did


class Question(Event):
    question: int


class CollectedCase(Struct, frozen=True, array_like=True):
    test: str
    place: int  # Among its function's cases
    digest: str  # Of its function and its values; empty if it has no values
    is_numbered: bool  # Its id may say only where it stands in a list.


class Collected(Question):
    tests: list[CollectedCase]


class Overflow(Question):
    peak: int


class Down(Question):
    worker: str
    code: int | None
    is_rerun: bool


AnyEvent = (
    Session
    | Tester
    | Collecting
    | Uncollected
    | Start
    | Report
    | End
    | Finished
    | Collected
    | Overflow
    | Down
)
