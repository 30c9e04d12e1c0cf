"""What flags and CI services state about a run."""

from collections.abc import Mapping

from msgspec import Struct

Variables = Mapping[str, str]


class Origin(Struct, frozen=True):
    """The commit, job and attempt of a run. A field that nothing states is None."""

    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    attempt: int | None = None
    build: str | None = None
    pull_request: int | None = None
    at: float | None = None
    target: str | None = None  # The branch that a pull request is aimed at
    trunk: str | None = None
    is_trial_merge: bool = False  # The service made the commit, with the target as first parent.
    head: str | None = None  # The last commit of the change that started the build
    base: str | None = None  # The commit of the target that the service compares the change with
    is_one_commit: bool = False  # The change consists of its head alone.
    is_on_target: bool = False  # A change started the build, but `commit` does not hold it.
    title: str | None = None  # The pull request's


def number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 10 else None


def job_name(*parts: str | None) -> str | None:
    return " / ".join(filter(None, parts)) or None


def of_fork(owner: str | None, branch: str | None) -> str | None:
    """Write a fork's branch as OWNER:BRANCH, so that it cannot be taken for one of ours."""
    return f"{owner}:{branch}" if owner and branch else branch
