"""What every `Forge` must do. It runs in memory, and under their markers on Gitea and on GitHub."""

import dataclasses
import io
import time

import pytest
from msgspec.structs import replace

from whyred.forge.connect import PROVIDERS
from whyred.forge.model import STATUS_NAME, Head
from whyred.forge.protocol import ForgeError, MergeNotReady

DAY_AGO = time.time() - 86400


@pytest.fixture(
    params=[
        "in_memory",
        pytest.param("on_github", marks=pytest.mark.github),
        pytest.param("on_gitea", marks=pytest.mark.gitea),
    ]
)
def stage(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def forge(stage, monkeypatch):
    monkeypatch.setenv("WHYRED_TOKEN", stage.token)
    unspaced = dataclasses.replace(PROVIDERS["github"], write_spacing=0)
    monkeypatch.setitem(PROVIDERS, "github", unspaced)
    with stage.connect() as forge:
        yield forge


def test_the_repository_and_its_people(stage, forge):
    assert (forge.repository, forge.trunk, forge.login) == (stage.name, "main", "bot")
    assert forge.token() == stage.token and stage.name in forge.url
    assert stage.tip() in stage.git("ls-remote", forge.clone_url(forge.repository))
    assert [forge.may_write(user) for user in ("author", "stranger", "")] == [True, False, False]
    assert not forge.is_member("no/team", "author")


def test_a_review_and_a_comment_belong_to_the_head_of_their_time(stage, forge):
    number = stage.propose()
    (pull,), first = forge.pulls(), stage.head(number)
    assert (pull.number, pull.author, pull.target, pull.state) == (number, "author", "main", "open")
    assert pull.as_head() == Head(first, stage.branches[number], number)
    assert pull.as_head() in forge.heads(DAY_AGO)
    stage.say(number, "Ready.")
    (comment,) = forge.comments(number)
    assert forge.was_pushed_before(pull, comment)

    second = stage.push(number)
    stage.review(number, event=stage.OBJECT)
    pull = forge.pull(number)
    assert pull.head == second and forge.commit_count(number) == 2
    assert not forge.was_pushed_before(pull, comment)
    reviews = [(each.author, each.commit) for each in forge.reviews(pull)]
    assert reviews == [("reviewer", first), ("reviewer", second)]
    assert forge.reviews(pull)[-1].kind == "objection"

    assert forge.retargeted_at(number) == 0
    stage.git("push", "origin", f"{stage.tip()}:refs/heads/release")
    stage.settle("release")
    stage.retarget(number, "release")
    assert forge.pull(number).target == "release"
    assert forge.retargeted_at(number) >= comment.created


def test_the_pull_request_of_a_commit(stage, forge):
    direct, number = stage.tip(), stage.propose()
    forge.merge(forge.pull(number), "squash", "Change", "")
    assert forge.merged_as(stage.tip()).number == number and forge.merged_as(direct) is None


def test_comments_issues_and_the_bots_own_pull_requests(stage, forge):
    number = stage.propose(is_approved=False)
    stage.say(number, "First")
    forge.comment(number, "Second")
    forge.edit_comment(forge.comments(number)[-1], "Second, edited")
    issue = forge.open_issue("Flaky", "It flakes.")
    forge.comment(issue.number, "Third")
    found = forge.comments_since(DAY_AGO)
    assert [(each.pull, each.author, each.body) for each in found] == [
        (number, "author", "First"),
        (number, "bot", "Second, edited"),
        (None, "bot", "Third"),
    ]
    assert found[0].id < found[1].id and forge.comments(number) == found[:2]
    assert not forge.comments_since(time.time() + 3600)

    stage.git("push", "origin", f"{stage.head(number)}:refs/heads/ours")
    stage.settle("ours")
    assert "ours" in forge.new_pull_link("ours", "main")
    ours = forge.open_pull("ours", "main", "Proposal", "Please.")
    forge.edit_issue(issue, "Fixed", "It passes.", is_open=False)
    assert [(i.number, i.title, i.body, bool(i.closed), i.is_pull) for i in forge.own_issues()] == [
        (issue.number, "Fixed", "It passes.", True, False),
        (ours.number, "Proposal", "Please.", False, True),
    ]
    forge.edit_issue(forge.own_issues()[-1], "Proposal", "No longer.", is_open=False)
    assert forge.pull(ours.number).state == "closed"


def test_statuses_keep_their_earlier_states(stage, forge):
    commit = stage.tip()
    stage.status(commit, "docs", "failure")
    forge.set_status(commit, "pending", "Waiting.", "https://example.invalid/1")
    forge.set_status(commit, "success", "Done.", "https://example.invalid/1")
    found = sorted(forge.statuses(commit), key=lambda each: each.id)
    assert [(each.name, each.conclusion, each.description, bool(each.ended)) for each in found] == [
        ("docs", "failed", "", True),
        (STATUS_NAME, "pending", "Waiting.", False),
        (STATUS_NAME, "passed", "Done.", True),
    ]


def test_a_merge_needs_the_expected_head_and_the_required_checks(stage, forge):
    number = stage.propose()
    stale, head = forge.pull(number), stage.push(number)
    with pytest.raises(ForgeError) as refusal:
        forge.merge(stale, "squash", "Title", "Body")
    assert refusal.value.is_refusal
    stage.require("docs")
    with pytest.raises(MergeNotReady):
        forge.merge(forge.pull(number), "squash", "Title", "Body")

    stage.status(head, "docs", "success")
    assert forge.merge(forge.pull(number), "squash", "Title", "Body") == "merged"
    pull = forge.pull(number)
    assert (pull.state, pull.landed) == ("merged", stage.tip()) and not forge.pulls()
    assert stage.git("log", "-1", "--format=%s|%b", pull.landed).startswith("Title|Body")
    assert not (forge.merge_queue and forge.merge_queue.contains(number))


def test_builds_give_each_attempt_with_its_log_and_reports(stage, forge):
    if not (builds := forge.builds):
        pytest.skip("this forge's CI reports only through statuses")
    commit = stage.on_trunk(test_x=None)
    stage.ci(commit, "main", test_x="KeyError: 'total'")
    (build,) = builds.on_commit(commit)
    assert [*builds.search(DAY_AGO)] == [[build]] and not [*builds.search(time.time() + 3600)]
    assert (build.workflow, build.head, build.conclusion) == ("CI", Head(commit, "main"), "failed")
    assert build.is_finished and build.is_evidence and not build.tests_merge
    jobs = sorted(builds.jobs(build), key=lambda job: job.attempt)
    assert [(job.attempt, job.conclusion) for job in jobs] == [(1, "passed"), (2, "failed")]

    builds.save_log(jobs[-1], log := io.BytesIO(), 1000)
    builds.save_artifact(artifact := builds.artifacts(build)[-1], report := io.BytesIO(), 1000)
    assert log.getvalue() == b"Running the tests\n" and b"KeyError" in report.getvalue()
    with pytest.raises(ForgeError) as error:
        builds.save_artifact(artifact, io.BytesIO(), 1)
    assert error.value.status == 413

    builds.rerun(replace(jobs[-1], build=build.id))
    assert not builds.on_commit(commit)[0].is_finished
