"""Describe a failure in plain values."""

from __future__ import annotations

from types import TracebackType
from typing import Any

import pytest

from .own_code import project_path

LONGEST_MESSAGE = 500
MOST_FRAMES = 50


def describe(call: pytest.CallInfo[Any], root: str) -> dict[str, Any] | None:
    if call.excinfo is None:
        return None
    error = call.excinfo.value
    try:
        message = str(error).strip().partition("\n")[0][:LONGEST_MESSAGE]
        message = message.encode(errors="replace").decode()
    except Exception:
        message = ""
    symptom = "failure"
    if isinstance(error, MemoryError):
        symptom = "out-of-memory"
    elif isinstance(error, pytest.fail.Exception) and message.startswith(
        ("Timeout >", "Timeout (")
    ):
        symptom = "hang"
    return {
        "symptom": symptom,
        "phase": call.when,
        "exception": type(error).__name__,
        "message": message,
        "frames": _frames(error.__traceback__, root)[-MOST_FRAMES:],
    }


def _frames(traceback: TracebackType | None, root: str) -> list[tuple[str, int]]:
    frames = []
    while traceback:
        if path := project_path(traceback.tb_frame.f_code.co_filename, root):
            frames.append((path, traceback.tb_lineno or 0))
        traceback = traceback.tb_next
    return frames
