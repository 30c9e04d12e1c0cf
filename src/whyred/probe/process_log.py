"""The log that each Python process of a followed trial keeps: its stacks and its events.

`whyred.trials.processes` reads the files. This runs in the tests' children too, so it must not
import pytest or anything slow.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from os import getpid, write
from sys import _getframe
from time import monotonic
from types import FrameType, FunctionType
from typing import Any

from . import import_hidden, libc
from .audit import PROCESS_EVENTS, is_spawning
from .link import hide_descriptor

_faulthandler: Any = import_hidden("faulthandler")
DUMP_SIGNAL = getattr(import_hidden("_signal"), "SIGURG", None)  # As in whyred.exits.stacks
PR_SET_PTRACER = 0x59616D61
LONGEST_ARGUMENT, LONGEST_MESSAGE = 24, 300
# Each has a class Popen, with `pid` and `returncode`.
LAUNCHERS = (
    *("subprocess", "multiprocessing.popen_fork"),
    *("multiprocessing.popen_forkserver", "multiprocessing.popen_spawn_win32"),
)


class ProcessLog:
    def __init__(self, spec: dict[str, Any], unwatched: Callable[[], AbstractContextManager[None]]):
        self.spec, self.unwatched = spec, unwatched
        self.file: int | None = None
        self.wrapped: set[str] = set()
        self.reaped: set[int] = set()

    def begin(self) -> None:
        # Leave an enabled faulthandler alone: its owner may read the dumps, and pytest's reach
        # whyred anyway.
        self._open(crashes=not _faulthandler.is_enabled())
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: self._open(crashes=True))

        def hook(event: str, arguments: Any) -> None:  # A function is faster than a method.
            if event in events:
                with suppress(Exception):
                    self._on_event(event, arguments, _getframe().f_back)

        events = {*PROCESS_EVENTS, "open", "os.kill", "os.killpg", "sys.excepthook"}
        sys.addaudithook(hook)

    def note(self, kind: str, *values: Any) -> None:
        if self.file is not None:
            with suppress(OSError):
                write(self.file, f"\nwhyred {(kind, monotonic(), *values)!a}\n".encode())

    def on_start(self) -> None:
        """Wrap the launchers' wait methods. This runs as a child starts."""
        for name in LAUNCHERS:
            if name in sys.modules and name not in self.wrapped:
                self.wrapped.add(name)
                launcher = sys.modules[name].Popen
                for method in ("wait", "communicate", "poll"):
                    if isinstance(original := vars(launcher).get(method), FunctionType):
                        setattr(launcher, method, self._watched(original, waits=method != "poll"))

    def on_kill(self, target: int, number: int) -> None:
        """Log a signal that this process sends. A negative target is a process group."""
        self.note("kills", target, number)

    def waiting(self, child: Any) -> AbstractContextManager[None]:
        return nullcontext()

    def _open(self, *, crashes: bool) -> None:
        inherited, self.file = self.file, None
        with self.unwatched(), suppress(Exception):  # A test may have used up all descriptors.
            path = os.path.join(self.spec["scratch"], str(getpid()))
            self.file = hide_descriptor(
                os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            )
            if crashes:
                _faulthandler.enable(self.file)
            if DUMP_SIGNAL:
                _faulthandler.register(DUMP_SIGNAL, self.file)
                self.note("dumps")
            if inherited is not None:
                os.close(inherited)
            if self.spec["spy"]:  # Yama would let only ancestors attach, and py-spy is not one.
                libc.call("prctl", PR_SET_PTRACER, self.spec["spy"], 0, 0, 0)

    def _on_event(self, event: str, arguments: Any, caller: FrameType | None) -> None:
        if event in ("os.kill", "os.killpg"):
            target, number = map(int, arguments)
            if number:
                self.on_kill(-target if event == "os.killpg" else target, number)
        elif event == "sys.excepthook":
            self._note_error(arguments[2])
        elif event != "open" or is_spawning(arguments, caller):
            self.on_start()
        elif caller and caller.f_code.co_name == "_close_stdin" and caller.f_back:
            # With any start method, this event comes just before a multiprocessing child's `run`.
            self._note_name(caller.f_back.f_locals["self"])

    def _note_name(self, process: Any) -> None:
        def run() -> None:
            del process.run
            try:
                process.run()
            except BaseException as error:
                self._note_error(error)
                raise

        self.note("name", _name_of(process))
        if "run" not in vars(process):
            process.run = run

    def _note_error(self, error: BaseException) -> None:
        frames, traceback = [], error.__traceback__
        while traceback:
            code = traceback.tb_frame.f_code
            frames.append((code.co_name, code.co_filename, traceback.tb_lineno or 0))
            traceback = traceback.tb_next
        with suppress(Exception):
            message = str(error).strip().partition("\n")[0][:LONGEST_MESSAGE]
            self.note("error", f"{type(error).__name__}: {message}".rstrip(": "), frames[::-1])

    def _watched(self, method: Any, *, waits: bool) -> Any:
        def watched(child: Any, *arguments: Any, **keywords: Any) -> Any:
            try:
                with self.waiting(child) if waits else nullcontext():
                    return method(child, *arguments, **keywords)
            finally:
                with suppress(Exception):
                    if type(child.returncode) is int and child.pid not in self.reaped:
                        self.reaped.add(child.pid)
                        self.note("reaped", child.pid, child.returncode, _command_of(child))

        watched.__wrapped__ = method  # type: ignore[attr-defined]
        return watched


def in_child(spec: dict[str, Any]) -> None:
    log = ProcessLog(spec, nullcontext)
    log.begin()
    atexit.register(log.note, "leaves")


def _command_of(child: Any) -> list[str]:
    command = getattr(child, "args", ())
    return list(map(os.fsdecode, command if isinstance(command, list | tuple) else [command]))


def _name_of(process: Any) -> str:
    """Return a name such as `train(rank=0)`. Arguments are named, so secrets can be masked."""
    target = process._target
    if not hasattr(target, "__code__"):
        return str(process.name)
    names = target.__code__.co_varnames[hasattr(target, "__self__") : target.__code__.co_argcount]
    shown = []
    for name, value in (*zip(names, process._args, strict=False), *process._kwargs.items()):
        if isinstance(value, FunctionType):
            shown.append(f"{name}={value.__name__}")
        elif type(value) in (int, float, bool, str) and len(repr(value)) <= LONGEST_ARGUMENT:
            shown.append(f"{name}={value!r}")
    return (
        f"{target.__name__}({', '.join(shown)})"
        if shown
        else f"{target.__name__}() in {process.name}"
    )
