"""Repeat a change to a file when a signal interrupts it while the keeper holds it.

Python does not repeat these calls, since the kernel alone never interrupts them.
"""

from __future__ import annotations

import os
from functools import update_wrapper
from typing import Any

CALLS = (
    *("chmod", "link", "mkdir", "mkfifo", "mknod", "remove", "rename", "replace", "rmdir"),
    *("symlink", "truncate", "unlink", "utime"),
)


class _Repeating:
    """Retries a call. It is an object so that, like a built-in, a class does not bind it."""

    def __init__(self, call: Any) -> None:
        self.call = call
        update_wrapper(self, call)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        while True:
            try:
                return self.call(*arguments, **keywords)
            except InterruptedError:
                continue


def repeat_calls() -> None:
    for name in CALLS:
        if type(call := getattr(os, name, None)) is type(len):
            setattr(os, name, repeating := _Repeating(call))
            for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if call in supporting:
                    supporting.add(repeating)
