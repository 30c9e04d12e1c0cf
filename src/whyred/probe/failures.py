"""Describe a failure in plain values."""

from __future__ import annotations

from types import TracebackType
from typing import Any

from .own_code import project_path

LONGEST_MESSAGE = 500
MOST_FRAMES = 50
WRAPPERS = ("CollectError", "ConftestImportFailure", "PluginImportFailure")


def describe(call: Any, root: str) -> dict[str, Any] | None:
    """`call` is pytest's record of a phase."""
    return described(call.excinfo.value, call.when, root) if call.excinfo else None


def of_collection(error: BaseException, root: str) -> dict[str, Any]:
    failure = described(error := unwrapped(error), "collect", root)
    if isinstance(error, SyntaxError) and (path := project_path(str(error.filename), root)):
        # The file never ran, so the traceback lacks it.
        failure["frames"].append((path, error.lineno or 0))
        failure["message"] = str(error.msg)
    return failure


def unwrapped(error: BaseException) -> BaseException:
    """Return the exception that pytest wrapped in one of its own."""
    while type(error).__name__ in WRAPPERS and error.__cause__:
        error = error.__cause__
    return error


def described(error: BaseException, phase: str, root: str) -> dict[str, Any]:
    try:
        message = str(error).strip().partition("\n")[0][:LONGEST_MESSAGE]
        message = message.encode(errors="replace").decode()
    except Exception:
        message = ""
    symptom = "failure"
    if isinstance(error, MemoryError):
        symptom = "out-of-memory"
    elif type(error).__name__ == "Failed" and message.startswith(("Timeout >", "Timeout (")):
        symptom = "hang"
    return {
        "symptom": symptom,
        "phase": phase,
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
