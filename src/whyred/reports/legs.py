"""Identify a run's leg: its arguments and interpreter. Only runs of one leg can be retries."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from whyred.reports.run_record import Recording

# These say only what is reported and where, or repeat the last failures, as a retry may do.
_FLAGS = re.compile(r"-[vq]+|-r[a-zA-Z]+|--(?:verbose|quiet|lf|last-failed)")
_OPTIONS = re.compile(r"--(?:junit-?xml|report-log|html|cov-report|basetemp|color|tb|durations)")


def interpreter_name(python: Path) -> str:
    """Name the interpreter in a way that is the same for its links, and in any checkout."""
    path, here = python.absolute().with_name(python.resolve().name), Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def leg_of(recording: Recording) -> str:
    """Return the run's leg. Python's version comes last, as a run that died early lacks it."""
    toolchain = recording.toolchain
    added = recording.variables.get("PYTEST_ADDOPTS", "").split()
    slow = recording.slowness and recording.slowness.mode
    arguments = list(_significant([*added, *recording.arguments]))
    setup = recording.interpreter, toolchain.platform, slow, arguments
    # Two projects of one repository can have tests with the same id.
    digest = hashlib.sha256((ascii(setup) + recording.folder).encode()).hexdigest()[:12]
    return f"{digest} " + (f"{toolchain.python} " if toolchain.python else "")


def _significant(arguments: Sequence[str]) -> Iterator[str]:
    words = iter(arguments)
    for word in words:
        if _OPTIONS.fullmatch(word):
            next(words, None)
        elif not (_FLAGS.fullmatch(word) or _OPTIONS.fullmatch(word.partition("=")[0])):
            yield word
