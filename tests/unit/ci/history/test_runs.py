"""Where a run's commit, branch, job and build come from."""

import pytest

from whyred.core import origin
from whyred.core.origin.model import Origin

SERVICES = [
    "GITHUB_ACTIONS=true GITHUB_SHA=c GITHUB_HEAD_REF=fix GITHUB_REF=refs/pull/7/merge "
    "GITHUB_REF_NAME=7/merge GITHUB_WORKFLOW=CI GITHUB_JOB=unit GITHUB_RUN_ATTEMPT=2 "
    "GITHUB_RUN_ID=b GITHUB_BASE_REF=dev",
    "GITLAB_CI=true CI_COMMIT_SHA=c CI_COMMIT_REF_NAME=fix CI_JOB_NAME=unit CI_JOB_ID=b "
    "CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_TARGET_BRANCH_NAME=dev",
    "BUILDKITE=true BUILDKITE_COMMIT=c BUILDKITE_BRANCH=fix BUILDKITE_LABEL=unit "
    "BUILDKITE_RETRY_COUNT=1 BUILDKITE_BUILD_ID=b BUILDKITE_PULL_REQUEST=7 "
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH=dev "
    "BUILDKITE_PARALLEL_JOB=0 BUILDKITE_PARALLEL_JOB_COUNT=4",
    "JENKINS_URL=u GIT_COMMIT=c BRANCH_NAME=PR-7 CHANGE_BRANCH=fix JOB_NAME=shop/PR-7 "
    "STAGE_NAME=unit BUILD_TAG=b CHANGE_ID=7 CHANGE_TARGET=dev",
]
JOBS = [("CI / unit", 2), ("unit", None), ("unit 1/4", 2), ("shop / unit", None)]


@pytest.mark.parametrize(("text", "job"), list(zip(SERVICES, JOBS, strict=True)))
def test_the_run_comes_from_flags_else_from_the_service(tmp_path, text, job):
    variables = dict(pair.split("=") for pair in text.split())
    found = origin.origin(tmp_path, Origin(), variables)
    assert (found.commit, found.branch, found.build) == ("c", "fix", "b")
    assert (found.pull_request, found.target, (found.job, found.attempt)) == (7, "dev", job)
    other = origin.origin(tmp_path, Origin("other", job="mine"), variables)
    assert (other.commit, other.job, other.branch, other.pull_request) == (
        "other",
        "mine",
        None,
        None,
    )
