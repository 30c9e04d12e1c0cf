"""Start pytest once, answer its plugin, and watch its processes until all have exited."""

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
from whyred.ci.run.exit_report import ProcessDeath
from whyred.ci.run.launch_spec import LaunchSpec, Reports
from whyred.ci.run.process import (
    RunningTest,
    SupervisedProcess,
    executions_of,
    problem_of,
    stacks_now,
)
from whyred.ci.run.selection import SelectedTests
from whyred.core.processes import POSIX, ProcessGroup, uninterrupted
from whyred.exits.memory import MemoryKills
from whyred.reports.run_record import Execution, Problem, Worker

POLL = 0.04  # Seconds
GRACE = 3.0  # Seconds for teardown after an interrupt; CI services kill us soon after.
COLLECTING, REPORTING, EXITING = 45, 120, 10  # Minimum seconds for each phase, whatever the timeout
MOST_DEATHS = 20  # More in a row point to a fixture or the machine, and each costs a restart.
INTERRUPTED = "Interrupted: the run was stopped"


@dataclass
class Launch:
    spec: LaunchSpec
    selected: SelectedTests
    reports: Reports  # Earlier launches' reports, to which it adds its own
    announce: Callable[[Execution], None]  # Called for each test that kills its process
    deaths_in_a_row: int = 0
    session: events.Session | None = None
    finished: events.Finished | None = None
    code: int | None = None
    has_deaths: bool = False
    trouble: Problem | None = None  # A failure outside any test
    was_interrupted: bool = False
    processes: dict[str, SupervisedProcess] = field(default_factory=dict)
    # Each dead process, with the test to blame
    dead: dict[SupervisedProcess, RunningTest | None] = field(default_factory=dict)
    concluded: set[int] = field(default_factory=set)  # Slots
    unmatched: set[int] = field(default_factory=set)  # Slots to retry, whose case it did not find
    kills: MemoryKills = field(default_factory=MemoryKills)
    progress_at: float = field(default_factory=time.monotonic)  # The latest sign of progress

    def run(self, group: ProcessGroup, scratch: Path) -> None:
        """Run pytest to its end or to an interrupt, keeping the results so far."""
        with tempfile.TemporaryDirectory(prefix="launch-", dir=scratch) as folder:
            self.folder = Path(folder)
            self.main = self.spec.start(group, self.folder, self.reports)
            try:
                while self.main.poll() is None:
                    self._poll_events()
                    self._watch()
                    with suppress(subprocess.TimeoutExpired):
                        self.main.wait(POLL)
                self._poll_events()
                self._after_exit(self.main.returncode)
            except KeyboardInterrupt:
                with uninterrupted():
                    self._interrupt()
            finally:
                with uninterrupted():
                    group.end()
                    for process in self.processes.values():
                        process.close()

    @property
    def options(self) -> dict[str, Any]:
        """Return the pytest options that the plugin reports."""
        return self.session.options if self.session else {}

    def workers(self, number: int) -> list[Worker]:
        found = (
            Worker(
                each.name, number, self.spec.hash_seed, (*filter(self._counts, each.executions),)
            )
            for each in self.processes.values()
            if each.name
        )
        return sorted(found, key=lambda worker: (len(worker.name), worker.name))

    def _counts(self, execution: Execution) -> bool:
        """Drop the tests that a repeat runs only for the state that they leave."""
        return not self.spec.is_retry or execution.slot in self.spec.retried

    def _poll_events(self) -> None:
        for name in os.listdir(self.folder):
            if name.endswith(".events") and name not in self.processes:
                self.processes[name] = SupervisedProcess(self.folder / name)
        for process in self.processes.values():
            self._handle_events(process)

    def _handle_events(self, process: SupervisedProcess) -> None:
        for event in process.new_events():
            running, self.progress_at = process.running, time.monotonic()
            match event:
                case events.Start(number, test, location):
                    slot = process.slots[number] if number >= 0 else None
                    slot = -1 if slot is None else slot
                    process.running = RunningTest(slot, test, location, process.memory)
                case events.Report() if running:
                    running.reports.append(event)
                case events.End() if running:
                    self._end(process, running, event)
                case events.Session():
                    self.session = event
                case events.Tester(worker, captures):
                    process.name = worker or "main"
                    process.hold_captures(captures)
                case events.Uncollected(test, said) if said.outcome == "failed":
                    problems = (problem_of(said),)
                    process.executions.append(Execution(test, "failed", problems=problems))
                case events.Uncollected(test, said):
                    process.executions.append(Execution(test, "skipped", reason=said.summary))
                case events.Collecting(path) if process.collecting is not None:
                    process.collecting = path
                case events.Collected():
                    process.collecting = None
                    process.sample()
                    process.answer(event, self._selection(process, event))
                case events.Overflow(peak=peak) if running and process not in self.dead:
                    running.peak = max(running.peak, peak)
                    self._kill_for_memory(process, running, has_stack=False)
                case events.Overflow():
                    process.answer(event, None)
                case events.Down():
                    process.answer(event, self._after_worker(event))
                case events.Finished():
                    self.finished = event

    def _selection(self, process: SupervisedProcess, collected: events.Collected) -> dict[str, Any]:
        selected = self.selected
        process.slots = selected.slots_of(collected.tests)
        numbers = {slot: number for number, slot in enumerate(process.slots) if slot is not None}
        wanted = range(len(selected.tests)) if self.spec.slots is None else self.spec.slots
        if self.spec.orders:
            wanted = self.spec.orders.get(process.name or "", ())
        cases = {slot: collected.tests[number] for slot, number in numbers.items()}
        retried = set(self.spec.retried).intersection(wanted, cases)
        self.unmatched |= {s for s in retried if not selected.is_same_case(s, cases[s])}
        ids = {slot: selected.id_for(slot, case) for slot, case in cases.items()}
        if selected.has_unknown_tests and not self.spec.is_retry:
            self.trouble = Problem.of("Two of pytest's processes collected different tests")
        return {
            "order": [numbers[s] for s in wanted if s in numbers and s not in self.unmatched],
            "renamed": {numbers[s]: test for s, test in ids.items() if test != cases[s].test},
            "deselected": [number for number, slot in enumerate(process.slots) if slot is None],
            "skips": {numbers[s]: why for s, why in selected.skips.items() if s in numbers},
            "excuses": {numbers[s]: why for s, why in selected.excuses.items() if s in numbers},
        }

    def _end(self, process: SupervisedProcess, running: RunningTest, end: events.End) -> None:
        running.peak = max(running.peak, end.peak) or process.memory
        found = executions_of(running, sum(seconds for _, seconds in end.phases))
        has_run = (end.phases or running.reports) and not end.was_stopped
        if has_run or found[-1].outcome == "failed":
            passes = [{"when": w, "outcome": "passed", "duration": s} for w, s in end.phases]
            self._conclude(process, found, passes)
            self.deaths_in_a_row = 0
        process.running = None

    def _conclude(
        self, process: SupervisedProcess, found: list[Execution], more: list[dict[str, Any]]
    ) -> None:
        """Record the running test's result. `more` holds reports that the plugin did not send."""
        running = process.running
        assert running
        about = {"nodeid": running.test, "location": running.location}
        reports = [each.data for each in running.reports if each.data] + [about | r for r in more]
        phases = {"setup": 0, "teardown": 2}
        self.reports[running.slot] = sorted(reports, key=lambda each: phases.get(each["when"], 1))
        kind = {"is_retry": self.spec.is_retry, "is_alone": bool(self.spec.only_file)}
        test = self.selected.tests[running.slot] if running.slot >= 0 else running.test
        process.executions += [replace(each, test=test, **kind) for each in found]
        self.concluded.add(running.slot)
        process.running, self.progress_at = None, time.monotonic()

    def _watch(self) -> None:
        timeout, limit, now = self.spec.timeout, self.spec.memory_limit, time.monotonic()
        for process in self.processes.values():
            if not process.name or process in self.dead:
                continue
            if process.children and not process.is_alive:
                process.kill()
            process.sample()
            if (running := process.running) and timeout and now - running.since > timeout:
                if process.is_alive:
                    death = exit_report.by_timeout(timeout, process.stacks(ask=True))
                    self._kill(process, running, death)
            elif running and limit and running.peak > limit:
                self._kill_for_memory(process, running, has_stack=True)
        if timeout and not any(process.running for process in self.processes.values()):
            self._watch_outside_tests(timeout)

    def _watch_outside_tests(self, timeout: float) -> None:
        testers = [process for process in self.processes.values() if process.name]
        collectors = [each for each in testers if each.collecting is not None and each.is_alive]
        is_collecting = not self.finished and bool(collectors or not testers)
        least = EXITING if self.finished else COLLECTING if is_collecting else REPORTING
        if time.monotonic() - self.progress_at <= (limit := max(timeout, least)):
            return
        if not is_collecting:
            headline = "Hang: pytest had not exited long after its last test"
            pid = self._leader.pid if self._leader else None
        elif collectors:
            headline = f"Hang: pytest had not collected {collectors[0].collecting or 'the tests'}"
            pid = collectors[0].pid
        else:
            headline, pid = "Hang: pytest had not started to collect tests", None
        found = stacks_now(self.folder / f"{pid or self.main.pid}.stacks")
        death = ProcessDeath("hang", headline, found, f"It had made no progress for {limit:g} s.")
        self.trouble = death.problem(self._root)
        self.main.kill()
        self.main.wait()

    def _kill_for_memory(
        self, process: SupervisedProcess, running: RunningTest, *, has_stack: bool
    ) -> None:
        limit, found = self.spec.memory_limit or 0, process.stacks(ask=True) if has_stack else []
        death = exit_report.by_memory(limit, running.memory_before, running.peak, found)
        self._kill(process, running, death)

    def _kill(self, process: SupervisedProcess, blamed: RunningTest, death: ProcessDeath) -> None:
        self.dead[process], self.has_deaths = None, True
        process.kill()
        self._handle_events(process)
        if process.running is blamed:
            self._record_death(process, death)
        process.running = None  # If the test ended just in time, the next one will be run again.

    def _record_death(self, process: SupervisedProcess, death: ProcessDeath) -> None:
        running = process.running
        assert running
        seconds, excuse = time.monotonic() - running.since, self.selected.excuses.get(running.slot)
        problem = death.problem(self._root, process.last_output())
        report = {
            "when": "call",
            "outcome": "failed",
            "longrepr": problem.text,
            "duration": seconds,
        }
        if excuse is not None:
            report |= {"outcome": "skipped", "wasxfail": f"quarantined: {excuse}"}
        teardown = {"when": "teardown", "outcome": "passed"}
        self._conclude(process, executions_of(running, seconds, problem), [report, teardown])
        self.dead[process], self.has_deaths = running, True
        self.deaths_in_a_row += 1
        self.announce(process.executions[-1])

    def _after_worker(self, down: events.Down) -> dict[str, Any] | None:
        """Handle a worker's death. Return what xdist should report if a test is to blame."""
        self.has_deaths = True
        for process in (each for each in self.processes.values() if each.name == down.worker):
            self._handle_events(process)
            death = exit_report.by_itself(down.code, process.stacks(ask=False), self.kills)
            if process.running:
                self._record_death(process, death)
            elif process not in self.dead:
                self.trouble = death.problem(self._root)
            process.close()
            if not (test := self.dead.get(process)):
                return None
            if down.is_rerun:
                process.executions[-1] = replace(process.executions[-1], outcome="rerun")
            text = process.executions[-1].problems[-1].text
            excuse = self.selected.excuses.get(test.slot)
            return {"text": text, "excuse": excuse, "may_go_on": self.deaths_in_a_row < MOST_DEATHS}
        return None

    def _after_exit(self, code: int) -> None:
        self.code, main = code, self._leader
        if main in self.dead or self.trouble or (self.finished and code == self.finished.status):
            return
        death = exit_report.by_itself(code, main.stacks(ask=False) if main else (), self.kills)
        if main and main.running:
            self._record_death(main, death)
        elif main or code < 0:
            self.has_deaths = True
            self.trouble = death.problem(self._root, main.last_output() if main else "")

    def _interrupt(self) -> None:
        self.was_interrupted = True
        self._poll_events()
        cut_short = []
        for process in (process for process in self.processes.values() if process.running):
            death = ProcessDeath("hang", INTERRUPTED, process.stacks(ask=True))
            problem = death.problem(self._root, process.last_output())
            cut_short.append((process, process.running, problem))
        if POSIX:  # On Windows it has had the console's Ctrl-C.
            with suppress(OSError):
                os.killpg(self.main.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            self.main.wait(GRACE)
        self._poll_events()
        for process, running, problem in cut_short:
            if running and running.slot not in {each.slot for each in process.executions}:
                seconds = time.monotonic() - running.since
                last = executions_of(running, seconds, problem)[-1]
                process.executions.append(replace(last, outcome="interrupted"))

    @property
    def _leader(self) -> SupervisedProcess | None:
        return next((p for p in self.processes.values() if p.name in (None, "main")), None)

    @property
    def _root(self) -> str:
        return self.session.root if self.session else os.getcwd()
