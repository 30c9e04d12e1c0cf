"""Profile a suite or a test, and split a test's loop."""

from collections.abc import Callable
from typing import Unpack

from whyred.frontends.api import SILENT, Observer, ignore
from whyred.frontends.api.options import TrialOptions, make_setup
from whyred.performance.profile.workflow import profile as run_profile
from whyred.trials.model.costs import Profile
from whyred.trials.model.splits import Split


def profile(
    test: str | None = None, *, observer: Observer = SILENT, **options: Unpack[TrialOptions]
) -> Profile:
    with observer.progress() as progress:
        return run_profile(make_setup(options), test, progress)


def split(
    test: str,
    *,
    apply: bool = False,
    observer: Observer = SILENT,
    on_result: Callable[[Split], None] = ignore,
    **options: Unpack[TrialOptions],
) -> Split:
    """Split a test's loop into tests. `on_result` is called even if the patch cannot be applied."""
    from whyred.performance.split import workflow

    with observer.progress() as progress:
        result = workflow.split(make_setup(options), test, progress)
    try:
        result = workflow.with_patch_applied(result) if apply else result
    finally:
        on_result(result)
    return result
