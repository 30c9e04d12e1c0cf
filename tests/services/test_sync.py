"""`whyred sync`, on the fake GitHub and a real Gitea."""

import itertools
import time
from datetime import UTC, datetime

import pytest
from fake_github import zipped
from repositories import FLAKE, junit

from whyred.ci.history.opening import opened
from whyred.core.errors import OutOfBudget
from whyred.core.settings import Settings
from whyred.forge.connect import ForgeAddress, connected
from whyred.forge.model import Head
from whyred.forge.sync.synchronizer import Synchronizer
from whyred.forge.sync.workflow import catch_up

IDS, START = itertools.count(1), time.time() - 86400
LOG = f"""=== test session starts ===
test_a.py .F
=== short test summary info ===
FAILED test_a.py::test_x - {FLAKE}
=== 1 failed, 1 passed in 3.00s ===
##[error]Process completed with exit code 1.
"""


def moment(minutes):
    return f"{datetime.fromtimestamp(START + 60 * minutes, UTC):%Y-%m-%dT%H:%M:%SZ}"


def build(github, commit, *jobs, branch="main", event="push", owner="o", artifacts=()):
    """Each job is its name, its attempt, the minute at which it starts, and its log if it fails."""
    number = next(IDS)
    run = {"id": number, "name": "CI", "event": event, "head_sha": commit, "head_branch": branch}
    run |= {"status": "completed", "created_at": moment(0), "updated_at": moment(9)}
    run |= {"repository": {"full_name": "o/r"}, "head_repository": {"full_name": f"{owner}/r"}}
    github.lists["/actions/runs"].insert(0, run)
    for name, attempt, minute, log in jobs:
        job = {"id": next(IDS), "name": name, "run_attempt": attempt, "status": "completed"}
        job |= {"started_at": moment(minute), "completed_at": moment(minute + 2)}
        job["conclusion"] = "success" if log is None else "failure"
        github.lists.setdefault(f"/actions/runs/{number}/jobs", []).append(job)
        github.files |= {f"/actions/jobs/{job['id']}/logs": log.encode()} if log else {}
    for name, minute, xml in artifacts:
        artifact = {"id": next(IDS), "name": name, "created_at": moment(minute)}
        github.lists.setdefault(f"/actions/runs/{number}/artifacts", []).append(artifact)
        data = xml if isinstance(xml, bytes) else zipped({"junit.xml": xml})
        github.files[f"/actions/artifacts/{artifact['id']}/zip"] = data
    return run


def flaky_build(github, commit, **options):
    jobs = ("test", 1, 0, LOG), ("lint", 1, 0, None), ("test", 2, 5, None), ("lint", 2, 0, None)
    return build(github, commit, *jobs, **options)


@pytest.mark.github
def test_a_ranking_and_a_triage_from_the_runs_that_github_has(repository, github):
    for _ in range(3):
        flaky_build(github, repository.commit())
    build(github, repository.first, ("test", 1, 0, LOG), event="workflow_run")
    repository.git("switch", "-c", "fix")
    build(github, repository.commit(), ("test", 1, 0, LOG), ("lint", 1, 0, None), owner="stranger")
    done = repository.json("sync")
    assert (done["builds"], done["jobs"], done["files"]) == (4, 11, 4)
    (flaky,) = repository.json("history")["tests"]
    assert (flaky["test"], flaky["failed"], flaky["runs"]) == ("test_a.py::test_x", 3, 6)
    assert repository.classes() == ["flaky"]
    assert "stranger:main" in {
        run["branch"] for run in repository.json("history", "test_x")["runs"]
    }


@pytest.mark.github
def test_no_green_job_but_its_own_retry_cures_a_failure(repository, github):
    head = repository.commit()
    build(
        github, head, ("test", 1, 0, LOG), ("test", 1, 0, None), branch="fix", event="pull_request"
    )
    build(github, head, ("test", 1, 5, None), branch="fix")
    build(github, head, ("test", 1, 9, None), branch="fix", event="merge_group")
    assert repository.json("sync")["builds"] == 2
    assert repository.classes() == ["unknown"] and not repository.json("history")["tests"]


@pytest.mark.github
def test_a_download_that_fails_holds_up_only_its_build(repository, github):
    flaky_build(github, repository.first)
    flaky_build(github, repository.commit())
    github.failures[list(github.files)[-1]] = [(403, {})]
    assert [repository.json("sync")["builds"] for _ in range(3)] == [1, 1, 0]


@pytest.mark.github
def test_a_later_sync_fetches_only_what_has_changed(repository, github):
    flaky_build(github, repository.first)
    run = build(github, repository.commit(), ("test", 1, 0, LOG))
    repository.json("sync")
    assert repository.classes() == ["unknown"]
    listed = github.lists[path := f"/actions/runs/{run['id']}/jobs"]
    retry = {"id": next(IDS), "run_attempt": 2, "conclusion": "success", "started_at": moment(20)}
    listed.append(listed[0] | retry | {"completed_at": moment(22)})
    run["updated_at"], github.asked = moment(22), []
    assert repository.json("sync")["jobs"] == 1
    assert [each for each in github.asked if each.endswith(("/jobs", "/logs"))] == [path]
    assert repository.classes() == []


@pytest.mark.github
def test_artifacts_go_to_their_jobs_and_what_is_lost_blocks(repository, github):
    jobs = [(f"test ({version})", 1, 0, None) for version in ("3.11", "3.12")]
    names = "junit-3.11", "junit-3.12", "junit", "wheel"
    artifacts = [(name, 1, junit(**{f"test_{n}": None})) for n, name in enumerate(names)]
    build(github, repository.first, *jobs, ("docs", 1, 10, ""), artifacts=artifacts)
    (note,) = repository.json("sync")["notes"]
    assert "junit matches no single job" in note
    assert repository.json("history", "test_1")["runs"][0]["job"] == "CI / test (3.12)"
    assert sum(path.endswith("/zip") for path in github.asked) == 2
    assert (
        repository.classes() == ["unknown"]
        and repository.answer["failures"][0]["job"] == "CI / docs"
    )


@pytest.mark.github
def test_a_sync_that_was_refused_goes_on_later_and_shows_no_token(repository, github):
    flaky_build(github, repository.first)
    (log,) = github.files
    github.failures[log] = [
        (502, {}),
        (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 2**32}),
    ]
    done = repository.whyred("sync")
    assert done.returncode == 2 and "rate limit" in done.stderr and github.TOKEN not in done.stderr
    repository.json("sync")
    assert repository.json("history")["tests"][0]["runs"] == 2


@pytest.mark.github
def test_statuses_and_other_apps_check_runs(repository, github):
    commit = repository.first
    github.lists["/commits"] = [{"sha": commit}]
    status = {"context": "ci/a", "state": "failure", "created_at": moment(1)}
    github.lists[f"/commits/{commit}/statuses"] = [status]
    github.lists[f"/commits/{commit}/check-runs"] = [
        {"name": slug, "conclusion": "cancelled", "completed_at": moment(1), "app": {"slug": slug}}
        for slug in ("other", "github-actions")
    ]
    assert repository.json("sync")["statuses"] == 2
    assert repository.classes() == ["unknown", "cancelled"]


@pytest.mark.github
def test_an_artifact_that_is_not_a_zip_is_read(repository, github):
    report = junit(test_x="KeyError: 'total'").encode()
    artifacts = [("junit.xml", 1, report), ("report.html", 1, b"<html><p>1 failed</html>")]
    for commit in (repository.first, repository.commit()):
        build(github, commit, ("test", 1, 0, "Running the tests"), artifacts=artifacts)
    assert repository.json("sync")["files"] == 2
    assert repository.classes() == ["broken-trunk"]


@pytest.mark.github
@pytest.mark.parametrize("is_stored_by_title", [False, True])
def test_a_run_with_a_title_is_named_by_its_workflow(repository, github, is_stored_by_title):
    runs = [flaky_build(github, repository.commit()) for _ in range(3)]
    for n, run in enumerate(runs):
        run["name"] = f"Change {n} by @author"
    if is_stored_by_title:
        repository.json("sync")
    for run in runs:
        run["display_title"] = run["name"]
    repository.json("sync")
    assert {run["job"] for run in repository.json("history", "test_x")["runs"]} == {"CI / test"}
    assert repository.json("history")["tests"][0]["runs"] == 6
    assert github.asked.count("/actions/workflows/1") == 1
    assert sum(path.endswith("/logs") for path in github.asked) == 3


@pytest.fixture
def syncer(repository, github, monkeypatch):
    monkeypatch.setenv("WHYRED_TOKEN", github.TOKEN)
    with (
        connected(ForgeAddress("github", github.url, "o/r"), print) as forge,
        opened(None, repository.path, create=True) as store,
    ):
        yield Synchronizer(forge, store, repository.path, Settings())


@pytest.mark.github
def test_scheduled_runs_do_not_hide_the_build_of_an_idle_tip(repository, github, syncer):
    github.most_found = 4
    build(github, repository.first, ("test", 1, 0, None))["conclusion"] = "success"
    for _ in range(5):
        build(github, repository.first, event="schedule")
    (check,) = syncer.sync_commit(Head(repository.first, "main")).checks
    assert (check.name, check.conclusion) == ("CI / test", "passed")


@pytest.mark.github
def test_a_sync_advances_however_little_time_each_turn_has(github, syncer):
    def stop():
        raise OutOfBudget

    github.most_found = 4
    for n in range(12):
        run = build(github, f"{n:040}", ("test", 1, 0, None), event="status" if n % 6 else "push")
        run["created_at"] = moment(n - 600)
    for _ in range(8):
        github.asked.clear()
        catch_up(syncer, stop)
        assert github.asked.count("/actions/runs") <= 5  # The whole list has six pages.
    assert syncer.summary.builds == 2
    assert github.asked == ["/actions/runs"]  # All but the last day is done.


@pytest.mark.gitea
def test_statuses_from_gitea_join_the_jobs_own_reports(repository, gitea):
    gitea.post("/user/repos", json={"name": "shop", "default_branch": "main"}).raise_for_status()
    remote = gitea.address.replace("//", f"//bot:{gitea.token}@").replace("api/v1", "bot/shop.git")
    repository.git("remote", "add", "origin", remote)
    repository.report("--job", "unit", test_x="KeyError: 'total'")
    repository.git("switch", "-c", "fix")
    head = repository.commit()
    repository.report("--job", "unit", test_x="KeyError: 'total'")
    repository.git("push", "origin", "main", "fix")
    pull = {"head": "fix", "base": "main", "title": "Mend"}
    repository.project.wait_for(lambda: gitea.post("/repos/bot/shop/pulls", json=pull).is_success)

    def say(context, state):
        body = {"context": context, "state": state}
        gitea.post(f"/repos/bot/shop/statuses/{head}", json=body).raise_for_status()

    def sync():
        return repository.json("sync", "--forge-url", gitea.address)["statuses"]

    repository.project.environment["GITEA_TOKEN"] = gitea.token
    for n in range(52):  # More than a page
        say(f"check {n}", "success")
    say("unit", "failure")
    say("lint", "failure")
    assert (sync(), sync()) == (54, 0)
    assert repository.classes() == ["unknown", "broken-trunk"]
    say("lint", "pending")
    say("lint", "success")
    assert sync() == 1 and repository.classes() == ["broken-trunk"]
