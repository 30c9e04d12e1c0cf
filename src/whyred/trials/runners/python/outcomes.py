"""Follow a probe's events to the outcome of its trial."""

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from whyred.core.ids import Order, is_file
from whyred.exits import codes
from whyred.exits.memory import KILLED, MemoryKills
from whyred.reports.model import Symptom
from whyred.trials.limits import Limits
from whyred.trials.model.conditions import size_in_words
from whyred.trials.model.costs import Cost, Iteration
from whyred.trials.model.records import Report, Traits
from whyred.trials.model.splits import Watched
from whyred.trials.model.trial import OVERDUE, Failure, Outcome, Result, Trial
from whyred.trials.processes.deadlock import waits_forever
from whyred.trials.processes.events import EventReader, unless_refused
from whyred.trials.processes.probe import Event, GracePeriods
from whyred.trials.resources.protocol import Access

if TYPE_CHECKING:
    from whyred.trials.processes.tree import ProcessTree

DEADLOCK_CHECK_EVERY = 0.25  # Seconds between looks for a deadlock
DEADLOCK = "every thread waits for a lock, with no timeout"
# The probe fills these fields of an outcome by sending events of the same names.
REPORTED = (
    "footprint",
    "findings",
    "steps",
    "child_steps",
    "timer_reads",
    "thread_steps",
    "touches",
    "reads",
    "asks",
    "gauges",
    "allocations",
    "leftovers",
    "clock_reads",
    "growth",
)
STREAMED = {  # These come in parts.
    "costs": Cost,
    "iterations": Iteration,
    "watched": Watched,
    "results": Result,
    "traits": Traits,
    "reports": Report,
}
REPORTS = {f.name: f.type for f in msgspec.structs.fields(Outcome) if f.name in REPORTED}
PYTEST_TIMEOUT_BANNER = "+ Timeout +"


class OutcomeReader(EventReader):
    def __init__(self, access: Access, on_tick: Callable[[], None]) -> None:
        super().__init__(access, on_tick)
        self.next_check = time.monotonic() + DEADLOCK_CHECK_EVERY
        self.waiting: str | None = None
        self.reports: dict[str, Any] = {}
        self.tree: ProcessTree | None = None
        self.memory = MemoryKills()
        self.began = 0.0  # When the current test began
        self.streams: dict[str, list[Any]] = {name: [] for name in STREAMED}
        self.absent: list[int] = []  # The places in the order of tests that this version lacks

    def _when_idle(self) -> Iterator[Event]:
        if self.tree:
            self.tree.tick()
        if time.monotonic() > self.deadline:
            yield "overdue", None
        elif self._is_deadlocked():
            yield "overdue", DEADLOCK

    def _answer(self, kind: str, value: Any) -> bool:
        if kind != "family":
            return super()._answer(kind, value)
        self._answer_tree_event(*value)
        return True

    def _answer_tree_event(self, kind: str, *values: Any) -> None:
        began = time.monotonic()
        if kind == "begins" and self.process.pid:
            from whyred.trials.processes.tree import ProcessTree

            self.tree = ProcessTree(self.process.pid, *values)
        elif self.tree:
            self.tree.handle(kind, *values)
        self.process.send("go", self.tree and self.tree.spec)
        self.deadline += time.monotonic() - began

    def _is_deadlocked(self) -> bool:
        if not (self.test and self.process.pid) or time.monotonic() < self.next_check:
            return False
        self.next_check = time.monotonic() + DEADLOCK_CHECK_EVERY
        earlier, self.waiting = self.waiting, waits_forever(self.process.pid)
        return bool(earlier) and earlier == self.waiting

    def outcome(self, trial: Trial, tests: Order, limits: Limits, root: str) -> Outcome | None:
        """Return None if it pauses. `tests` is the part of the order that this process runs."""
        self.memory_limit = limits.for_memory(trial)
        self.stop_at = time.monotonic() + (trial.stop_after or float("inf"))
        outcome = unless_refused(lambda: self._follow(trial, tests, limits))
        self.reports["absent"] = tuple(tests[place] for place in self.absent)
        for place in self.absent if trial.reports_all else ():  # Results go by place.
            if place <= len(self.streams["results"]):
                self.streams["results"].insert(place, Result("skipped", 0))
        self.reports |= {name: tuple(parts) for name, parts in self.streams.items()}
        if self.meter and trial.record == "costs":
            self.reports |= self.meter.report(
                self.began, self.streams["costs"], self.streams["iterations"]
            )
        if outcome and self.tree and outcome.status != "not-run":
            from whyred.trials.processes.exit_report import describe

            is_killed = outcome.failure and codes.signal_of(outcome.failure.exit_code)
            self.tree.close(self.process.printed() if is_killed else "")
            self.reports["processes"] = describe(self.tree, outcome.failure, self.memory, root)
        return outcome and msgspec.structs.replace(outcome, **self.reports)

    def _follow(self, trial: Trial, tests: Order, limits: Limits) -> Outcome | None:
        self.deadline = time.monotonic() + limits.for_collection()
        is_slowed = trial.is_slowed
        began = first_began = 0.0
        is_victim = False
        for kind, value in self:
            now = time.monotonic()
            if kind in ("test", "paused", "decided") and self.test and not is_slowed:
                limits.measured(self.test, now - began)
            if kind == "test" and value is not None:
                self.test, is_victim = tests[value], value == len(tests) - 1
                began, first_began = now, first_began or now
                self._begin_test(trial)
                limit = (
                    limits.for_victim(trial) if is_victim else limits.for_earlier_test(self.test)
                )
                limit = limits.for_any(self.test, trial) if trial.reports_all else limit
                if is_file(self.test):  # Its turn takes in the files that are collected before it.
                    limit = max(limit, limits.for_collection())
                self.deadline = now + limit
                if trial.give_up_after and not is_victim:
                    self.deadline = min(self.deadline, first_began + trial.give_up_after)
                    if now > self.deadline:
                        return Outcome("not-run", reason="it takes too long")
            elif kind == "test":
                self.deadline = now + limits.for_collection()
            elif kind in STREAMED:
                self.streams[kind] += [msgspec.convert(each, STREAMED[kind]) for each in value]
                if self.meter:
                    self.meter.after_test()
            elif kind in REPORTS:
                self.reports[kind] = msgspec.convert(value, REPORTS[kind])
            elif kind == "paused" and value is None:
                return None
            elif kind == "ended":
                self.finished = True
                return _ended(tests, *value)
            elif kind == "decided":  # During collection
                self.finished = True
                return _ended((), [value[0]], value[1])
            elif kind == "absent":
                tests = tuple(test for place, test in enumerate(tests) if place not in value)
                self.absent = value
            elif kind in ("not-run", "no-mount", "no-pytest"):
                return Outcome("not-run", reason=value)
            elif kind == "program":
                return Outcome("not-run", reason=f"it may not start {value}", program=value)
            elif kind == "overdue" and trial.give_up_after and not (is_victim or value):
                return Outcome("not-run", reason="it takes too long")
            elif kind in ("exit", "overdue", "aborted", "over the limit"):
                if kind == "over the limit" or value == DEADLOCK:
                    self.grace = GracePeriods(0, 0)
                elif kind == "overdue" and self.test in limits.hung:
                    self.grace = GracePeriods(test=0)
                if kind == "overdue" and self.test and not is_slowed:
                    limits.hung.add(self.test)
                if kind == "overdue" and self.tree:
                    self.tree.record_hang()
                failure = self._failure(kind, value, now - began)
                if trial.reports_all and self.test:
                    self.streams["results"].append(Result("failed", 0, failure))
                return self._cut_short(failure, is_victim)
        raise AssertionError("unreachable")

    def _begin_test(self, trial: Trial) -> None:
        self.began = time.monotonic()
        if self.memory_limit or trial.record == "costs":
            self.measure_memory()

    def _failure(self, kind: str, value: Any, seconds: float) -> Failure:
        if kind == "over the limit":
            limit = size_in_words(self.memory_limit or 0)
            return Failure("out-of-memory", message=f"it went past --memory-limit, {limit}")
        if kind == "overdue":
            return Failure("hang", message=value or f"{OVERDUE} {seconds:.0f} s")
        if kind == "aborted":
            exception, _, message = value.partition(": ")
            return Failure("crash", exception=exception, message=message)
        if value == 1 and PYTEST_TIMEOUT_BANNER in self.process.printed():
            return Failure("hang", message="pytest-timeout ended the process")
        if value == KILLED:
            symptom: Symptom = "out-of-memory" if self.memory.happened else "crash"
            return Failure(
                symptom, message=f"the tests' process was {self.memory.explain()}", exit_code=value
            )
        return Failure("crash", message=_crash_message(value), exit_code=value)

    def _cut_short(self, failure: Failure, is_victim: bool) -> Outcome:
        if is_victim:
            return Outcome("failed", failure)
        reason = f"{self.test or 'collection'} ended early ({failure.ending})"
        return Outcome("not-run", reason=reason, blocker=self.test, blocked_by=failure)


def _crash_message(code: int | None) -> str:
    if code is None:
        return "the tests' process vanished"
    if codes.signal_of(code):
        return f"the tests' process was {codes.explain(code)}"
    return f"the tests' process ended during the test: {codes.explain(code)}"


def _ended(tests: Order, statuses: list[Any], failure: Any) -> Outcome:
    earlier = list(zip(tests[:-1], statuses, strict=False))
    return Outcome(
        statuses[-1],
        msgspec.convert(failure, Failure) if failure else None,
        also_failed=tuple(test for test, status in earlier if status == "failed"),
        also_skipped=tuple(test for test, status in earlier if status == "skipped"),
    )
