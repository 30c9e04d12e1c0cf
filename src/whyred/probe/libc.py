"""Linux system calls that the `os` module lacks."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from . import import_hidden


@cache
def ctypes() -> Any:
    try:
        return import_hidden("ctypes")
    except ImportError as error:
        raise OSError("this Python was built without ctypes") from error


@cache
def _library() -> Any:
    return ctypes().CDLL(None, use_errno=True)


def call(name: str, *arguments: Any) -> int:
    def convert(value: Any) -> Any:
        if isinstance(value, int):
            return ctypes().c_long(value)
        return os.fsencode(value) if isinstance(value, str) else value

    result: int = getattr(_library(), name)(*map(convert, arguments))
    if result < 0:
        number = ctypes().get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def anonymous_file() -> int:
    if hasattr(os, "memfd_create"):  # Builds for old C libraries lack it.
        return os.memfd_create("whyred")
    return os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR, 0o600)
