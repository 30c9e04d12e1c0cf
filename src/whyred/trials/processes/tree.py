"""Follow the processes that the victim starts. The probe says when to look."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from whyred.exits import waits
from whyred.exits.stacks import Stack, StackFrame, parse_crash
from whyred.trials.processes.meter import descendants
from whyred.trials.processes.tracer import trace
from whyred.trials.processes.tracked import TrackedProcess, find_py_spy

SCAN_TRACED, SCAN_UNTRACED = 0.2, 0.02  # Seconds between searches for processes
IDLE_FOR, IDLE_BELOW = 1.0, 0.1  # Seconds, and the share of a core that counts as idle
ON_CHILDREN = (waits.CHILD, waits.FUTURE, waits.PIPE, waits.QUEUE)


class ProcessTree:
    def __init__(self, pid: int, mode: str, scratch: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tree-", dir=scratch))
        self.is_exact = mode == "exact"
        self.members: dict[int, TrackedProcess] = {}
        self.main = self._member(pid)
        self.leftovers = set(descendants(pid))  # Left by earlier tests
        self.spy = None
        if not self.is_exact:
            self.spy = find_py_spy(Path((self.main.read_command() or ["."])[0]))
        self.has_children = self.gave_up = self.timed_out = self.is_frozen = False
        self.next_scan = 0.0
        self.measured_at, self.used = time.monotonic(), 0.0

    @property
    def spec(self) -> dict[str, Any]:
        """The settings for the probe in each process."""
        return {"scratch": str(self.folder), "spy": os.getpid() if self.spy else None}

    def handle(self, kind: str, *values: Any) -> None:
        """Handle an event from the probe, which waits until this returns."""
        if kind == "starts":
            self.has_children = True
            if self.is_exact and trace(values[0], self) and values[0] == self.main.pid:
                self.main.traced = True
            self._scan()
        elif kind == "calls":
            self._scan()
            for member in self._running_below():
                member.of_fixture = True
        elif kind == "gives up" and not self.timed_out:
            self._give_up(*values)
        elif kind == "ends":
            self._freeze()
        elif kind == "times out":
            self.record_hang(interrupted=values[0] == self.main.pid)

    def tick(self) -> None:
        now = time.monotonic()
        if self.is_frozen or not self.has_children:
            return
        if now >= self.next_scan:
            self._scan()
        if now - self.measured_at >= IDLE_FOR:
            # Something that gives us no warning may be about to kill them.
            below = [m for m in self._running_below() if not m.of_fixture]
            earlier, self.used = self.used, sum(m.processor_seconds() for m in below)
            is_idle = abs(self.used - earlier) < IDLE_BELOW * (now - self.measured_at)
            for member in () if self.timed_out or self.gave_up else below:
                member.stacks, member.kernel = [], None
                if is_idle:
                    member.take_stacks(gently=self.is_exact)
            self.measured_at = time.monotonic()

    def record_hang(self, *, interrupted: bool = False) -> None:
        """Take all stacks. If `interrupted`, pytest has left its wait in order to tell us."""
        if self.timed_out:
            return
        self.timed_out, self.main.overdue = True, "yes"
        self.main.take_stacks(None if interrupted else self.spy)
        if interrupted:
            self.main.kernel = None
        self._scan()
        last = [note[2] for note in self.main.notes() if note[0] == "awaits"][-1:]
        if self.main.wait == waits.CHILD and any(m.pid in last for m in self._running_below()):
            self._give_up(last, True)
        else:
            self._give_up(None if self.main.wait in ON_CHILDREN else [], False)

    def close(self, printed: str) -> None:
        """Read the processes' logs. `printed` holds pytest's dump of its own crash."""
        self._freeze()
        for path in self.folder.iterdir():  # Python processes that came and went between scans
            if (pid := int(path.name)) not in self.members:
                self._missed(pid)
        for member in list(self.members.values()):
            for note in member.notes():
                self._take_note(member, *note)
            crash = parse_crash(printed if member is self.main else member.text())
            member.last_stacks = crash or member.last_stacks
        self.main.last_stacks = parse_crash(self.main.text()) or self.main.last_stacks

    def started(self, pid: int, *, vforked: bool = False) -> None:
        if not self.is_frozen:
            member = self._member(pid)
            member.vforked |= vforked
            member.traced = True

    def executed(self, pid: int) -> None:
        if member := self.members.get(pid):
            member.command = member.read_command()

    def signalled(self, pid: int, number: int, sender: int) -> None:
        if member := self.members.get(pid):
            member.senders[number] = sender

    def dying(self, pid: int) -> None:
        if (member := self.members.get(pid)) and not self.is_frozen:
            member.alive_at = time.monotonic()
            member.exiting = True

    def died(self, pid: int, code: int) -> None:
        member = self.members.get(pid)
        # `OutcomeReader` reports how pytest's own process ends.
        if member and member is not self.main and not self.is_frozen:
            member.code = code
            member.dead_at = member.alive_at if member.exiting else time.monotonic()

    def _freeze(self) -> None:
        """Stop recording, since our own cleanup causes the deaths after the victim's end."""
        if not self.is_frozen:
            self._scan()
        self.is_frozen = True

    def _member(self, pid: int) -> TrackedProcess:
        if pid not in self.members:
            member = TrackedProcess(pid, self.folder / str(pid))
            with suppress(psutil.Error):
                member.handle = psutil.Process(pid)
                member.parent = member.handle.ppid()
            self.members.setdefault(pid, member)  # A tracer may have got there first.
        return self.members[pid]

    def _missed(self, pid: int) -> TrackedProcess:
        member = TrackedProcess(pid, self.folder / str(pid), alive_at=0, dead_at=time.monotonic())
        return self.members.setdefault(pid, member)

    def _running_below(self) -> list[TrackedProcess]:
        everyone = list(self.members.values())
        return [m for m in everyone if m.is_running and m is not self.main and not m.is_helper]

    def _scan(self) -> None:
        """Find what no tracer reports: the children of untraced threads, or all of them."""
        for pid in descendants(self.main.pid):
            if pid not in self.members and pid not in self.leftovers:
                member = self._member(pid)
                if self.is_exact and trace(pid, self):
                    member.traced = True
                self._read_command(member)
        for member in list(self.members.values()):
            if member.is_running and not member.traced and member is not self.main:
                self._read_command(member)
                member.poll()
        self.next_scan = time.monotonic() + (SCAN_TRACED if self.main.traced else SCAN_UNTRACED)

    def _read_command(self, member: TrackedProcess) -> None:
        command, parent = member.read_command(), self.members.get(member.parent or 0)
        if command and not (parent and command == parent.read_command()):
            member.command = command

    def _give_up(self, awaited: list[int] | None, surely: bool) -> None:
        """Mark the children that the test stopped waiting for. With None, guess them."""
        self._scan()
        below = self._running_below()
        if awaited is None:
            is_any = self.main.wait == waits.CHILD
            own = [m for m in below if not m.of_fixture]
            awaited = [m.pid for m in own if is_any or m.wrote("name")]
        if not self.timed_out and all(m.overdue != "no" for m in below if m.pid in awaited):
            return  # The test kills them one by one, and the first kill changes the rest.
        self.gave_up = True
        for member in below:  # Parents come before their children.
            member.take_stacks(self.spy)
            parent = self.members.get(member.parent or 0, self.main)
            if member.pid in awaited:
                member.overdue = "yes" if surely else "perhaps"
            elif parent is not self.main and parent.wait == waits.CHILD:
                member.overdue = parent.overdue

    def _take_note(self, member: TrackedProcess, kind: str, moment: float, *values: Any) -> None:
        if kind == "name":
            member.name = values[0]
        elif kind == "reaped" and values[0] not in self.leftovers:
            child = self.members.get(values[0]) or self._missed(values[0])
            child.command = child.command or values[2]
            child.dead_at = min(child.dead_at, moment)
            child.code = values[1] if child.code is None else child.code
        elif kind == "kills":
            target, number = values
            for other in list(self.members.values()):
                is_hit = other.pid == target or self._descends(other, -target)
                if is_hit and moment < other.dead_at:
                    other.senders.setdefault(number, member.pid)
        elif kind in ("error", "leaves") and member is not self.main:
            if kind == "error":
                member.error = values[0]
                member.last_stacks = [Stack("", tuple(StackFrame(*frame) for frame in values[1]))]
            member.left_at = min(member.left_at, moment)

    def _descends(self, member: TrackedProcess | None, ancestor: int) -> bool:
        while member and member.pid != ancestor:
            member = self.members.get(member.parent or 0)
        return member is not None
