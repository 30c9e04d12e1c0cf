"""Describe how a process died, or why we killed it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from whyred.exits import codes, stacks
from whyred.exits.memory import KILLED, MemoryKills
from whyred.reports.model import LoggedFailure, Symptom
from whyred.reports.run_record import Problem
from whyred.reports.signatures import of_python
from whyred.trials.model.conditions import size_in_words

RUNNERS = tuple(f"{os.sep}{name}{os.sep}" for name in ("_pytest", "pluggy"))


@dataclass(frozen=True)
class ProcessDeath:
    symptom: Symptom
    headline: str  # Must not vary, since the history compares it
    stacks: Sequence[stacks.Stack]
    detail: str = ""

    def problem(self, root: str, output: str = "") -> Problem:
        shown = [stack._replace(frames=_of_the_test(stack.frames)) for stack in self.stacks]
        inside = os.path.join(root, "")
        frames = shown[0].frames[::-1] if shown else ()
        own = [f for f in frames if f.path.startswith(inside) and "site-packages" not in f.path]
        places = tuple((frame.path.removeprefix(inside), frame.line) for frame in own)
        statement = own[0].code if own else ""
        failure = LoggedFailure(self.symptom, None, None, self.headline, places, statement)
        last_output = f"Its last output:\n{output.rstrip()}" if output.strip() else ""
        trace = stacks.as_text(shown).replace(f"({inside}", "(")
        parts = self.headline, self.detail, trace, last_output
        return Problem(failure, of_python(failure), self.headline, "\n\n".join(filter(None, parts)))


def by_itself(code: int | None, found: Sequence[stacks.Stack], kills: MemoryKills) -> ProcessDeath:
    if code == KILLED and kills.happened:
        return ProcessDeath("out-of-memory", f"Out of memory: {kills.explain()}", found)
    if code is None:
        return ProcessDeath("crash", "Crash: its process died", found)
    if codes.signal_of(code):
        how = kills.explain() if code == KILLED else codes.explain(code)
        return ProcessDeath("crash", f"Crash: its process was {how}", found)
    detail = f"That is {codes.explain(code)}, as from os._exit() or C's exit()."
    return ProcessDeath("crash", f"Crash: its process exited with status {code}", found, detail)


def by_timeout(seconds: float, found: Sequence[stacks.Stack]) -> ProcessDeath:
    return ProcessDeath("hang", f"Hang: killed at the timeout of {seconds:g} s", found)


def by_memory(limit: int, before: int, peak: int, found: Sequence[stacks.Stack]) -> ProcessDeath:
    headline = f"Out of memory: killed at the memory limit of {size_in_words(limit)}"
    detail = f"Its process had reached {size_in_words(peak)}, with its children."
    detail += f" It held {size_in_words(before)} before this test." if before else ""
    return ProcessDeath("out-of-memory", headline, found, detail)


def _of_the_test(frames: tuple[stacks.StackFrame, ...]) -> tuple[stacks.StackFrame, ...]:
    """Drop our plugin's frames, and the frames through which pytest called the test."""
    frames = tuple(frame for frame in frames if "_whyred_run" not in frame.path)
    runs = [any(name in frame.path for name in RUNNERS) for frame in frames]
    if not any(runs) or all(runs[: runs.index(True) + 1]):
        return frames
    return frames[: runs.index(True)]
