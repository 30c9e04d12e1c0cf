"""The bot in a server with webhooks, and in a GitHub Actions workflow."""

import hmac
import json
import os
import re
import shutil
import subprocess
import textwrap

import pytest
from forges import SERVICES
from projects import TOP
from servers import served

from whyred.forge.clients import events
from whyred.forge.model import ForgeEvent

SECRET = "a secret of some length"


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
    assert done.returncode == 0 and "Linting 4 files" in done.stderr, done.stdout + done.stderr
    # GitHub blocks this event by default in public repositories.
    assert not any("pull_request_target" in path.read_text() for path in folder.iterdir())


@pytest.mark.github
def test_the_action_takes_a_turn_prunes_and_keeps_two_caches(on_github):
    number, variables = on_github.propose(), on_github.project.environment
    scripts = re.findall(r"run: \|\n((?: {8}.*\n)+)", (TOP / "action.yml").read_text())
    _, investigate, turn, prune, delete = map(textwrap.dedent, scripts)
    variables |= {"GITHUB_EVENT_PATH": on_github.bot(number)[-1], "DRY_RUN": "true"}
    (folder := on_github.project.top / "whyred-bot").mkdir()
    (folder / "bin").symlink_to(SERVICES.with_name("bin"))
    variables |= {"RUNNER_TEMP": str(folder.parent), "WHYRED_DB": ""}
    done = on_github.project.run("bash", "-ec", turn)
    assert "would post the triage" in done.stdout, done.stderr
    assert on_github.project.run("bash", "-ec", investigate).returncode == 0
    assert "asked for nothing" in (folder.parent / "investigation.json").read_text()
    assert "Removed 0 runs" in on_github.project.run("bash", "-ec", prune).stdout
    (gh := folder / "gh").write_text('#!/bin/sh\n[ "$2" = list ] && seq 4 || echo "$@"')
    gh.chmod(0o755)
    done = on_github.project.run("bash", "-ec", f'PATH="{folder}:$PATH"\n{delete}')
    assert done.stdout == "cache delete 3\ncache delete 4\n"
