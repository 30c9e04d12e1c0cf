"""Read a run's origin from the variables of each CI service."""

from whyred.core.origin import github
from whyred.core.origin.model import Origin, Variables, job_name, number, of_fork


def read(variables: Variables) -> Origin:
    stated = {name: value for name, value in variables.items() if value}
    return next((reader(stated) for name, reader in SERVICES if name in stated), Origin())


def _gitlab(variables: Variables) -> Origin:
    """Read GitLab's variables. A retried job has a new id instead of an attempt number."""
    get = variables.get
    source = get("CI_MERGE_REQUEST_SOURCE_PROJECT_PATH", "")
    is_fork = source != get("CI_MERGE_REQUEST_PROJECT_PATH", source)
    branch = get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME") or get("CI_COMMIT_REF_NAME")
    return Origin(
        get("CI_COMMIT_SHA"),
        of_fork(source.rpartition("/")[0] if is_fork else None, branch or get("CI_COMMIT_BRANCH")),
        get("CI_JOB_NAME"),
        None,
        get("CI_JOB_ID"),
        number(get("CI_MERGE_REQUEST_IID")),
        target=get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
        title=get("CI_MERGE_REQUEST_TITLE"),
        trunk=get("CI_DEFAULT_BRANCH"),
        is_trial_merge=get("CI_MERGE_REQUEST_EVENT_TYPE") == "merged_result",
        head=get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"),
        base=get("CI_MERGE_REQUEST_DIFF_BASE_SHA"),
    )


def _buildkite(variables: Variables) -> Origin:
    get = variables.get
    job, commit = get("BUILDKITE_LABEL") or get("BUILDKITE_STEP_KEY"), get("BUILDKITE_COMMIT")
    return Origin(
        None if commit == "HEAD" else commit,
        get("BUILDKITE_BRANCH"),
        _with_shard(job, get("BUILDKITE_PARALLEL_JOB"), get("BUILDKITE_PARALLEL_JOB_COUNT", "")),
        (number(get("BUILDKITE_RETRY_COUNT")) or 0) + 1,
        get("BUILDKITE_BUILD_ID"),
        number(get("BUILDKITE_PULL_REQUEST")),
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
        of_fork(get("CHANGE_FORK"), branch.removeprefix("origin/") or None),
        job_name(job, get("STAGE_NAME")),
        None,
        get("BUILD_TAG") or get("BUILD_NUMBER"),
        number(get("CHANGE_ID")),
        target=get("CHANGE_TARGET"),
        title=get("CHANGE_TITLE"),
    )


def _azure(variables: Variables) -> Origin:
    """Read the variables of Azure Pipelines. A job's display name includes its matrix leg."""
    get = variables.get
    ref, stage = get("BUILD_SOURCEBRANCH", ""), get("SYSTEM_STAGENAME")
    branch = get("SYSTEM_PULLREQUEST_SOURCEBRANCH", ref).removeprefix("refs/heads/")
    is_fork = get("SYSTEM_PULLREQUEST_ISFORK", "").lower() == "true"
    job = get("SYSTEM_JOBDISPLAYNAME") or get("AGENT_JOBNAME")
    # For a repository on GitHub, the id is not the number that people see.
    pull = get("SYSTEM_PULLREQUEST_PULLREQUESTNUMBER") or get("SYSTEM_PULLREQUEST_PULLREQUESTID")
    return Origin(
        get("BUILD_SOURCEVERSION"),
        of_fork("a fork" if is_fork else None, branch or None),
        job_name(get("BUILD_DEFINITIONNAME"), None if stage == "__default" else stage, job),
        number(get("SYSTEM_JOBATTEMPT")),
        get("BUILD_BUILDID"),
        number(pull),
        target=get("SYSTEM_PULLREQUEST_TARGETBRANCH", "").removeprefix("refs/heads/") or None,
        is_trial_merge=ref.startswith("refs/pull/") and ref.endswith("/merge"),
        head=get("SYSTEM_PULLREQUEST_SOURCECOMMITID"),
    )


def _circleci(variables: Variables) -> Origin:
    """Read CircleCI's variables. A retried job has a new id instead of an attempt number."""
    get = variables.get
    job, count = get("CIRCLE_JOB"), get("CIRCLE_NODE_TOTAL", "1")
    return Origin(
        get("CIRCLE_SHA1"),
        of_fork(get("CIRCLE_PR_USERNAME"), get("CIRCLE_BRANCH") or get("CIRCLE_TAG")),
        job if count == "1" else _with_shard(job, get("CIRCLE_NODE_INDEX"), count),
        None,
        get("CIRCLE_BUILD_NUM"),
        # Only a fork's pull request has CIRCLE_PR_NUMBER.
        number(get("CIRCLE_PR_NUMBER") or get("CIRCLE_PULL_REQUEST", "").rpartition("/")[2]),
    )


def _with_shard(job: str | None, index: str | None, count: str) -> str | None:
    """Append a shard such as `1/3` to the job's name, given the service's index from 0."""
    shard = number(index)
    return f"{job} {shard + 1}/{count}".removesuffix("/") if job and shard is not None else job


SERVICES = (
    ("GITHUB_ACTIONS", github.read),
    ("GITLAB_CI", _gitlab),
    ("BUILDKITE", _buildkite),
    ("JENKINS_URL", _jenkins),
    ("JENKINS_HOME", _jenkins),
    ("TF_BUILD", _azure),
    ("CIRCLECI", _circleci),
)
