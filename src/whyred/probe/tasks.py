"""Observe asyncio's tasks as they wake up, and delay one."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from .own_code import OwnCode

# A task that another task wakes always runs next, so only real waits can be delayed.
SYNC_PRIMITIVES = ("locks.py", "queues.py", "taskgroups.py")


def on_wake(own: OwnCode, decide: Callable[[FrameType, Any], float]) -> None:
    """Call `decide` with the user's awaiting frame and its task, and delay by what it returns."""
    if not (asyncio := sys.modules.get("asyncio")):
        return
    run = asyncio.Handle._run

    def run_or_hold(handle: Any) -> None:
        seconds = 0.0
        with suppress(AttributeError, IndexError, TypeError):  # Most callbacks wake no task.
            task = handle._callback.__self__
            if type(handle._args[0]) is asyncio.Future and (frame := _awaiting(own, task)):
                seconds = 0 if type(handle) is asyncio.TimerHandle else decide(frame, task)
        if seconds:
            loop = handle._loop
            loop.call_later(seconds, handle._callback, *handle._args, context=handle._context)
        else:
            run(handle)

    asyncio.Handle._run = run_or_hold


def current() -> tuple[Any, int]:
    """Return the running task, if any, and the number of tasks."""
    with suppress(KeyError, RuntimeError, AttributeError):
        asyncio = sys.modules["asyncio"]
        return asyncio.current_task(), len(asyncio.all_tasks())
    return None, 0


def _awaiting(own: OwnCode, task: Any) -> FrameType | None:
    frames, coroutine = [], task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append(frame)
        coroutine = coroutine.cr_await
    if frames[-1].f_code.co_filename.endswith(SYNC_PRIMITIVES):
        return None
    return next((frame for frame in reversed(frames) if own.path(frame)), None)
