"""The internal API, through which every front end calls the features.

A function takes plain values that are named after the command's flags, merges them with the
settings of the working folder's project, and returns a value. It never prints, and it raises
UsageError for bad input. Import only the module that you need: some take long to load.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from whyred.core.errors import UsageError

Progress = Callable[[str], None]


def ignore(*_: object) -> None:
    """Stand in for a callback that the caller left out."""


class Observer(NamedTuple):
    """Receives a call's progress, and the errors that did not stop it."""

    # Entered around each long step, so that a front end can show and clear a progress display.
    progress: Callable[[], AbstractContextManager[Progress]] = lambda: nullcontext(ignore)
    warn: Callable[[UsageError], None] = ignore


SILENT = Observer()
