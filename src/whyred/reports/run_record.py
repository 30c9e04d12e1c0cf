"""The record of a `whyred run`. Its file stores these, so do not rename the fields."""

from typing import Any, Literal

from msgspec import Struct

from whyred.reports.contents import CommitFacts, Run, Seconds, Sharding, Signature, Size, Slowness
from whyred.reports.model import LoggedFailure, Shuffle, Toolchain

Label = Literal["passed", "failed", "flaky", "quarantined", "skipped", "not-run"]


class Problem(Struct, frozen=True):
    failure: LoggedFailure
    signature: Signature
    headline: str
    text: str  # The traceback, or the stacks
    is_shared: bool = False  # In the teardown of a wider fixture, so no retry or excuse covers it

    @classmethod
    def of(cls, headline: str) -> "Problem":
        return cls(LoggedFailure(message=headline), Signature(), headline, headline)


class Execution(Struct, frozen=True, omit_defaults=True):
    """One try of one test. "rerun" is a failure that a plugin retried on the spot."""

    test: str
    outcome: Literal["passed", "failed", "rerun", "skipped", "interrupted"]
    slot: int = -1  # Its place in `tests`; -1 for a file that was not collected
    seconds: Seconds = 0.0
    memory: Size = 0  # The peak of its process and their children, in bytes
    problems: tuple[Problem, ...] = ()
    reason: str = ""  # For a skip or an expected failure
    is_xfail: bool = False
    properties: tuple[tuple[str, str], ...] = ()
    is_retry: bool = False  # Whether whyred started it as a retry
    is_alone: bool = False  # A retry without the earlier tests, so a pass does not make it flaky


class Worker(Struct, frozen=True):
    """One process, and what it ran, in sequence."""

    name: str  # Such as "main" or "gw1"
    launch: int  # Which start of pytest it belongs to, from 1
    hash_seed: str
    executions: tuple[Execution, ...]


class Precedent(Struct, frozen=True):
    """How often a test has failed like this on trunk. The counts are zero unless it is flaky."""

    failed: int = 0
    runs: int = 0
    is_broken: bool = False  # The latest commit that ran the test never passed it.


class RecordedTest(Struct, frozen=True):
    test: str
    executions: tuple[Execution, ...]
    excuse: str | None = None  # The reason for its quarantine

    @property
    def failures(self) -> list[Execution]:
        return [each for each in self.executions if each.outcome in ("failed", "rerun")]

    @property
    def is_its_own(self) -> bool:
        return not any(problem.is_shared for each in self.failures for problem in each.problems)

    @property
    def passes_alone(self) -> bool:
        return any(each.is_alone and each.outcome == "passed" for each in self.executions)

    @property
    def depends_on_order(self) -> bool:
        """Return whether it passed alone, and then failed each time that its order was repeated."""
        return self.passes_alone and self.executions[-1].outcome == "failed"

    @property
    def label(self) -> Label:
        outcomes = [each.outcome for each in self.executions]
        if self.failures and self.excuse is not None and self.is_its_own:
            return "quarantined"
        # With `--dist each`, a test runs several times and none of them is a retry.
        is_retried = "failed" not in outcomes or self.executions[-1].is_retry
        if (
            self.failures
            and outcomes[-1] == "passed"
            and is_retried
            and not self.executions[-1].is_alone
        ):
            return "flaky"
        if "failed" in outcomes:
            return "failed"
        last = outcomes[-1] if outcomes else None
        return last if last == "passed" or last == "skipped" else "not-run"


class Recording(Struct, frozen=True, kw_only=True):
    whyred: Literal["run"] = "run"  # First, so that readers know the file by its start
    format: int = 1
    run: Run
    facts: CommitFacts | None = None
    arguments: tuple[str, ...] = ()
    interpreter: str = ""
    folder: str = ""  # The project's path within the repository; empty at the root
    toolchain: Toolchain = Toolchain()
    shuffle: Shuffle = Shuffle()
    variables: dict[str, str] = {}
    memory_limit: Size | None = None
    sharding: Sharding | None = None
    slowness: Slowness | None = None
    tests: tuple[str, ...] = ()  # The tests that it was to run
    excuses: dict[int, str] = {}  # The reasons for quarantine, by slot
    workers: tuple[Worker, ...] = ()
    trouble: Problem | None = None  # A failure of the run as a whole
    seconds: Seconds = 0.0
    diagnosed: tuple[dict[str, Any], ...] = ()  # From --diagnose, as `diagnose --json` prints them

    @property
    def results(self) -> list[RecordedTest]:
        """Return the files that failed to be collected, and then the tests."""
        tries: dict[int | str, list[Execution]] = {slot: [] for slot in range(len(self.tests))}
        files = {}
        for each in (each for worker in self.workers for each in worker.executions):
            if each.slot in tries:
                tries[each.slot].append(each)
            else:
                files[each.test] = RecordedTest(each.test, (each,))
        tests = (
            RecordedTest(t, (*tries[n],), self.excuses.get(n)) for n, t in enumerate(self.tests)
        )
        return [*files.values(), *tests]
