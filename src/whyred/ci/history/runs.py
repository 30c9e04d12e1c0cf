"""Identify the run that a report belongs to."""

import re
import time
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.origin import origin
from whyred.core.origin.model import Origin
from whyred.reports.contents import Run

DEFAULT_JOB = "tests"


def make_run(project: Path, given: Origin, default_commit: str | None = None) -> Run:
    found = origin(project, given)
    if not (commit := found.commit or default_commit):
        raise UsageError("these results have no commit: this is no git checkout", "pass --commit")
    return overridden(project, Run(commit, DEFAULT_JOB, at=time.time()), found)


def overridden(project: Path, run: Run, given: Origin) -> Run:
    values = {name: getattr(given, name) or value for name, value in asdict(run).items()}
    if given.commit and not re.match(r"[\da-f]{40}", given.commit):
        values["commit"] = git.resolved(project, given.commit) or given.commit
    try:
        return msgspec.convert(values, Run)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"cannot store this run: {error}", "correct that flag") from None
