"""The bot's bad days, and the two ways to run it."""

import hmac
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from forges import SERVICES
from projects import TOP
from servers import served

from whyred.core.errors import UsageError
from whyred.forge.clients import events
from whyred.forge.model import ForgeEvent

SECRET = "a secret of some length"


def is_killed(stage, number, step):
    stage.project.environment["KILL_AT"] = str(step)
    done = stage.project.run(*stage.bot(number))
    del stage.project.environment["KILL_AT"]
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return bool(done.returncode)


def at_each_step(stage, prepare, *, keeps_store):
    """Yields each pull request on which the bot was killed, and then took another turn."""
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


@pytest.mark.parametrize("keeps_store", [True, False], ids=["kept", "lost"])
def test_a_kill_at_each_step_of_a_merge(stage, keeps_store):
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
        assert stage.project.run(*stage.bot(number)).returncode == 2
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
    assert on_github.project.run(*on_github.bot(ready)).returncode == 2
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
    assert "on trunk, cannot use whyred.toml" in on_github.project.run(*on_github.bot()).stderr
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
    stage.ask("PATCH", f"/pulls/{number}", base="release")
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


def deliver(client, kind, body, secret=SECRET):
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    headers = {"X-Hub-Signature-256": signature}
    reply = client.post(f"/webhooks/{kind}", content=body, headers=headers)
    return reply.json().get("status") or reply.status_code


def test_a_server_takes_only_signed_webhooks_and_believes_none(stage):
    stage.project.environment["WHYRED_WEBHOOK_SECRET"] = SECRET
    good, number = stage.on_trunk(), stage.propose()
    comment = {"body": "/whyred merge", "user": {"login": "author"}}
    event = {"issue": {"number": number, "pull_request": {}}, "comment": comment}
    body = json.dumps(event | {"repository": {"full_name": stage.name}}).encode()
    with served(stage.project, "--bot", "--poll", "1h") as server:
        stage.project.wait_for(lambda: stage.tip("viable/strict") == good)
        assert deliver(server, stage.KIND, body, "another secret") == 401
        assert server.post(f"/webhooks/{stage.KIND}", content=body).status_code == 401
        assert deliver(server, stage.KIND, body.replace(b"full_name", b"other")) == "ignored"
        stage.say(number, "/whyred help")
        assert [deliver(server, stage.KIND, body) for _ in range(2)] == ["accepted", "duplicate"]
        stage.project.wait_for(lambda: stage.replies(number))
    assert len(stage.replies(number)) == 1 and not stage.is_merged(number)
    assert SECRET not in server.log and stage.token not in server.log


def test_a_server_makes_up_for_lost_webhooks(stage):
    good, number = stage.on_trunk(), stage.propose()
    with served(stage.project, "--bot", "--poll", "0.5s"):
        stage.project.wait_for(lambda: stage.tip("viable/strict") == good)
        stage.say(number, "/whyred merge")
        stage.project.wait_for(lambda: "**Merged**" in "".join(stage.replies(number)))


@pytest.mark.gitea
def test_giteas_own_webhooks(on_gitea):
    stage, good = on_gitea, on_gitea.on_trunk()
    stage.project.environment["WHYRED_WEBHOOK_SECRET"] = SECRET
    with served(stage.project, "--bot", "--poll", "1h") as server:
        stage.project.wait_for(lambda: stage.tip("viable/strict") == good)
        url = f"{server.base_url}webhooks/gitea"
        config = {"url": url, "content_type": "json", "secret": SECRET}
        kinds = ["push", "pull_request", "issue_comment", "status"]
        stage.ask("POST", "/hooks", type="gitea", active=True, events=kinds, config=config)
        number = stage.propose()
        stage.project.wait_for(lambda: "can merge" in "".join(stage.comments(number, "triage")))
        stage.say(number, "/whyred merge")
        stage.project.wait_for(lambda: "**Merged**" in "".join(stage.replies(number)))
        stage.ci(landed := stage.tip(), "main")
        stage.project.wait_for(lambda: stage.tip("viable/strict") == landed)
    assert stage.times_landed(number) == 1


@pytest.mark.github
def test_octokits_examples():
    groups = json.loads((SERVICES / "webhooks.json").read_text())
    examples = [(group["name"], each) for group in groups for each in group["examples"]]
    assert len(examples) > 300
    for name, payload in examples:
        found = events.parse(json.dumps(payload).encode())
        repository = payload.get("repository", {}).get("full_name")
        if name.startswith("pull_request"):
            assert found == ForgeEvent(repository, pull=payload["pull_request"]["number"])
        elif name in events.COMMITS:
            assert found == ForgeEvent(repository, commit=payload[name]["head_sha"])
        elif name == "status" or (name == "push" and not payload["deleted"]):
            assert found == ForgeEvent(repository, commit=payload.get("sha") or payload["after"])
        elif name in ("issue_comment", "issues"):
            assert bool(found) == ("pull_request" in payload["issue"])
        elif name in ("star", "release"):
            assert found is None


def test_the_signature_of_githubs_manual_and_odd_events():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    for signature, expected in ((f"sha256={digest}", True), (digest, False), ("é", False)):
        assert (
            events.is_signed(b"Hello, World!", signature, "It's a Secret to Everybody") is expected
        )
    event = '{"repository": {"full_name": "o/r"}, "pull_request": {"number": 3}}'
    assert events.parse(event.encode("utf-8-sig")) == ForgeEvent("o/r", pull=3)
    for odd in (b"[]", b'{"repository": {"full_name": "o/r"}, "after": "--upload-pack=x"}'):
        assert events.parse(odd) is None
    with pytest.raises(UsageError, match="not JSON"):
        events.parse(b"[" * 100_000)


@pytest.mark.github
def test_the_example_workflows_and_the_action_pass_actionlint(tmp_path):
    places = f"{os.environ['PATH']}{os.pathsep}{SERVICES}/actionlint/bin"
    (folder := tmp_path / ".github" / "workflows").mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(TOP / "action.yml", tmp_path)
    for path in (TOP / "examples" / "workflows").glob("*.yml"):  # As local, its inputs are checked.
        (folder / path.name).write_text(path.read_text().replace("OWNER/whyred@VERSION", "./"))
    command = [shutil.which("actionlint", path=places), "-verbose"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Linting 3 files" in done.stderr, done.stdout + done.stderr
    # GitHub blocks this event by default in public repositories.
    assert not any("pull_request_target" in path.read_text() for path in folder.iterdir())


@pytest.mark.github
def test_the_action_takes_a_turn_prunes_and_keeps_two_caches(on_github):
    number, variables = on_github.propose(), on_github.project.environment
    scripts = re.findall(r"run: \|\n((?: {8}.*\n)+)", (TOP / "action.yml").read_text())
    _, turn, prune, delete = map(textwrap.dedent, scripts)
    variables |= {"GITHUB_EVENT_PATH": on_github.bot(number)[-1], "DRY_RUN": "true"}
    (folder := on_github.project.top / "whyred-bot").mkdir()
    (folder / "bin").symlink_to(SERVICES.with_name("bin"))
    variables |= {"RUNNER_TEMP": str(folder.parent), "WHYRED_DB": ""}
    done = on_github.project.run("bash", "-ec", turn)
    assert "would post the triage" in done.stdout, done.stderr
    assert "Removed 0 runs" in on_github.project.run("bash", "-ec", prune).stdout
    (gh := folder / "gh").write_text('#!/bin/sh\n[ "$2" = list ] && seq 4 || echo "$@"')
    gh.chmod(0o755)
    done = on_github.project.run("bash", "-ec", f'PATH="{folder}:$PATH"\n{delete}')
    assert done.stdout == "cache delete 3\ncache delete 4\n"
