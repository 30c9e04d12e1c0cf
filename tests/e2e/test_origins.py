"""Which commit, branch and base a run in CI gets."""

import json

import pytest

from whyred.ci.triage.lineage import find_base
from whyred.core import git, origin
from whyred.core.origin.model import Origin


class Build:
    """Trunk is `fork` and then `tip`. A change of two commits, up to `head`, left it at `fork`."""

    def __init__(self, repository):
        self.repository, self.path, self.fork = repository, repository.path, repository.first
        self.tip = repository.commit()
        repository.git("update-ref", "refs/remotes/origin/main", self.tip)
        repository.git("checkout", "--detach", self.fork)
        self.start, self.head = repository.commit(), repository.commit()
        repository.git("checkout", "--detach", self.tip)
        repository.git("merge", "--no-edit", self.head)
        self.merge = repository.git("rev-parse", "HEAD")

    def variables(self, name, branch="topic", source="us/shop", **more):
        head = {"sha": self.head, "ref": branch, "repo": {"full_name": source}}
        pull = {"number": 7, "commits": 2, "head": head, "base": {"sha": self.fork, "ref": "main"}}
        run = {"event": "pull_request", "head_sha": self.head, "head_branch": branch}
        run |= {"head_repository": head["repo"], "pull_requests": [pull]}
        event = {
            "issue_comment": {"issue": {"number": 7, "pull_request": {"url": "u"}}},
            "workflow_run": {"workflow_run": run | more},
            "push": {},
        }.get(name, {"pull_request": pull | more})
        (file := self.repository.project.top / "event.json").write_text(json.dumps(event))
        is_merge = name == "pull_request"
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_REPOSITORY": "us/shop",
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(file),
            "GITHUB_SHA": self.merge if is_merge else self.tip,
            "GITHUB_REF": "refs/pull/7/merge" if is_merge else "refs/heads/main",
            "GITHUB_RUN_ID": "5",
        }

    def origin(self, checkout, *arguments, **more):
        self.repository.git("checkout", "--detach", checkout)
        return origin.origin(self.path, Origin(), self.variables(*arguments, **more))

    def shallow_clone(self, commit):
        self.repository.git("branch", "wanted", commit)
        clone = self.repository.project.top / "clone"
        self.repository.git("clone", "--depth=1", "-b", "wanted", self.path.as_uri(), str(clone))
        return clone


@pytest.fixture
def build(repository):
    return Build(repository)


ON_TRUNK = ["pull_request_target", "workflow_run", "issue_comment"]


@pytest.mark.parametrize("event", [*ON_TRUNK, "pull_request"])
def test_the_commit_that_was_checked_out_is_recorded(build, event):
    branch = None if event == "issue_comment" else "topic"
    for commit, base in ((build.head, build.fork), (build.merge, build.tip)):
        found = build.origin(commit, event)
        assert (found.commit, found.branch, found.pull_request) == (commit, branch, 7)
        assert find_base(build.path, found, build.tip) == base


@pytest.mark.parametrize("event", ON_TRUNK)
def test_a_changes_build_says_nothing_of_trunk_even_if_it_checks_trunk_out(build, event):
    found = build.origin(build.tip, event)
    assert found.commit != build.tip and git.without_edits(found.commit) == build.tip
    assert found.branch != "main" and find_base(build.path, found, build.tip) == build.tip
    without_file = build.variables(event) | {"GITHUB_EVENT_PATH": "missing.json"}
    found = origin.origin(build.path, Origin(), without_file)
    assert found.commit.startswith(f"{build.tip}+") and found.branch != "main"


def test_without_a_checkout_the_event_names_the_commit(build):
    elsewhere = build.repository.project.home
    found = [
        origin.origin(elsewhere, Origin(), build.variables(event)).commit
        for event in ("pull_request_target", "workflow_run", "pull_request", "push")
    ]
    assert found == [build.head, build.head, build.merge, build.tip]


def test_a_workflow_that_follows_a_push_to_trunk_is_trunks(build):
    for commit in (build.fork, build.tip):
        found = build.origin(commit, "workflow_run", "main", event="push", head_sha=build.fork)
        assert (found.commit, found.branch, found.pull_request) == (commit, "main", None)


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target", "workflow_run"])
def test_a_forks_main_is_not_trunk(build, event):
    assert build.origin(build.head, event, "main", "eve/shop").branch == "eve:main"


@pytest.mark.parametrize(("event", "branch"), [("issue_comment", "pull/7"), ("push", None)])
def test_nor_is_a_change_that_the_job_put_on_its_own_main(build, event, branch):
    build.repository.git("checkout", "-B", "main", build.head)
    found = origin.origin(build.path, Origin(), build.variables(event))
    assert (found.commit, found.branch) == (build.head, branch)


@pytest.mark.parametrize(
    ("text", "branch"),
    [
        (
            "GITLAB_CI=1 CI_COMMIT_REF_NAME=main CI_MERGE_REQUEST_PROJECT_PATH=us/shop "
            "CI_MERGE_REQUEST_SOURCE_PROJECT_PATH=eve/shop",
            "eve:main",
        ),
        ("JENKINS_URL=u CHANGE_BRANCH=main CHANGE_FORK=eve", "eve:main"),
        ("BUILDKITE=1 BUILDKITE_BRANCH=main BUILDKITE_PULL_REQUEST=7", "pull/7"),
        (
            "TF_BUILD=True SYSTEM_PULLREQUEST_SOURCEBRANCH=main SYSTEM_PULLREQUEST_ISFORK=True",
            "a fork:main",
        ),
        ("CIRCLECI=true CIRCLE_BRANCH=main CIRCLE_PR_USERNAME=eve", "eve:main"),
    ],
)
def test_a_forks_main_on_other_services(repository, text, branch):
    variables = dict(pair.split("=") for pair in text.split())
    assert origin.origin(repository.path, Origin(), variables).branch == branch


@pytest.mark.parametrize(
    ("event", "commit", "base"),
    [
        ("pull_request", "head", "fork"),
        ("pull_request", "merge", "tip"),
        ("pull_request_target", "merge", "tip"),
        ("issue_comment", "head", "tip"),
    ],
)
def test_a_shallow_clone_finds_its_base(build, event, commit, base):
    clone = build.shallow_clone(getattr(build, commit))
    found = origin.origin(clone, Origin(), build.variables(event))
    assert find_base(clone, found, None) == getattr(build, base)


def test_the_base_of_a_change_of_one_commit_is_its_parent(build):
    build.head, clone = build.start, build.shallow_clone(build.start)
    variables = build.variables("pull_request", commits=1, base={"sha": build.tip})
    assert find_base(clone, origin.origin(clone, Origin(), variables), None) == build.fork


def test_a_head_that_merged_trunk_is_no_trial_merge(build):
    build.repository.git("checkout", "--detach", build.head)
    build.repository.git("merge", "--no-edit", build.tip)
    build.head = build.repository.git("rev-parse", "HEAD")
    clone = build.shallow_clone(build.head)
    variables = build.variables("pull_request", base={"sha": build.tip})
    assert find_base(clone, origin.origin(clone, Origin(), variables), None) == build.tip


def test_a_changes_failure_is_new_and_stays_out_of_trunks_record(build):
    repository = build.repository
    repository.report("--commit", build.fork, "--branch", "main", test_a=None)
    repository.git("checkout", "--detach", build.head)
    repository.project.environment |= build.variables("pull_request_target")
    repository.report(test_a="KeyError: 1")
    assert repository.classes() == ["new"]
    runs = repository.json("history", "test_a")["runs"]
    assert {run["commit"]: run["on_trunk"] for run in runs} == {build.fork: True, build.head: False}
