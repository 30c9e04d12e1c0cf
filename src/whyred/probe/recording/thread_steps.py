"""Record which of the user's lines run in which thread, task and process."""

from __future__ import annotations

import _thread
import os
import sys
import threading
from ast import literal_eval
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from linecache import getline
from os import getpid, write
from time import monotonic, sleep
from types import FrameType
from typing import TYPE_CHECKING, Any

from .. import children, tasks
from ..instrument import Instrument
from ..own_code import OwnCode, trace, tracing

if TYPE_CHECKING:
    from ..guest import Guest

ASYNC = 0x80 | 0x200  # The flags of a coroutine and an asynchronous generator
GRACE, LONGEST_WAIT = 0.5, 2.0  # Seconds for threads that are awake, and for all
MOST_EVENTS, MOST_THREADS = 20_000, 8  # Events per thread, and threads told apart per process


class ThreadSteps(Instrument):
    """Collects the steps. All processes append to one file, since a child may end abruptly."""

    def __init__(self, own: OwnCode, guest: Guest, path: str) -> None:
        self.own, self.guest, self.path = own, guest, path
        self.recorder = StepRecorder(own)
        threading.settrace(self.recorder.on_call)  # For threads that an import starts

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        with self.guest.unwatched():
            self.recorder.start(self.path)
        children.inject(__name__, (self.own.root, self.path))
        with tracing(self.recorder.on_call):
            yield
            self._wait_for_threads()
        with open(self.path) as file:
            steps = [literal_eval(line) for line in file if line.endswith("\n")]
        for step in steps:
            if step["process"] == getpid():
                step["process"] = 0
        self.guest.link.send("thread_steps", steps)

    def _wait_for_threads(self) -> None:
        """A test that does not wait for a thread ends before that begins or ends its sleep."""
        start = last_asleep = monotonic()
        while _thread._count() and monotonic() < min(last_asleep + GRACE, start + LONGEST_WAIT):
            sleep(0.005)
            if self.recorder.sleeping:
                last_asleep = monotonic()


def in_child(spec: tuple[str, str]) -> None:
    recorder = StepRecorder(OwnCode(spec[0]))
    recorder.start(spec[1])
    trace(recorder.on_call)


class StepRecorder:
    def __init__(self, own: OwnCode) -> None:
        self.own = own
        self.file: int | None = None
        self.main = _thread.get_ident()
        self.threads: dict[Any, int] = {}
        self.events: Counter[int] = Counter()
        self.known: set[Any] = set()
        self.sleeping: dict[FrameType, tuple[int, float]] = {}

    def start(self, path: str) -> None:
        self.file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        self.events.clear()
        tasks.on_wake(self.own, self._on_wake)

    def _on_wake(self, frame: FrameType, task: Any) -> float:
        self._note(frame, "awaits", task=task)
        return 0

    def on_call(self, frame: FrameType, *_: Any) -> Any:
        if self.own.path(frame):
            return self._on_event if frame.f_code.co_name != "<module>" or _is_main(frame) else None
        if frame.f_code.co_name == "_execute_child" and (caller := self.own.innermost(frame)):
            self._note(caller, "starts a child")
        return None

    def _on_event(self, frame: FrameType, event: str, _: Any) -> Any:
        is_async = frame.f_code.co_flags & ASYNC
        if frame in self.sleeping and (event == "line" or not is_async):
            number, began = self.sleeping.pop(frame)
            self._note(frame, "sleeps", number, round(monotonic() - began, 2))
        if event == "line":
            self._note(frame, "runs")
            if "sleep(" in getline(frame.f_code.co_filename, frame.f_lineno or 0):
                self.sleeping[frame] = frame.f_lineno, monotonic()
            self.events[ident := _thread.get_ident()] += 1
            if self.events[ident] > MOST_EVENTS:
                self.events[ident] = 0  # A later thread may get the same ident.
                sys.settrace(None)
        return self._on_event

    def _note(
        self, frame: FrameType, does: str, number: int = 0, seconds: float = 0, task: Any = None
    ) -> None:
        if self.file is None:
            return
        running, count = tasks.current()
        runner = task or running or threading.current_thread()
        is_main = not (task or running) and _thread.get_ident() == self.main
        thread = 0 if is_main else self.threads.setdefault(runner, len(self.threads) + 1)
        step = {
            "does": does,
            "process": getpid(),
            "thread": min(thread, MOST_THREADS),
            "in_company": _thread._count() > 0 or count > 1,
            "seconds": seconds,
        }
        key = frame.f_code.co_filename, number or frame.f_lineno, *step.values()
        if key not in self.known:
            self.known.add(key)
            write(self.file, f"{step | {'line': self.own.line(frame, number)}!a}\n".encode())


def _is_main(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__"
