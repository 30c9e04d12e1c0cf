"""Guess from the log alone which failures have one cause. A wrong guess only costs time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from whyred.core.ids import function_of
from whyred.reports.logged_failures import FailedTest
from whyred.trials.model.trial import steady_part

MANY_PLACES = 20  # With one message at more places than this, the place no longer counts.

Group = list[FailedTest]


def groups(failures: Iterable[FailedTest]) -> list[Group]:
    """Return the failures that blocked the run first, and of those the largest group first."""
    found: list[Group] = []
    for alike in split(failures, kind):
        parts = split(alike, signature)
        found += [alike] if len(parts) > MANY_PLACES and alike[0].failure else parts
    return sorted(found, key=lambda group: (not group[0].is_final, -len(group)))


def signature(failed: FailedTest) -> Hashable:
    """Return a key that is equal for the same error at the same line."""
    frames = failed.failure.frames if failed.failure else ()
    return kind(failed), frames[-1] if frames else function_of(failed.test)


def is_fatal(failed: FailedTest) -> bool:
    """Check for a crash, a hang or a lack of memory, which ends its process."""
    return failed.failure is not None and failed.failure.symptom != "failure"


def split(failures: Iterable[FailedTest], key: Callable[[FailedTest], Hashable]) -> list[Group]:
    found: dict[Hashable, Group] = defaultdict(list)
    for failed in failures:
        found[key(failed)].append(failed)
    return list(found.values())


def kind(failed: FailedTest) -> Hashable:
    """Return a key that is equal for the same error, whatever its line and its values."""
    if not (failure := failed.failure):
        return failed.is_final
    message = steady_part(failure.message)
    return failed.is_final, failure.symptom, failure.phase, failure.exception, message
