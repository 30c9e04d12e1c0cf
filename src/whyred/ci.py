"""Which commit, job and attempt this is: from a CI service's variables, else from git."""

import hashlib
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from whyred import git
from whyred.model.errors import UsageError
from whyred.model.history import Run

Variables = Mapping[str, str]
DEFAULT_JOB = "tests"


class Origin(Struct, frozen=True):
    """None stands for "not stated"."""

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


def origin(project: Path, given: Origin, variables: Variables = os.environ) -> Origin:
    """What is given wins. A commit gets its full name, if git knows it."""
    service = _service(variables)
    commit = given.commit and (git.resolved(project, given.commit) or given.commit)
    if commit and service.commit and commit != service.commit:  # Not this build's own results
        service = replace(service, branch=None, pull_request=None, is_trial_merge=False)
    values = {name: value for name, value in asdict(given).items() if value}
    found = replace(service, **values | ({"commit": commit} if commit else {}))
    head = None if found.commit and found.branch else git.resolved(project, "HEAD")
    if not found.commit and head:
        found = replace(found, commit=head + _edits(project))
    if not found.branch and head and head == git.without_edits(found.commit or ""):
        branch = git.output(project, "symbolic-ref", "--quiet", "--short", "HEAD")
        found = replace(found, branch=branch and branch.strip())
    return found


def base_of_change(project: Path) -> str:
    """The branch that the pull request is aimed at, else trunk."""
    service = _service(os.environ)
    branch = service.target or service.trunk
    return git.trunk_tip(project, branch) or branch or "trunk"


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


def _edits(project: Path) -> str:
    """Results from edited files must not pass for those of the commit."""
    diff = git.output(project, "diff", "--no-ext-diff", "--no-color", "--binary", "HEAD")
    return "+" + hashlib.sha256(os.fsencode(diff)).hexdigest()[:6] if diff else ""


def _service(variables: Variables) -> Origin:
    stated = {name: value for name, value in variables.items() if value}
    return next((read(stated) for name, read in SERVICES if name in stated), Origin())


def _github(variables: Variables) -> Origin:
    get = variables.get
    pull = re.fullmatch(r"refs/pull/(\d+)/\w+", get("GITHUB_REF", ""))
    branch = get("GITHUB_REF_NAME") or get("GITHUB_REF", "").removeprefix("refs/heads/")
    return Origin(
        get("GITHUB_SHA"),
        get("GITHUB_HEAD_REF") or branch or None,
        " / ".join(filter(None, [get("GITHUB_WORKFLOW"), get("GITHUB_JOB")])) or None,
        _number(get("GITHUB_RUN_ATTEMPT")),
        get("GITHUB_RUN_ID"),
        _number(pull[1] if pull else None),
        target=get("GITHUB_BASE_REF"),
        is_trial_merge=bool(pull) and get("GITHUB_REF", "").endswith("/merge"),
    )


def _gitlab(variables: Variables) -> Origin:
    """A retry has no number, but a new id."""
    get = variables.get
    return Origin(
        get("CI_COMMIT_SHA"),
        get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
        or get("CI_COMMIT_REF_NAME")
        or get("CI_COMMIT_BRANCH"),
        get("CI_JOB_NAME"),
        None,
        get("CI_JOB_ID"),
        _number(get("CI_MERGE_REQUEST_IID")),
        target=get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
        trunk=get("CI_DEFAULT_BRANCH"),
        is_trial_merge=get("CI_MERGE_REQUEST_EVENT_TYPE") == "merged_result",
    )


def _buildkite(variables: Variables) -> Origin:
    get = variables.get
    job, shard = (
        get("BUILDKITE_LABEL") or get("BUILDKITE_STEP_KEY"),
        _number(get("BUILDKITE_PARALLEL_JOB")),
    )
    if job and shard is not None:
        job = f"{job} {shard + 1}/{get('BUILDKITE_PARALLEL_JOB_COUNT', '')}".removesuffix("/")
    commit = get("BUILDKITE_COMMIT")
    return Origin(
        None if commit == "HEAD" else commit,
        get("BUILDKITE_BRANCH"),
        job,
        (_number(get("BUILDKITE_RETRY_COUNT")) or 0) + 1,
        get("BUILDKITE_BUILD_ID"),
        _number(get("BUILDKITE_PULL_REQUEST")),
        target=get("BUILDKITE_PULL_REQUEST_BASE_BRANCH"),
        trunk=get("BUILDKITE_PIPELINE_DEFAULT_BRANCH"),
    )


def _jenkins(variables: Variables) -> Origin:
    get = variables.get
    job = get("JOB_NAME", "")
    if "BRANCH_NAME" in variables:  # A multibranch pipeline ends its job's name with the branch.
        job = job.rpartition("/")[0] or job
    branch = get("CHANGE_BRANCH") or get("BRANCH_NAME") or get("GIT_BRANCH", "")
    return Origin(
        get("GIT_COMMIT"),
        branch.removeprefix("origin/") or None,
        " / ".join(filter(None, [job, get("STAGE_NAME")])) or None,
        None,
        get("BUILD_TAG") or get("BUILD_NUMBER"),
        _number(get("CHANGE_ID")),
        target=get("CHANGE_TARGET"),
    )


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 10 else None


SERVICES = (
    ("GITHUB_ACTIONS", _github),
    ("GITLAB_CI", _gitlab),
    ("BUILDKITE", _buildkite),
    ("JENKINS_URL", _jenkins),
    ("JENKINS_HOME", _jenkins),
)
