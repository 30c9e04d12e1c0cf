"""Start pytest once, answer its plugin, and watch each process until the last has gone."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from whyred.ci.run import events, exit_report
from whyred.ci.run.exit_report import Death
from whyred.ci.run.instructions import Orders, Reports
from whyred.ci.run.process import Running, SupervisedProcess, executions_of, problem_of, stacks_now
from whyred.ci.run.selection import Roster
from whyred.core.processes import ProcessGroup, uninterrupted
from whyred.exits.memory import MemoryKills
from whyred.reports.run_record import Execution, Problem, Worker

POLL = 0.04  # Seconds
GRACE = 3.0  # For pytest to tear down after an interrupt; CI services kill us a little later.
COLLECTING, REPORTING, EXITING = 45, 120, 10  # The least for each, whatever the timeout
MOST_DEATHS = 20  # In a row. Then it is a fixture or the machine, and each would cost a new start.


@dataclass
class Launch:
    orders: Orders
    roster: Roster
    reports: Reports  # Those of earlier launches; it adds its own.
    announce: Callable[[Execution], None]  # A test that has ended its process
    deaths_in_a_row: int = 0
    session: events.Session | None = None
    finished: events.Finished | None = None
    code: int | None = None
    has_deaths: bool = False
    trouble: Problem | None = None  # Outside any test
    was_interrupted: bool = False
    seats: dict[str, SupervisedProcess] = field(default_factory=dict)
    buried: dict[SupervisedProcess, Running | None] = field(
        default_factory=dict
    )  # With the test to blame
    concluded: set[int] = field(default_factory=set)  # Slots
    unmatched: set[int] = field(default_factory=set)  # Slots to retry, whose case it did not find
    kills: MemoryKills = field(default_factory=MemoryKills)
    heard_at: float = field(default_factory=time.monotonic)  # The latest sign of progress

    def run(self, group: ProcessGroup, scratch: Path) -> None:
        """An interrupt ends it too, with all that it has."""
        with tempfile.TemporaryDirectory(prefix="launch-", dir=scratch) as folder:
            self.folder = Path(folder)
            self.main = self.orders.start(group, self.folder, self.reports)
            try:
                while self.main.poll() is None:
                    self._listen()
                    self._watch()
                    with suppress(subprocess.TimeoutExpired):
                        self.main.wait(POLL)
                self._listen()
                self._after_exit(self.main.returncode)
            except KeyboardInterrupt:
                with uninterrupted():
                    self._interrupt()
            finally:
                with uninterrupted():
                    group.end()
                    for seat in self.seats.values():
                        seat.close()

    @property
    def options(self) -> dict[str, Any]:
        """Some of pytest's own."""
        return self.session.options if self.session else {}

    def workers(self, number: int) -> list[Worker]:
        seed = self.orders.hash_seed
        testers = (seat for seat in self.seats.values() if seat.name)
        found = (
            Worker(s.name or "", number, seed, (*filter(self._counts, s.executions),))
            for s in testers
        )
        return sorted(found, key=lambda worker: (len(worker.name), worker.name))

    def _counts(self, execution: Execution) -> bool:
        """A repeat runs the earlier tests only for the state that they leave."""
        return not self.orders.is_retry or execution.slot in self.orders.retried

    def _listen(self) -> None:
        for name in os.listdir(self.folder):
            if name.endswith(".events") and name not in self.seats:
                self.seats[name] = SupervisedProcess(self.folder / name)
        for seat in self.seats.values():
            self._hear_from(seat)

    def _hear_from(self, seat: SupervisedProcess) -> None:
        for event in seat.news():
            running, self.heard_at = seat.running, time.monotonic()
            match event:
                case events.Start(number, test, location):
                    slot = seat.slots[number] if number >= 0 else None
                    slot = -1 if slot is None else slot
                    seat.running = Running(slot, test, location, seat.memory)
                case events.Report() if running:
                    running.reports.append(event)
                case events.End() if running:
                    self._end(seat, running, event)
                case events.Session():
                    self.session = event
                case events.Tester(worker, captures):
                    seat.name = worker or "main"
                    seat.hold_captures(captures)
                case events.Uncollected(test, said) if said.outcome == "failed":
                    seat.executions.append(Execution(test, "failed", problems=(problem_of(said),)))
                case events.Uncollected(test, said):
                    seat.executions.append(Execution(test, "skipped", reason=said.summary))
                case events.Collecting(path) if seat.collecting is not None:
                    seat.collecting = path
                case events.Collected():
                    seat.collecting = None
                    seat.sample()
                    seat.answer(event, self._selection(seat, event))
                case events.Overflow(peak=peak) if running and seat not in self.buried:
                    running.peak = max(running.peak, peak)
                    self._kill_for_memory(seat, running, has_stack=False)
                case events.Overflow():
                    seat.answer(event, None)
                case events.Down():
                    seat.answer(event, self._after_worker(event))
                case events.Finished():
                    self.finished = event

    def _selection(self, seat: SupervisedProcess, collected: events.Collected) -> dict[str, Any]:
        roster = self.roster
        seat.slots = roster.slots_of(collected.tests)
        numbers = {slot: number for number, slot in enumerate(seat.slots) if slot is not None}
        wanted = range(len(roster.tests)) if self.orders.slots is None else self.orders.slots
        if self.orders.lines:
            wanted = self.orders.lines.get(seat.name or "", ())
        cases = {slot: collected.tests[number] for slot, number in numbers.items()}
        retried = set(self.orders.retried).intersection(wanted)
        self.unmatched |= {
            s for s in retried if s in cases and not roster.is_same_case(s, cases[s])
        }
        ids = {slot: roster.id_for(slot, case) for slot, case in cases.items()}
        if roster.has_strays and not self.orders.is_retry:
            self.trouble = Problem.of("Two of pytest's processes collected different tests")
        return {
            "order": [
                numbers[slot] for slot in wanted if slot in numbers and slot not in self.unmatched
            ],
            "renamed": {numbers[s]: test for s, test in ids.items() if test != cases[s].test},
            "deselected": [number for number, slot in enumerate(seat.slots) if slot is None],
            "skips": {numbers[s]: why for s, why in roster.skips.items() if s in numbers},
            "excuses": {numbers[s]: why for s, why in roster.excuses.items() if s in numbers},
        }

    def _end(self, seat: SupervisedProcess, running: Running, end: events.End) -> None:
        running.peak = max(running.peak, end.peak) or seat.memory
        found = executions_of(running, sum(seconds for _, seconds in end.phases))
        has_run = (end.phases or running.reports) and not end.was_stopped
        if has_run or found[-1].outcome == "failed":
            passes = [{"when": w, "outcome": "passed", "duration": s} for w, s in end.phases]
            self._conclude(seat, found, passes)
            self.deaths_in_a_row = 0
        seat.running = None

    def _conclude(
        self, seat: SupervisedProcess, found: list[Execution], more: list[dict[str, Any]]
    ) -> None:
        """`more` is the reports that the plugin has not sent in full."""
        running = seat.running
        assert running
        about = {"nodeid": running.test, "location": running.location}
        reports = [
            *(each.data for each in running.reports if each.data),
            *(about | r for r in more),
        ]
        phases = {"setup": 0, "teardown": 2}
        self.reports[running.slot] = sorted(reports, key=lambda each: phases.get(each["when"], 1))
        kind = {"is_retry": self.orders.is_retry, "is_alone": bool(self.orders.only_file)}
        test = self.roster.tests[running.slot] if running.slot >= 0 else running.test
        seat.executions += [replace(each, test=test, **kind) for each in found]
        self.concluded.add(running.slot)
        seat.running, self.heard_at = None, time.monotonic()

    def _watch(self) -> None:
        timeout, limit, now = self.orders.timeout, self.orders.memory_limit, time.monotonic()
        for seat in self.seats.values():
            if not seat.name or seat in self.buried:
                continue
            if seat.children and not seat.is_alive:
                seat.kill()
            seat.sample()
            if (running := seat.running) and timeout and now - running.since > timeout:
                if seat.is_alive:
                    self._kill(
                        seat, running, exit_report.by_timeout(timeout, seat.stacks(ask=True))
                    )
            elif running and limit and running.peak > limit:
                self._kill_for_memory(seat, running, has_stack=True)
        if timeout and not any(seat.running for seat in self.seats.values()):
            self._watch_outside_tests(timeout)

    def _watch_outside_tests(self, timeout: float) -> None:
        testers = [seat for seat in self.seats.values() if seat.name]
        collectors = [seat for seat in testers if seat.collecting is not None and seat.is_alive]
        is_collecting = not self.finished and bool(collectors or not testers)
        least = EXITING if self.finished else COLLECTING if is_collecting else REPORTING
        if time.monotonic() - self.heard_at <= (limit := max(timeout, least)):
            return
        if not is_collecting:
            headline = "Hang: pytest had not exited long after its last test"
            pid = next((s.pid for s in self.seats.values() if s.name in (None, "main")), None)
        elif collectors:
            headline = f"Hang: pytest had not collected {collectors[0].collecting or 'the tests'}"
            pid = collectors[0].pid
        else:
            headline, pid = "Hang: pytest had not started to collect tests", None
        found = stacks_now(self.folder / f"{pid or self.main.pid}.stacks")
        death = Death("hang", headline, found, f"It had made no progress for {limit:g} s.")
        self.trouble = death.problem(self._root)
        self.main.kill()
        self.main.wait()

    def _kill_for_memory(
        self, seat: SupervisedProcess, running: Running, *, has_stack: bool
    ) -> None:
        limit, found = self.orders.memory_limit or 0, seat.stacks(ask=True) if has_stack else []
        death = exit_report.by_memory(limit, running.memory_before, running.peak, found)
        self._kill(seat, running, death)

    def _kill(self, seat: SupervisedProcess, accused: Running, death: Death) -> None:
        self.buried[seat], self.has_deaths = None, True
        seat.kill()
        self._hear_from(seat)
        if seat.running is accused:
            self._bury(seat, death)
        seat.running = None  # Else it ended at the last moment, and the next test is run again.

    def _bury(self, seat: SupervisedProcess, death: Death) -> None:
        running = seat.running
        assert running
        seconds, excuse = time.monotonic() - running.since, self.roster.excuses.get(running.slot)
        problem = death.problem(self._root, seat.last_output())
        report = {
            "when": "call",
            "outcome": "failed",
            "longrepr": problem.text,
            "duration": seconds,
        }
        if excuse is not None:
            report |= {"outcome": "skipped", "wasxfail": f"quarantined: {excuse}"}
        teardown = {"when": "teardown", "outcome": "passed"}
        self._conclude(seat, executions_of(running, seconds, problem), [report, teardown])
        self.buried[seat], self.has_deaths = running, True
        self.deaths_in_a_row += 1
        self.announce(seat.executions[-1])

    def _after_worker(self, down: events.Down) -> dict[str, Any] | None:
        """What xdist should report, if a test is to blame."""
        self.has_deaths = True
        for seat in (seat for seat in self.seats.values() if seat.name == down.worker):
            self._hear_from(seat)
            death = exit_report.by_itself(down.code, seat.stacks(ask=False), self.kills)
            if seat.running:
                self._bury(seat, death)
            elif seat not in self.buried:
                self.trouble = death.problem(self._root)
            seat.close()
            if not (dead := self.buried.get(seat)):
                return None
            if down.is_rerun:
                seat.executions[-1] = replace(seat.executions[-1], outcome="rerun")
            text, excuse = seat.executions[-1].problems[-1].text, self.roster.excuses.get(dead.slot)
            return {"text": text, "excuse": excuse, "may_go_on": self.deaths_in_a_row < MOST_DEATHS}
        return None

    def _after_exit(self, code: int) -> None:
        self.code = code
        main = next((seat for seat in self.seats.values() if seat.name in (None, "main")), None)
        if main in self.buried or self.trouble or (self.finished and code == self.finished.status):
            return
        death = exit_report.by_itself(code, main.stacks(ask=False) if main else (), self.kills)
        if main and main.running:
            self._bury(main, death)
        elif main or code < 0:
            self.has_deaths = True
            self.trouble = death.problem(self._root, main.last_output() if main else "")

    def _interrupt(self) -> None:
        self.was_interrupted = True
        self._listen()
        cut_short = []
        for seat in (seat for seat in self.seats.values() if seat.running):
            death = Death("hang", "Interrupted: the run was stopped", seat.stacks(ask=True))
            cut_short.append((seat, seat.running, death.problem(self._root, seat.last_output())))
        with suppress(OSError):
            os.killpg(self.main.pid, signal.SIGINT) if os.name == "posix" else self.main.kill()
        with suppress(subprocess.TimeoutExpired):
            self.main.wait(GRACE)
        self._listen()
        for seat, running, problem in cut_short:
            if running and running.slot not in {each.slot for each in seat.executions}:
                seconds = time.monotonic() - running.since
                last = executions_of(running, seconds, problem)[-1]
                seat.executions.append(replace(last, outcome="interrupted"))

    @property
    def _root(self) -> str:
        return self.session.root if self.session else os.getcwd()
