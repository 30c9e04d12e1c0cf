"""Disturb the timing of threads, tasks and child processes."""

from __future__ import annotations

import os
import signal
import sys
import threading
import warnings
from _thread import start_new_thread
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from time import sleep
from types import CodeType, FrameType
from typing import Any

from .. import children, tasks
from ..instrument import Instrument
from ..own_code import OwnCode, trace

SPINNERS = 3


class Timing(Instrument):
    def __init__(self, setting: dict[str, Any], own: OwnCode, token: str) -> None:
        """`token` is a path that the first delayed process creates."""
        self.setting, self.own, self.token = setting, own, token
        self.delay = Delay(setting["delay"], own, token) if "delay" in setting else None

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        if self.setting.get("one_core") and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        children.inject(__name__, (self.setting, self.own.root, self.token))
        with ExitStack() as stack:
            if self.setting.get("load") and hasattr(os, "fork"):
                stack.callback(os.close, _start_load())
            stack.callback(trace, None)
            self.disturb()
            yield

    def disturb(self) -> None:
        if interval := self.setting.get("switch_interval"):
            sys.setswitchinterval(interval)
        if self.delay:
            self.delay.start()


def in_child(spec: tuple[dict[str, Any], str, str]) -> None:
    setting, root, token = spec
    Timing(setting, OwnCode(root), token).disturb()


def _start_load() -> int:
    """Start busy processes, and return a descriptor whose closing ends them.

    They are orphans, so a test's `wait` cannot reap them.
    """
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if child := os.fork():
            os.close(reader)
            os.waitpid(child, 0)
            return writer
        try:
            os.close(writer)
            if not all(os.fork() for _ in range(SPINNERS)):
                while True:
                    with suppress(BlockingIOError):
                        os.read(reader, 1)
                        break
        finally:
            os._exit(0)


class Delay:
    """Delays one line. Tracing ends after the last delay, so that the rest runs at full speed."""

    def __init__(self, setting: dict[str, Any], own: OwnCode, token: str) -> None:
        self.own, self.of, self.seconds = own, setting["of"], setting["seconds"]
        self.path, self.number = own.place(setting["line"])
        self.left = self.times = setting.get("times", 1)
        self.token = token if setting.get("once") else None
        self.has_started = False
        if self.of == "thread":  # For threads that an import starts
            threading.settrace(self._on_call)

    def start(self) -> None:
        self.has_started = True
        if self.of == "task":
            tasks.on_wake(self.own, lambda frame, _: self.seconds if self._is_due(frame) else 0)
        elif self.of == "child":
            self._stop_children()
        else:
            self._trace()
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=self._trace)

    def _is_due(self, frame: FrameType | None) -> bool:
        if not (frame and frame.f_lineno == self.number and self.own.path(frame) == self.path):
            return False
        self.left -= self.has_started
        if self.left < 0 or not self.has_started:
            return False
        try:
            if self.token:
                os.mkdir(self.token)
        except FileExistsError:
            return False
        return True

    def _trace(self) -> None:
        self.left = self.times
        trace(self._on_call)

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        if self.left <= 0:
            sys.settrace(None)
        elif self.own.path(frame) == self.path and self.number in _lines(frame.f_code):
            return self._on_line
        return None

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line" and self._is_due(frame):
            sleep(self.seconds)
        if self.left <= 0:
            sys.settrace(None)
        return self._on_line

    def _stop_children(self) -> None:
        if not ((subprocess := sys.modules.get("subprocess")) and hasattr(signal, "SIGSTOP")):
            return
        execute = subprocess.Popen._execute_child

        def resume(pid: int) -> None:
            sleep(self.seconds)
            with suppress(OSError):
                os.kill(pid, signal.SIGCONT)

        def execute_slowly(child: Any, *arguments: Any) -> None:
            is_due = self._is_due(self.own.innermost(sys._getframe()))
            execute(child, *arguments)
            if is_due:
                os.kill(child.pid, signal.SIGSTOP)
                start_new_thread(resume, (child.pid,))

        subprocess.Popen._execute_child = execute_slowly


@cache
def _lines(code: CodeType) -> set[int | None]:
    return {line for _, _, line in code.co_lines()}
