"""The bot when it is killed, when the forge fails, and when things change under it."""

import itertools
import shlex
import signal
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


def is_killed(stage, number, step):
    stage.project.environment["KILL_AT"] = str(step)
    done = stage.run_bot(number)
    del stage.project.environment["KILL_AT"]
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return bool(done.returncode)


def at_each_step(stage, prepare, *, keeps_store):
    """Yield each pull request after the bot was killed on it and took another turn."""
    stage.require("whyred")
    for step in itertools.count():
        was_killed = is_killed(stage, number := prepare(), step)
        if not keeps_store:
            stage.lose_the_store()
        stage.turn(number)
        yield number
        if not was_killed:
            assert step >= 8
            return


def test_a_kill_at_each_step_of_a_merge(stage):
    keeps_store = stage.KIND == "gitea"  # On Actions, a killed bot does not save its cache.
    stage.on_trunk({"whyred.toml": "bot.test-merge = false"})

    def prepare():
        stage.say(number := stage.propose(), "/whyred merge")
        return number

    for number in at_each_step(stage, prepare, keeps_store=keeps_store):
        progress, answer = stage.replies(number)
        assert "Merging" in progress and "**Merged**" in answer and stage.tip() in answer
    assert {stage.times_landed(number) for number in stage.branches} == {1}
    assert stage.tickets()[-1].approvers == ("reviewer",)


@pytest.mark.github
@pytest.mark.timeout(600)
def test_a_kill_at_each_step_of_a_revert(on_github):
    on_github.on_trunk({"whyred.toml": "bot.test-merge = false"})

    def prepare():
        on_github.command(number := on_github.propose(), "merge")
        on_github.say(number, '/whyred revert -m "why not" -c weird')
        return number

    before = on_github.git("ls-tree", on_github.tip())
    for number in at_each_step(on_github, prepare, keeps_store=True):
        assert sum("**Reverted**" in each for each in on_github.replies(number)) == 1
        assert on_github.git("ls-tree", on_github.tip()) == before


@pytest.mark.github
def test_a_merge_whose_answer_is_lost_or_whose_lists_are_partial(on_github):
    stage, fake = on_github, on_github.fake
    stage.say(number := stage.propose(), "/whyred merge")
    for path, status in ((f"/pulls/{number}/reviews", 200), (f"/pulls/{number}/merge", 502)):
        fake.failures[path] = [(status, {})]
        assert stage.run_bot(number).returncode == 2
        assert not stage.is_merged(number)
    assert fake.asked.count(f"/pulls/{number}/merge") == 1
    stage.turn(number)
    assert stage.times_landed(number) == 1 and "**Merged**" in stage.replies(number)[-1]


@pytest.mark.github
@pytest.mark.parametrize(("workflow", "later"), [(1, "skipped"), (2, "success")])
def test_a_later_build_does_not_hide_one_that_is_running(on_github, workflow, later):
    number = on_github.propose()
    on_github.build(on_github.head(number), "slow", None)
    on_github.build(on_github.head(number), "slow", later, workflow)
    on_github.command(number, "merge")
    assert on_github.verdict(number) == "pending" and not on_github.is_merged(number)


@pytest.mark.github
def test_a_cancel_that_comes_during_the_turn_is_heard(on_github):
    first, second = numbers = on_github.propose(), on_github.propose()
    for number in numbers:
        on_github.say(number, "/whyred merge")
    url = f"{on_github.fake.url}/repos/o/r/issues/{second}/comments"
    headers = {"Authorization": f"Bearer {on_github.token}", "Sudo": "author"}
    post = f"post({url!r}, headers={headers}, json={{'body': '/whyred cancel'}}, trust_env=False)"
    cancel = shlex.join([sys.executable, "-c", f"import httpx2; httpx2.{post}"])
    on_github.project.environment["BEFORE_MERGE"] = cancel
    on_github.turn()
    assert on_github.is_merged(first) and not on_github.is_merged(second)


@pytest.mark.github
def test_a_commit_that_skips_a_red_job_is_not_known_good(on_github):
    good = on_github.on_trunk()
    on_github.on_trunk(test_x="KeyError: 'x'")
    docs = on_github.repository.commit()
    on_github.git("push", "origin", "HEAD:main")
    on_github.build(docs, "docs", "success", event="push")
    on_github.turn()
    assert on_github.tip("viable/strict") == good


@pytest.mark.github
def test_trouble_with_one_pull_request_holds_up_no_other(on_github):
    odd, refused, ready = (on_github.propose() for _ in range(3))
    on_github.fake.failures[f"/pulls/{odd}/reviews"] = [(200, {})] * 9
    on_github.fake.failures["/collaborators/stranger/permission"] = [(403, {})] * 9
    for number, user in ((odd, "author"), (refused, "stranger"), (ready, "author")):
        on_github.say(number, "/whyred merge", user)
    assert on_github.run_bot(ready).returncode == 2
    assert [on_github.is_merged(each) for each in (odd, refused, ready)] == [False, False, True]
    assert "403" in on_github.replies(refused)[-1]


@pytest.mark.github
def test_a_mistake_in_the_settings_is_refused_and_can_be_reverted(on_github):
    number = on_github.propose({"whyred.toml": "bot.test_merge = true"})
    on_github.git("switch", "--detach", on_github.tip())
    assert "test_merge" in on_github.command(number, "merge") and not on_github.is_merged(number)
    on_github.say(number, '/whyred merge -f "it is fine"')
    on_github.turn(number)
    on_github.say(number, '/whyred revert -m "it was not" -c weird')
    assert "on trunk, cannot use whyred.toml" in on_github.run_bot().stderr
    assert [each.result for each in on_github.tickets()] == ["refused", "merged", "reverted"]
    on_github.turn()


def test_a_revert_waits_for_the_checks_that_protection_wants(stage):
    stage.command(number := stage.propose(), "merge")
    stage.require("other")
    stage.command(number, 'revert -m "it broke" -c weird')
    ticket = stage.tickets()[-1]
    assert not ticket.result
    stage.status(ticket.candidate, "other", "success")
    stage.until(lambda: stage.tickets()[-1].result, number)
    assert stage.tickets()[-1].result == "reverted"


def test_approvals_do_not_follow_to_another_branch(stage):
    number = stage.propose()
    stage.git("push", "origin", f"{stage.tip()}:refs/heads/release")
    stage.settle("release")
    stage.retarget(number, "release")
    stage.pass_time()
    assert "for another branch" in stage.command(number, "merge")


@pytest.mark.gitea
def test_giteas_long_lists_are_read_to_their_end(on_gitea):
    stage, number = on_gitea, on_gitea.propose(is_approved=False)
    for n in range(55):
        stage.say(number, f"Remark {n}")
        stage.review(number, event="APPROVED" if n < 54 else "REQUEST_CHANGES")
    stage.push(number)
    stage.test(number)
    assert "asked for changes" in stage.command(number, "merge")
    stage.review(number)
    assert "**Merged**" in stage.command(number, "merge")


@pytest.mark.github
def test_an_app_and_a_team(on_github):
    key, fake = rsa.generate_private_key(65537, 2048), on_github.fake
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    pem = key.private_bytes(*form, serialization.NoEncryption()).decode()
    on_github.on_trunk({"whyred.toml": '[[bot.rules]]\napprovers = ["o/core"]'})
    number = on_github.propose()
    fake.app_key, fake.login = key.public_key(), "whyred[bot]"
    on_github.project.environment |= {"WHYRED_APP_ID": "12", "WHYRED_APP_KEY": pem}
    on_github.project.environment["GITHUB_TOKEN"] = "not this one"
    assert "needs approval" in on_github.command(number, "merge")
    fake.teams["core"] = {"reviewer"}
    assert "**Merged**" in on_github.command(number, "merge") and on_github.notice(number)
