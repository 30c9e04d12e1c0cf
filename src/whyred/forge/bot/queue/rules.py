"""Decide what becomes of the first pull request of a batch.

A batch is a line of commits, each of which adds one pull request to the target. CI runs on the last
of them. If that fails, the batch is made again and split: CI then runs on all of them at once.
"""

from collections.abc import Sequence
from typing import Literal

Result = Literal["passed", "failed", "pending"]
Step = Literal["merge", "wait", "split", "reject"]


def next_step(results: Sequence[Result | None], *, has_failed_alike: bool) -> Step:
    """`results[n]` is for the first n + 1 pull requests together, or None if CI does not run there.

    One failure may be a flake, so a pull request is rejected only when it is seen again.
    """
    if "passed" in results:
        return "merge"
    if results[0] == "failed" and has_failed_alike:
        return "reject"
    return "wait" if "pending" in results else "split"
