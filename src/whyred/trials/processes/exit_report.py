"""Explain how each of a trial's processes ended."""

import os
import re
import shlex
import signal
import time
from itertools import takewhile
from math import inf

from whyred.core.secrets.masking import mask
from whyred.exits import codes, waits
from whyred.exits.memory import KILLED, MemoryKills
from whyred.exits.stacks import Stack, StackFrame, as_text
from whyred.trials.model.conditions import Line
from whyred.trials.model.processes import THE_TEST, Descendant, Place
from whyred.trials.model.trial import Failure
from whyred.trials.processes.tracked import TrackedProcess, without_ours
from whyred.trials.processes.tree import ProcessTree

PYTEST = "pytest"
STOPPING = (-KILLED, signal.SIGTERM, signal.SIGINT)
TIMEOUTS = ("TimeoutExpired", "TimeoutError", "Empty")
INSTALLED = re.compile(r"-packages[/\\]|\blib/python3")
SYSTEM_LIBRARY = re.compile(r"(^|/)(libc|libpthread|libstdc\+\+|libpython|python3)[.\d-][^/]*$")


def describe(
    tree: ProcessTree, failure: Failure | None, memory: MemoryKills, root: str
) -> tuple[Descendant, ...]:
    """Return the processes in order of death, with those still running last."""
    main = tree.main
    members = [m for m in list(tree.members.values()) if m is not main and _is_worth_showing(m)]
    if failure and failure.exit_code is not None:
        main.code = failure.exit_code
        main.dead_at = main.alive_at if main.exiting else time.monotonic()
        members.append(main)
    elif failure and failure.symptom == "hang" and tree.timed_out:
        members.append(main)
    reporter = _Reporter(tree, failure, memory, root)
    members.sort(key=lambda member: reporter.moments(member)[1])
    first = reporter.first_to_die(members)
    return tuple(reporter.descendant(member, member is first) for member in members)


class _Reporter:
    def __init__(self, tree: ProcessTree, failure: Failure | None, memory: MemoryKills, root: str):
        self.members, self.main = dict(tree.members), tree.main
        self.failure, self.memory, self.root = failure, memory, root

    def descendant(self, member: TrackedProcess, died_first: bool) -> Descendant:
        hung, killer = self._is_hung(member), self._killer(member)
        was_waiting = hung or killer or member.is_running
        at_death = member.last_stacks if member.code else []
        stacks = _trimmed(member.stacks if was_waiting else at_death)
        places = [self._place(stack) for stack in stacks]
        if was_waiting:
            others = [waits.waits_for(stack.frames) for stack in stacks[1:]]
            places = [
                Place(place.lines, wait, place.native)
                for place, wait in zip(places or [Place()], [member.wait, *others], strict=True)
            ]
        return Descendant(
            self._command(member),
            member.code,
            hung,
            self._explanation(member, killer),
            is_pytest=member is self.main,
            running=member.is_running,
            killed_by=self._name(killer) if killer else None,
            died_first=died_first,
            error=mask(member.error) if member.error and member.code and not killer else None,
            places=tuple(place for place in places if place != Place()),
            stack=mask(as_text(stacks)) or None,
            opaque=hung
            and member.is_python
            and waits.is_opaque(stacks[0].frames if stacks else ()),
        )

    def moments(self, member: TrackedProcess) -> tuple[float, float]:
        """Return the two times between which it began to die."""
        # Shutting Python down closes its sockets, so a peer can fail and end before it does.
        if member.left_at < member.dead_at < inf and not self._killer(member):
            return member.left_at, member.left_at
        return member.alive_at, member.dead_at

    def first_to_die(self, members: list[TrackedProcess]) -> TrackedProcess | None:
        dead = [m for m in members if m.code and not self._killer(m)]
        unseen = [m for m in members if m.code is None and not m.is_running]
        if not dead or not (dead[1:] or any(map(self._is_hung, members))):
            return None
        is_clear = all(self.moments(dead[0])[1] <= self.moments(m)[0] for m in dead[1:] + unseen)
        return dead[0] if is_clear else None

    def _is_hung(self, member: TrackedProcess) -> bool:
        failure = self.failure
        if not failure or member.overdue == "no" or not (member.is_running or self._killer(member)):
            return False
        if member.overdue == "yes":
            return True
        # A pool's idle worker runs none of the user's code.
        is_idle = member.name and not any(self._place(s).lines for s in _trimmed(member.stacks))
        return (failure.symptom == "hang" or failure.exception in TIMEOUTS) and not is_idle

    def _killer(self, member: TrackedProcess) -> TrackedProcess | None:
        """Return the process in this tree that stopped it, if any."""
        signals = (-member.code,) if codes.signal_of(member.code) and member.code else STOPPING
        senders = (self.members.get(member.senders.get(number, 0)) for number in signals)
        return next((sender for sender in senders if sender and sender is not member), None)

    def _explanation(self, member: TrackedProcess, killer: TrackedProcess | None) -> str:
        code, name = member.code, codes.signal_of(member.code)
        if code is None:
            return "still running" if member.is_running else "it ended, and we did not see how"
        if killer:
            how = f"with {name}" if name else f"and it exited with status {code}"
            return f"{self._name(killer)} stopped it {how}"
        if code == KILLED:
            by_itself = member.senders.get(-KILLED) == member.pid
            return "it sent itself SIGKILL" if by_itself else self.memory.explain()
        return codes.explain(code, relayed=self._relays(member))

    def _relays(self, member: TrackedProcess) -> bool:
        """Check if its status is 128 plus the signal that killed a child, or a child's child."""
        if not member.code or member.code <= codes.SHELL_BASE:
            return False
        return any(
            child.code == codes.SHELL_BASE - member.code
            or (child.code == member.code and self._relays(child))
            for child in self.members.values()
            if child.parent == member.pid
        )

    def _name(self, member: TrackedProcess) -> str:
        return THE_TEST if member is self.main else self._command(member)

    def _command(self, member: TrackedProcess) -> str:
        if member is self.main:
            return PYTEST
        if member.name:
            return mask(member.name)
        if not member.command:
            parent = self.members.get(member.parent or 0)
            return f"a fork of {self._command(parent)}" if parent else "a Python process"
        words = [self._shortened(word) for word in member.command]
        words[0] = os.path.basename(words[0]) if " " not in words[0] else words[0]
        return mask(" ".join(_quoted(mask(word)) for word in words))

    def _shortened(self, word: str) -> str:
        if re.fullmatch(r"/\S*/python[\d.]*", word):
            return os.path.basename(word)
        return word.removeprefix(self.root + os.sep)

    def _place(self, stack: Stack) -> Place:
        lines = [
            Line(path.replace(os.sep, "/"), frame.line, mask(frame.code))
            for frame in stack.frames
            if (path := frame.path.removeprefix(self.root + os.sep)) != frame.path
            and not (frame.native or INSTALLED.search(path))
        ]
        native = takewhile(lambda frame: frame.native, stack.frames)
        return Place(tuple(lines), native=next((f.function for f in native if _is_named(f)), None))


def _quoted(word: str) -> str:
    """Quote a word for display. The result is not safe for a shell."""
    return f'"{word}"' if "'" in word and '"' not in word else shlex.quote(word)


def _is_worth_showing(member: TrackedProcess) -> bool:
    """Leave out helpers, and the vforks with which `subprocess` fails to find a program."""
    return not (member.is_helper or (member.vforked and not member.command))


def _is_named(frame: StackFrame) -> bool:
    return not (frame.function.startswith("0x") or SYSTEM_LIBRARY.search(frame.path))


def _is_startup_frame(frame: StackFrame) -> bool:
    """Check if this frame and its callers only start the test or the child."""
    return frame.function in ("pytest_pyfunc_call", "call_fixture_func", "_callTestMethod") or (
        frame.function == "_bootstrap" and frame.path.endswith("process.py")
    )


def _trimmed(stacks: list[Stack]) -> list[Stack]:
    trimmed = []
    for stack in stacks:
        frames = without_ours(stack)
        cut = next((n for n, frame in enumerate(frames) if _is_startup_frame(frame)), None)
        if frames:
            trimmed.append(Stack(stack.thread, tuple(frames[: cut or None])))
    return trimmed
