"""A repository on a forge, with its people, its CI and its bot.

`author` and `reviewer` may write to it, and `stranger` may not.
"""

import json
import re
import shutil
import signal
import sys
import time
import uuid
from contextlib import nullcontext

import httpx2
import pytest
from fake_github import zipped
from forking import run_forked
from memory_forge import CONCLUSIONS, MemoryForge
from repositories import FLAKE, junit

from whyred.ci.history.database import Store
from whyred.ci.history.model import StoredDiagnosis
from whyred.ci.history.opening import opened
from whyred.ci.history.writing import add_diagnosis
from whyred.forge.bot.queue import branches
from whyred.forge.bot.workflow import Turn, take_turn
from whyred.forge.connect import ForgeAddress, connected
from whyred.forge.ledger import TICKETS
from whyred.forge.model import ForgeEvent, Head

# The real command. It does not space its writes, and may be killed just before or after one.
# Unless a test says otherwise, it does not wait to see if CI runs on the queue's branch.
WHYRED = """
import dataclasses, itertools, os, signal
from whyred.frontends import cli
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.queue import branches
from whyred.forge.connect import PROVIDERS

def step(steps=itertools.count()):
    if str(next(steps)) == os.environ.get("KILL_AT"):
        os.kill(os.getpid(), signal.SIGKILL)

def do(context, what, pull, action, do=BotContext.perform):
    step()
    if what.startswith("merge "):
        os.system(os.environ.get("BEFORE_MERGE", ""))
    result = do(context, what, pull, action)
    step()
    return result

BotContext.perform = do
branches.CI_STARTS_WITHIN = int(os.environ.get("CI_STARTS_WITHIN", -60))
PROVIDERS["github"] = dataclasses.replace(PROVIDERS["github"], write_spacing=0)
cli.main()
"""
TIMES = "created_at", "updated_at"
COMMAND = sys.executable, "-c", WHYRED


class Stage:
    def __init__(self, repository, name, remote):
        self.repository, self.project, self.git = repository, repository.project, repository.git
        self.name, self.branches = name, {}
        self.git("remote", "add", "origin", remote)
        self.git("push", "origin", "main")

    def tip(self, branch="main"):
        self.git("fetch", "--prune", "origin")
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/remotes/origin/{branch}")

    def subjects(self):
        return self.git("log", "--first-parent", "--format=%s", self.tip()).splitlines()

    def on_trunk(self, files=(), **tests):
        self.git("switch", "--detach", self.tip())
        commit = self.repository.commit(files)
        self.git("push", "origin", "HEAD:main")
        self.ci(commit, "main", **tests)
        return commit

    def ci(self, commit, branch, number=None, **tests):
        files = {"junit.xml": junit(**{"test_ok": None} | tests)}
        self.finish_job(commit, branch, number, files, has_failed=any(tests.values()))

    def make_flaky(self):
        """Make `test_x` fail in half of its runs on trunk."""
        for _ in range(3):
            self.ci(self.on_trunk(test_x=FLAKE), "main", test_x=None)
        self.turn()

    def propose(self, files=(), *, start=None, is_approved=True, **tests):
        """Open a pull request, let CI finish on it, and return its number."""
        branch = f"change-{len(self.branches)}"
        self.git("switch", "-c", branch, start or self.tip())
        self.repository.commit(files)
        self.git("push", "origin", branch)
        self.settle(branch)
        number = self.open_pull(branch)
        self.branches[number] = branch
        self.test(number, **tests)
        if is_approved:
            self.review(number)
        return number

    def push(self, number):
        self.git("switch", "--detach", self.head(number))
        commit = self.repository.commit()
        self.git("push", "origin", f"HEAD:{self.branches[number]}")
        self.settle(self.branches[number], number)
        return commit

    def head(self, number):
        return self.tip(self.branches[number])

    def test(self, number, **tests):
        self.ci(self.head(number), self.branches[number], number, **tests)

    def command(self, number, words, user="author"):
        """Give a command, take one turn, and return the bot's last reply."""
        self.say(number, f"/whyred {words}", user)
        self.turn(number)
        return self.replies(number)[-1]

    def until(self, condition, number=None):
        """Gitea shows a push to a pull request a moment late."""
        self.project.wait_for(lambda: condition() or (self.turn(number), condition())[1])

    def comments(self, number, kind):
        marker, bodies = f"<!-- whyred {kind} ", self.bodies(number)
        return [body.partition("-->")[2].strip() for body in bodies if body.startswith(marker)]

    def replies(self, number):
        return self.comments(number, "ticket")

    def notice(self, number):
        (only,) = self.comments(number, "triage")
        return only

    def verdict(self, number):
        return self.verdict_on(self.head(number))

    def times_landed(self, number):
        return sum(bool(re.search(rf"^Change \(#{number}\)$", each)) for each in self.subjects())

    def tickets(self):
        address = self.project.environment.get("WHYRED_DB")
        with Store(address, self.project.path) as store, store.reading() as connection:
            return TICKETS.find(connection)

    def lose_the_store(self):
        shutil.rmtree(self.project.path / ".whyred")


class InMemory(Stage):
    """The bot runs in this process, on a `MemoryForge`."""

    APPROVE, OBJECT, KIND = "approval", "objection", "memory"

    def __init__(self, repository):
        self.forge = MemoryForge(repository.project.top / "forge.git")
        self.forge.writers |= {"author", "reviewer"}
        self.token = self.forge.token()
        super().__init__(repository, self.forge.repository, str(self.forge.folder))

    def connect(self):
        return nullcontext(self.forge)

    def turn(self, number=None, *flags, on_action=None):
        actions, path = [], self.project.path
        events = [ForgeEvent(self.name, pull=number)] if number else []
        turn = Turn(events, sweeps=not number, is_dry="--dry-run" in flags)
        mirror = self.project.top / "mirror" / "trunk"
        assert not take_turn(self.forge, mirror, path, None, turn, on_action or actions.append)
        return [each.what for each in actions]

    def finish_job(self, commit, branch, number, files, *, has_failed):
        state = "failed" if has_failed else "passed"
        self.forge.builds.run(Head(commit, branch, number), files["junit.xml"], state)

    def add_diagnosis(self, commit, test, **fields):
        document = {"test": f"test_a.py::{test}", "confirmed": True} | fields
        with opened(None, self.project.path, create=True) as store:
            add_diagnosis(store, StoredDiagnosis.on(commit, time.time(), document))

    def own(self, start):
        """Return the bot's issues and pull requests whose titles start so."""
        return [each for each in self.forge.own_issues() if each.title.startswith(start)]

    def open_pull(self, branch):
        return self.forge.open_pull(branch, "main", "Change", "", "author").number

    def review(self, number, user="reviewer", event=None):
        self.forge.add_review(number, user, event or self.APPROVE)

    def retarget(self, number, branch):
        self.forge.retarget(number, branch)

    def status(self, commit, context, state):
        self.forge.add_status(commit, context, state)

    def say(self, number, text, user="author"):
        self.forge.comment(number, text, user)

    def bodies(self, number):
        return [each.body for each in self.forge.comments(number)]

    def verdict_on(self, commit):
        last = [each for each in self.forge.statuses(commit) if each.name == "whyred"][-1]
        return next(state for state, shown in CONCLUSIONS.items() if shown == last.conclusion)

    def is_merged(self, number):
        return self.forge.pull(number).state == "merged"

    def settle(self, branch, number=None):
        self.forge.pulls()

    def pass_time(self):
        self.forge.clock.tick()

    def require(self, context):
        self.forge.required.append(context)


class RestStage(Stage):
    """The bot runs as the real command, and people act through the REST API."""

    def connect(self):
        """Return a client in this process. It reads its token from WHYRED_TOKEN."""
        address = ForgeAddress(self.KIND, str(self.client.base_url).rstrip("/"), self.name)
        return connected(address, lambda seconds, _: time.sleep(seconds))

    def open_pull(self, branch):
        fields = {"head": branch, "base": "main", "title": "Change"}
        return self.ask("POST", "/pulls", "author", **fields)["number"]

    def retarget(self, number, branch):
        self.ask("PATCH", f"/pulls/{number}", base=branch)

    def bodies(self, number):
        return [each["body"] for each in self.listed(f"/issues/{number}/comments")]

    def ask(self, method, path, user=None, **body):
        url, headers = f"/repos/{self.name}{path}", {"Sudo": user} if user else {}
        reply = self.client.request(method, url, headers=headers, json=body or None)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def listed(self, path):
        reply = self.client.get(f"/repos/{self.name}{path}")
        found = reply.json()
        while following := reply.links.get("next"):
            found += (reply := self.client.get(following["url"])).json()
        return found

    def review(self, number, user="reviewer", event=None):
        fields = {"event": event or self.APPROVE, "commit_id": self.head(number), "body": "Seen."}
        self.ask("POST", f"/pulls/{number}/reviews", user, **fields)

    def status(self, commit, context, state):
        self.ask("POST", f"/statuses/{commit}", context=context, state=state)

    def say(self, number, text, user="author"):
        return self.ask("POST", f"/issues/{number}/comments", user, body=text)

    def turn(self, number=None, *flags):
        """Take a turn on an event about that pull request, or sweep. Return its actions."""
        done = self.run_bot(number, "--json", *flags)
        assert done.returncode == 0, done.stderr
        return [each["what"] for each in json.loads(done.stdout)["deeds"]]

    def sweep_through_kills(self):
        """Kill the bot after each of its actions, until a sweep has nothing left to do."""
        done, step = [], 1
        while True:
            self.project.environment["KILL_AT"] = str(step)
            run = self.run_bot()
            del self.project.environment["KILL_AT"]
            if not run.returncode:
                return
            assert run.returncode == -signal.SIGKILL and len(done) < 60, run.stderr
            # An action that left no record is done again, so it then gets one action further.
            state = self.listed("/issues?state=all"), self.listed("/issues/comments")
            step = step + 2 if done[-2:] == [state] * 2 else 1
            done.append(state)

    def run_bot(self, number=None, *flags):
        return run_forked(self.project, *self.bot(number)[len(COMMAND) :], *flags, code=WHYRED)

    def bot(self, number=None):
        event = {"repository": {"full_name": self.name}, "pull_request": {"number": number}}
        (path := self.project.top / f"{uuid.uuid4().hex}.json").write_text(json.dumps(event))
        return *COMMAND, "bot", *(("--event", str(path)) if number else ())

    def verdict_on(self, commit):
        listed = self.listed(f"/commits/{commit}/statuses")
        last = max((s for s in listed if s["context"] == "whyred"), key=lambda s: s["id"])
        return last.get("state") or last["status"]

    def is_merged(self, number):
        return bool(self.ask("GET", f"/pulls/{number}")["merged_at"])

    def issues(self):
        """Return the issues and pull requests by title."""
        return {each["title"]: each for each in self.listed("/issues?state=all")}


class OnGitHub(RestStage):
    """Its CI is GitHub Actions, whose reports the bot pulls."""

    APPROVE, OBJECT, KIND = "APPROVE", "REQUEST_CHANGES", "github"

    def __init__(self, repository, client, fake):
        self.client, self.fake, self.token = client, fake, fake.TOKEN
        fake.writers |= {"author", "reviewer"}
        super().__init__(repository, "o/r", str(fake.folder))

    def finish_job(self, commit, branch, number, files, *, has_failed, is_scheduled=False):
        fake = self.fake
        runs, start = fake.lists["/actions/runs"], fake.tick()
        same = (each for each in runs if each["head_sha"] == commit and each["event"] != "schedule")
        if is_scheduled or not (run := next(same, None)):
            run = {"id": next(fake.ids), "name": "CI", "head_sha": commit, "head_branch": branch}
            run |= {key: {"full_name": "o/r"} for key in ("repository", "head_repository")}
            event = "merge_group" if branch.startswith("gh-readonly-queue/") else "push"
            event = "schedule" if is_scheduled else "pull_request" if number else event
            run |= {"event": event, "created_at": start}
            runs.insert(0, run)
            run["html_url"] = f"{fake.url}/o/r/actions/runs/{run['id']}"
            run["pull_requests"] = [{"number": number}] * bool(number)
        fake.now += 10
        artifact = {"id": next(fake.ids), "name": "junit", "created_at": fake.tick()}
        fake.lists[f"/actions/runs/{run['id']}/artifacts"].append(artifact)
        fake.files[f"/actions/artifacts/{artifact['id']}/zip"] = zipped(files)
        fake.now += 10
        ending = {
            "status": "completed",
            "conclusion": "failure" if has_failed else "success",
        }
        jobs = fake.lists[f"/actions/runs/{run['id']}/jobs"]
        job = {"id": next(fake.ids), "name": "test", "run_attempt": len(jobs) + 1} | ending
        jobs.append(job | {"started_at": start, "completed_at": fake.tick()})
        jobs[-1]["html_url"] = f"{run['html_url']}/job/{job['id']}"
        fake.files[f"/actions/jobs/{job['id']}/logs"] = b"Running the tests\n"
        run |= ending | {"updated_at": fake.tick()}

    def hand_over(self, commit, answer):
        files = {"investigation.json": answer}
        self.finish_job(commit, "main", None, files, has_failed=False, is_scheduled=True)

    def press_merge(self, number):
        fields = {"merge_method": "squash", "commit_title": f"Change (#{number})"}
        self.ask("PUT", f"/pulls/{number}/merge", "reviewer", commit_message="", **fields)

    def build(self, commit, job, conclusion, workflow=1, event="pull_request"):
        """Add a build of one job, which is running if it has no conclusion."""
        fake, own = self.fake, {"full_name": "o/r"}
        state = {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
        run = {"id": next(fake.ids), "name": "CI", "head_sha": commit, "workflow_id": workflow}
        run |= {"repository": own, "head_repository": own, "event": event, **state}
        run |= {"head_branch": "main" if event == "push" else "change-0"}
        fake.lists["/actions/runs"].insert(0, run | dict.fromkeys(TIMES, fake.tick()))
        job = {"id": next(fake.ids), "name": job, "started_at": fake.tick(), **state}
        job["completed_at"] = conclusion and fake.tick()
        fake.lists[f"/actions/runs/{run['id']}/jobs"].append(job)

    def settle(self, branch, number=None):
        self.ask("GET", "")

    def pass_time(self):
        self.fake.tick()

    def require(self, context):
        self.fake.required.append(context)


class OnGitea(RestStage):
    """Its CI ingests its own reports, and sets a status."""

    APPROVE, OBJECT, KIND = "APPROVED", "REQUEST_CHANGES", "gitea"

    def __init__(self, repository, gitea):
        name, self.token, self.attempts = f"r{uuid.uuid4().hex[:8]}", gitea.token, []
        gitea.post("/user/repos", json={"name": name, "default_branch": "main"}).raise_for_status()
        origin = gitea.address.removesuffix("/api/v1").replace("//", f"//bot:{gitea.token}@")
        self.client = gitea
        super().__init__(repository, f"bot/{name}", f"{origin}/bot/{name}.git")
        for user in ("author", "reviewer"):
            self.ask("PUT", f"/collaborators/{user}", permission="write")
        self.project.environment |= {"GITHUB_API_URL": gitea.address, "GITEA_TOKEN": gitea.token}
        self.settle("main")

    def finish_job(self, commit, branch, number, files, *, has_failed):
        self.attempts.append(commit)
        flags = ["--commit", commit, "--branch", branch, "--job", "CI / test"]
        flags += [
            "--attempt",
            str(self.attempts.count(commit)),
            *["--pr", str(number)] * bool(number),
        ]
        self._ingest(files, *flags)
        self.status(commit, "CI / test", "failure" if has_failed else "success")

    def hand_over(self, commit, answer):
        self._ingest({"investigation.json": answer}, "--commit", commit, "--branch", "main")

    def _ingest(self, files, *flags):
        (folder := self.project.top / uuid.uuid4().hex).mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)
        done = self.repository.whyred("ingest", str(folder), *flags)
        assert done.returncode == 0, done.stderr

    def press_merge(self, number):
        def has_merged():  # It refuses for a moment after a push.
            path, headers = f"/repos/{self.name}/pulls/{number}/merge", {"Sudo": "reviewer"}
            return self.client.post(path, headers=headers, json={"Do": "squash"}).is_success

        self.project.wait_for(has_merged)

    def settle(self, branch, number=None):
        def has_arrived():
            path = f"issues/{number}/timeline" if number else f"branches/{branch}"
            return commit in self.client.get(f"/repos/{self.name}/{path}").text

        commit = self.tip(branch)
        self.project.wait_for(has_arrived)

    def pass_time(self):
        time.sleep(2)  # Its times are whole seconds.

    def require(self, context):
        checks = {"enable_status_check": True, "status_check_contexts": [context]}
        self.ask("POST", "/branch_protections", rule_name="main", enable_push=True, **checks)


@pytest.fixture(scope="session")
def peopled_gitea(gitea):
    for name in ("author", "reviewer", "stranger"):
        user = {"username": name, "email": f"{name}@example.invalid", "password": uuid.uuid4().hex}
        gitea.post("/admin/users", json=user | {"must_change_password": False}).raise_for_status()
    return gitea


@pytest.fixture
def in_memory(repository, monkeypatch):
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", -60)
    return InMemory(repository)


@pytest.fixture
def on_github(repository, github):
    headers = {"Authorization": f"Bearer {github.TOKEN}"}
    with httpx2.Client(
        base_url=github.url, headers=headers, trust_env=False, timeout=120
    ) as client:
        yield OnGitHub(repository, client, github)


@pytest.fixture
def on_gitea(repository, peopled_gitea):
    return OnGitea(repository, peopled_gitea)


@pytest.fixture(
    params=[pytest.param(k, marks=getattr(pytest.mark, k)) for k in ("github", "gitea")]
)
def stage(request):
    return request.getfixturevalue(f"on_{request.param}")
