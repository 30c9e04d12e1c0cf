"""Compare a failure that we see with the one in the user's log."""

import re

from whyred.reports.model import LoggedFailure
from whyred.trials.model.trial import Failure, steady_part


def is_same_kind(failure: Failure, logged: LoggedFailure) -> bool:
    """Lines move and values differ between machines, but the kind of failure should not."""
    if "failure" in (failure.symptom, logged.symptom) and failure.exception and logged.exception:
        return failure.exception == logged.exception
    # A worker that a timeout or a lack of memory ended reads as a crash in the log.
    return (failure.symptom == "failure") == (logged.symptom == "failure")


def resembles(failure: Failure, logged: LoggedFailure) -> bool:
    if not is_same_kind(failure, logged):
        return False
    if failure.symptom != "failure":
        return True
    if logged.phase not in (None, failure.phase):
        return False
    if failure.frames:
        path = failure.frames[0][0]
        theirs = {n for name, n in logged.frames if name.replace("\\", "/").endswith(path)}
        if theirs and theirs.isdisjoint(n for name, n in failure.frames if name == path):
            return False
    if failure.exception == "AssertionError":
        return True
    opening = re.split(r"\.\.\.|\*\*\*|['\"<\[{]", logged.message)[0].rpartition(" ")[0]
    return steady_part(failure.message).startswith(steady_part(opening))
