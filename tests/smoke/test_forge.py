"""One real run each of `sync` and `bot`, against a stub with one commit that has passed."""

import json

import pytest
from forges import serving


@pytest.fixture
def stubbed(repository):
    commit, remote = repository.first, str(repository.project.top / "remote.git")
    repository.git("clone", "--bare", ".", remote)
    status = {"id": 1, "context": "test", "state": "success", "created_at": "2026-01-01T00:00:00Z"}
    replies = {
        "": {"default_branch": "main", "clone_url": remote},
        "/user": {"login": "bot"},
        "/actions/runs": {"total_count": 0, "workflow_runs": []},
        "/commits": [{"sha": commit}],
        f"/commits/{commit}/statuses": [status],
        f"/commits/{commit}/check-runs": {"total_count": 0, "check_runs": []},
        **{path: [] for path in ("/pulls", "/issues", "/issues/comments")},
    }

    def answer(asked):
        return 200, {}, json.dumps(replies[asked.path.removeprefix("/repos/o/r")]).encode()

    with serving(answer) as url:
        variables = {"GITHUB_API_URL": url, "GITHUB_REPOSITORY": "o/r", "GITHUB_TOKEN": "a-token"}
        repository.project.environment |= variables
        yield remote


def test_sync_stores_a_status(repository, stubbed):
    assert repository.json("sync")["statuses"] == 1


def test_the_bot_moves_the_known_good_branch(repository, stubbed):
    done, commit = repository.json("bot"), repository.first
    assert done["deeds"] == [{"what": f"move viable/strict to {commit[:8]}", "pull_request": None}]
    assert commit in repository.git("ls-remote", stubbed, "viable/strict")
