"""Tell the user's own code from installed code, and follow it line by line."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from linecache import getline
from types import FrameType
from typing import Any

PROBE = os.path.dirname(__file__) + os.sep
Tracer = Callable[[FrameType, str, Any], Any]


def project_path(filename: str, root: str) -> str | None:
    """Return the path relative to the root, or None if it is not the user's own code."""
    if not filename.startswith(root + os.sep) or f"-packages{os.sep}" in filename[len(root) :]:
        return None
    return filename[len(root) + 1 :].replace(os.sep, "/")


def caller(frame: FrameType) -> FrameType | None:
    """Stop at the runner, since `manage.py` and a project's own runner lie beyond it."""
    is_runner = frame.f_globals.get("__name__") in ("unittest.loader", f"{__package__}.orders")
    return None if is_runner else frame.f_back


class OwnCode:
    def __init__(self, root: str) -> None:
        self.root = root
        self.paths: dict[str, str | None] = {}

    def path(self, frame: FrameType) -> str | None:
        return self.file(frame.f_code.co_filename)

    def file(self, filename: str) -> str | None:
        if filename not in self.paths:
            is_ours = filename.startswith(PROBE)
            self.paths[filename] = None if is_ours else project_path(filename, self.root)
        return self.paths[filename]

    def innermost(self, frame: FrameType | None) -> FrameType | None:
        while frame and not self.path(frame):
            frame = caller(frame)
        return frame

    def next_frame(self, frame: FrameType, event: str) -> FrameType | None:
        """Return the frame that runs after a trace event. After a return, that is the caller."""
        return self.innermost(frame.f_back) if event == "return" else frame

    def line(self, frame: FrameType, number: int | None = None) -> dict[str, Any]:
        """Return the fields of a `whyred.trials.model.conditions.Line`."""
        number = number or frame.f_lineno or 0
        code = getline(frame.f_code.co_filename, number).strip()
        return {"path": self.path(frame), "number": number, "code": code}

    def place(self, line: dict[str, Any]) -> tuple[str, int]:
        """Return where a saved line is now, which is the nearest line with the same text."""
        file, number = os.path.join(self.root, line["path"]), line["number"]
        nearby = (number + sign * distance for distance in range(500) for sign in (1, -1))
        found = (n for n in nearby if getline(file, n).strip() == line.get("code"))
        return line["path"], next(found, number)


def trace(on_call: Tracer | None) -> None:
    """Trace this thread and later ones and, from Python 3.12 on, those already running."""
    getattr(threading, "settrace_all_threads", threading.settrace)(on_call)
    sys.settrace(on_call)


@contextmanager
def tracing(on_call: Tracer) -> Iterator[None]:
    earlier = sys.gettrace()
    trace(on_call)
    try:
        yield
    finally:
        trace(None)
        sys.settrace(earlier)
