"""Follow one pytest process through the files that its plugin writes."""

import json
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import psutil

from whyred.ci.run import events
from whyred.core.processes import end_processes
from whyred.exits import stacks
from whyred.reports.run_record import Execution, Problem
from whyred.reports.signatures import of_python
from whyred.reports.text import clean_lines
from whyred.reports.tracebacks import parse_failure
from whyred.trials.processes.meter import SLOWDOWN, descendants, private_memory

LONGEST_TEXT, LAST_OUTPUT = 100_000, 4000  # Characters


@dataclass
class RunningTest:
    slot: int
    test: str
    location: list[Any]
    memory_before: int
    since: float = field(default_factory=time.monotonic)
    peak: int = 0
    reports: list[events.Report] = field(default_factory=list)


class SupervisedProcess:
    def __init__(self, journal: Path) -> None:
        self.journal, self.pid = journal, int(journal.stem.partition("-")[0])
        self.file, self.rest = journal.open("rb"), b""
        self.unread = deque[bytes]()
        self.name: str | None = None  # None until it reports that it runs tests
        self.slots: list[int | None] = []  # The slot of each test that it collected
        self.collecting: str | None = ""  # The path being collected; None after collection
        self.executions: list[Execution] = []
        self.running: RunningTest | None = None
        self.captures: list[int] = []
        self.memory, self.children_memory, self.sample_due = 0, 0, 0.0
        self.children: list[psutil.Process] = []
        self.process: psutil.Process | None = None
        with suppress(psutil.Error):
            self.process = psutil.Process(self.pid)

    def close(self) -> None:
        self.file.close()
        while self.captures:
            os.close(self.captures.pop())

    def new_events(self) -> Iterator[events.AnyEvent]:
        data = b"" if self.file.closed else self.file.read()
        *lines, self.rest = (self.rest + data).split(b"\n")
        self.unread += lines  # An interrupt may come before the last is taken.
        while self.unread:
            line = self.unread.popleft()
            value = json.loads(line)  # Unlike msgspec, json accepts NaN and lone surrogates.
            if b"\\ud" in line:  # Our own files cannot store surrogates.
                value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            yield msgspec.convert(value, events.AnyEvent)

    def answer(self, question: events.Question, value: object) -> None:
        """The line's end says that it is whole. On Windows a rename would race with the reader."""
        path = self.journal.with_suffix(f".answer{question.question}")
        path.write_bytes(f"{json.dumps(value)}\n".encode())

    def hold_captures(self, descriptors: list[int]) -> None:
        """Open pytest's unnamed capture files so that their output outlives a crash (Linux)."""
        with suppress(OSError):
            for each in descriptors:
                self.captures.append(os.open(f"/proc/{self.pid}/fd/{each}", os.O_RDONLY))

    def last_output(self) -> str:
        ends = ((each, max(os.fstat(each).st_size - LAST_OUTPUT, 0)) for each in self.captures)
        return "".join(
            os.pread(each, LAST_OUTPUT, at).decode(errors="replace") for each, at in ends
        )

    @property
    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            return self.process is not None and self.process.status() != psutil.STATUS_ZOMBIE
        return False

    def sample(self) -> None:
        """Measure the memory of the process and its children."""
        if (began := time.monotonic()) < self.sample_due or not self.process:
            return
        with suppress(psutil.Error):
            own, children = self.process.memory_info().rss, descendants(self.pid)
            if own:  # Zero means that it has died, and its children are orphans.
                self.children = list(map(psutil.Process, children))
                self.children_memory = sum(map(private_memory, children))
                self.memory = own + self.children_memory
        if self.running:
            self.running.peak = max(self.running.peak, self.memory)
        self.sample_due = began + SLOWDOWN * (time.monotonic() - began)

    def stacks(self, *, ask: bool) -> list[stacks.Stack]:
        """Return its current stacks if `ask` is set, or else those that it dumped as it died."""
        path = self.journal.with_name(f"{self.pid}.stacks")
        if ask:
            return stacks_now(path)
        text = path.read_text(errors="replace")
        return stacks.parse_crash(text) or stacks.parse_faulthandler(text[text.rfind("Stack (") :])

    def kill(self) -> None:
        """Kill it and its children, which could keep xdist from noticing its death."""
        self.sample_due = 0
        self.sample()
        end_processes(filter(None, [self.process, *self.children]), wait=10)
        self.children = []


def stacks_now(path: Path) -> list[stacks.Stack]:
    """Make a process dump its stacks into `path`, which is named after its pid."""
    with suppress(OSError):
        if stacks.DUMP_SIGNAL:
            size, pid = path.stat().st_size, int(path.stem)
            os.kill(pid, stacks.DUMP_SIGNAL)
            return stacks.await_dump(pid, path, size)
    return []


def executions_of(
    running: RunningTest, seconds: float, death: Problem | None = None
) -> list[Execution]:
    """Return a test's execution, or several if a plugin reran it. `seconds` covers passes."""
    found, problems, skip = [], [], None

    def execution(outcome: Any, seconds: float, problems: list[Problem]) -> Execution:
        properties = running.reports[-1].properties if running.reports else ()
        reason, is_xfail = (skip.summary, skip.is_xfail) if skip else ("", False)
        facts = running.slot, seconds, running.peak, (*problems,), reason, is_xfail, (*properties,)
        return Execution(running.test, outcome, *facts)

    for said in (report.said for report in running.reports):
        if said.outcome == "rerun":
            found.append(execution("rerun", said.seconds, [problem_of(said)]))
            continue
        if not (said.is_subtest or death):
            seconds += said.seconds
        if said.outcome == "failed":
            problems.append(problem_of(said))
        elif said.outcome == "skipped" and not said.is_subtest:
            skip = said
    problems += [death] if death else []
    outcome = "failed" if problems else "skipped" if skip else "passed"
    return [*found, execution(outcome, seconds, problems)]


def problem_of(said: events.ReportFacts) -> Problem:
    text = said.text
    if len(text) > LONGEST_TEXT:
        text = f"{text[: LONGEST_TEXT // 2]}\n...\n{text[-LONGEST_TEXT // 2 :]}"
    failure = parse_failure(list(clean_lines(text)), said.summary[:LONGEST_TEXT], said.phase)
    told = ": ".join(filter(None, (failure.exception, failure.message)))
    headline = said.summary[:LAST_OUTPUT] or told or text.strip().partition("\n")[0]
    return Problem(failure, of_python(failure), headline, text, said.is_shared)
