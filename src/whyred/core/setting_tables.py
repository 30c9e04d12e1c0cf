"""The tables of the settings file. Their keys are documented, so do not rename the fields."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# How a job ended. "test" is a failing test, and "exit" says no more than that it failed.
EndingKind = Literal[
    "test", "build", "timeout", "signal", "memory", "cancelled", "infra", "error", "exit"
]
Positive = Annotated[int, Meta(ge=1)]


class TriageRules(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    flaky_commits: Positive = 2  # Commits of trunk on which a test both passed and failed
    window_days: Positive = 14
    window_commits: Positive = 200  # The job's latest commits, which count however old they are
    around: Annotated[int, Meta(ge=0)] = 10  # Commits on either side of the base
    least_share: Annotated[float, Meta(ge=0, le=1)] = 0.5  # A share of trunk's tests
    unstable_jobs: tuple[str, ...] = ()  # Patterns
    required_jobs: tuple[str, ...] = ()


class SlowRules(Struct, frozen=True, forbid_unknown_fields=True):
    enter: str | float = "60s"
    leave: str | float | None = None  # By default, three quarters of `enter`
    file: str | None = None  # A reviewed list, in place of the one that the history gives


class QuarantineRules(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    file: str = "whyred-quarantine.toml"
    days: Annotated[int, Meta(ge=1, le=10_000)] = 90  # Until a new entry expires
    most_suggested: Annotated[int, Meta(ge=1)] = 5
    release_rate: Annotated[float, Meta(gt=0, lt=1)] = 0.01  # The failure rate to rule out
    probation_days: Annotated[int, Meta(ge=0, le=10_000)] = 14


Method = Literal["squash", "merge", "rebase"]


class MergeRule(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    name: str = "default"
    paths: tuple[str, ...] = ("**",)  # A `-` in front excludes.
    approvers: tuple[str, ...] = ()  # Users and "org/team"; by default, whoever may write
    approvals: Annotated[int, Meta(ge=0)] = 1
    required_jobs: tuple[str, ...] = ()
    excuses: bool = True  # Whether flaky and already broken tests may fail


class BotRules(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    name: Annotated[str, Meta(pattern=r"^[\w-]+$")] = "whyred"
    method: Method = "squash"
    test_merge: bool | None = None  # By default, wherever CI runs on the queue's branch
    batch_size: Annotated[int, Meta(ge=1, le=50)] = 16
    reverts: Literal["off", "open", "merge"] = "open"
    open_fixes: Annotated[int, Meta(ge=0)] = 3
    timeout: str = "8h"
    known_good: str = "viable/strict"
    known_good_jobs: tuple[str, ...] = ()
    issues: bool = True
    proposals: bool = True
    dashboard: str = ""
    rules: Annotated[tuple[MergeRule, ...], Meta(min_length=1)] = (MergeRule(),)


class LogRule(Struct, frozen=True, forbid_unknown_fields=True):
    pattern: str
    kind: EndingKind
