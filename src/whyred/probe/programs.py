"""Keep a trial with other settings from starting a program, whose work we may not be able to undo.

Without its variable or its `.env` file, a command such as `rm -r $BUILD/*` removes the wrong files.
"""

from __future__ import annotations

import errno
import re
import sys
from collections.abc import Callable, Sequence
from os.path import basename
from typing import Any

from . import children

PYTHON = re.compile(r"(python|pypy)[\d.tw]*(\.exe)?", re.IGNORECASE)
# These only report on the machine. Libraries run many of them on import.
REPORTERS = re.compile(
    r"echo|false|file|getconf|id|ldconfig|ldd|locale|lsb_release|lscpu|nproc|nvidia-smi|objdump"
    r"|pkg-config|pwd|sleep|sw_vers|tput|true|uname|which|whoami"
)
GIT_REPORTS = {"describe", "rev-parse", "--version", "version"}


def refuse(hidden: Sequence[str], report: Callable[[str], None] = lambda _: None) -> None:
    """A program may run if the only `hidden` files are its own settings in the home folder."""

    def hook(event: str, arguments: Any) -> None:
        if event in children.STARTS:
            words = children.command_of(event, arguments)
            if words and not _is_allowed(name := basename(words[0]), words[1:], hidden):
                report(name)
                raise PermissionError(errno.EPERM, f"whyred refused to start {name}")

    sys.addaudithook(hook)
    children.inject_hidden(__name__, tuple(hidden))


def in_child(hidden: Sequence[str]) -> None:
    refuse(hidden)


def _is_allowed(name: str, arguments: list[str], hidden: Sequence[str]) -> bool:
    if PYTHON.fullmatch(name) or REPORTERS.fullmatch(name):
        return True
    if name == "git" and GIT_REPORTS.intersection(arguments[:1]):
        return True
    settings = f"~/.{name}", f"~/.config/{name}"
    return bool(hidden) and all(path.startswith(settings) for path in hidden)
