"""Read a run's origin from the variables and the event file of GitHub Actions."""

import re
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from whyred.core.files import UNREADABLE, read_text
from whyred.core.origin.model import Origin, Variables, job_name, number, of_fork

OWN_EVENTS = ("push", "schedule", "workflow_dispatch")  # They test the branch that they name.


class _Repository(Struct, frozen=True):
    full_name: str | None = None
    default_branch: str | None = None


class _Side(Struct, frozen=True):
    sha: str | None = None
    ref: str | None = None
    repo: _Repository | None = _Repository()  # None if the fork has been deleted


class _Pull(Struct, frozen=True):
    number: int | None = None
    title: str | None = None
    commits: int | None = None
    head: _Side = _Side()
    base: _Side = _Side()


class _Issue(Struct, frozen=True):
    number: int | None = None
    pull_request: object = None


class _WorkflowRun(Struct, frozen=True):
    event: str = "push"
    head_sha: str | None = None
    head_branch: str | None = None
    head_repository: _Repository | None = _Repository()
    pull_requests: list[_Pull] | None = None


class _Event(Struct, frozen=True):
    repository: _Repository = _Repository()
    pull_request: _Pull = _Pull()
    issue: _Issue | None = None
    workflow_run: _WorkflowRun | None = None


def read(variables: Variables) -> Origin:
    get = variables.get
    event, ref = _event(get("GITHUB_EVENT_PATH")), get("GITHUB_REF", "")
    pull, in_ref = event.pull_request, re.fullmatch(r"refs/pull/(\d+)/(\w+)", ref)
    ours = get("GITHUB_REPOSITORY") or event.repository.full_name
    change = of_fork(_fork_owner(pull.head.repo, ours), get("GITHUB_HEAD_REF") or pull.head.ref)
    found = Origin(
        get("GITHUB_SHA"),
        change or get("GITHUB_REF_NAME") or ref.removeprefix("refs/heads/") or None,
        job_name(get("GITHUB_WORKFLOW"), get("GITHUB_JOB")),
        number(get("GITHUB_RUN_ATTEMPT")),
        get("GITHUB_RUN_ID"),
        number(in_ref[1]) if in_ref else pull.number,
        target=get("GITHUB_BASE_REF") or pull.base.ref,
        title=pull.title,
        trunk=event.repository.default_branch,
        is_trial_merge=bool(in_ref and in_ref[2] == "merge"),
        head=pull.head.sha,
        base=pull.base.sha,
        is_one_commit=pull.commits == 1,
    )
    # For these events, GITHUB_SHA and GITHUB_REF are trunk's, whatever the job goes on to test.
    on_target = replace(found, base=found.base or found.commit, is_on_target=True)
    match get("GITHUB_EVENT_NAME"):
        case "pull_request_target":
            return on_target
        case "issue_comment" if not event.issue or event.issue.pull_request is not None:
            issue = event.issue or _Issue()
            return replace(on_target, branch=None, pull_request=issue.number)
        case "workflow_run" if run := event.workflow_run:
            branch = of_fork(_fork_owner(run.head_repository, ours), run.head_branch)
            if branch != found.branch:
                return _with_pull_request(replace(on_target, branch=branch, head=run.head_sha), run)
            if run.event in OWN_EVENTS:
                return replace(found, head=run.head_sha)
            return replace(on_target, branch=None)
        case "workflow_run":
            return replace(on_target, branch=None)
    return found


def _with_pull_request(found: Origin, run: _WorkflowRun) -> Origin:
    """Add the pull request behind a `workflow_run` event. Forks and pushes have none to add."""
    if not (run.pull_requests and run.event.startswith("pull_request")):
        return found
    pull = run.pull_requests[0]
    base = pull.base.sha or found.base
    return replace(found, pull_request=pull.number, target=pull.base.ref, base=base)


def _fork_owner(source: _Repository | None, ours: str | None) -> str | None:
    if source is None:
        return "a fork"
    is_fork = ours and source.full_name and source.full_name != ours
    return (source.full_name or "").partition("/")[0] if is_fork else None


def _event(path: str | None) -> _Event:
    """Read the event, or return an empty one: a container may get the variable without the file."""
    try:
        return msgspec.json.decode(read_text(Path(path))[0], type=_Event) if path else _Event()
    except (OSError, *UNREADABLE):
        return _Event()
