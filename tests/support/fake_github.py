"""A GitHub with one repository, o/r. Each request and reply is checked against the description."""

import io
import itertools
import json
import os
import subprocess
import threading
import time
import zipfile
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import urlencode

import jwt
import pytest
from forges import serving

LONGEST_COMMENT = 65_536  # The description leaves that out.
KEYS = {
    "runs": "workflow_runs",
    "jobs": "jobs",
    "artifacts": "artifacts",
    "check-runs": "check_runs",
}
REPOSITORY = {"full_name": "o/r", "default_branch": "main"}
MAY_NOT_OPEN = "GitHub Actions is not permitted to create or approve pull requests."


def moment(at):
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def is_found(run, query):
    since, _, until = query.get("created", "").removeprefix(">=").partition("..")
    is_asked = all(query.get(key, run[key]) == run[key] for key in ("head_sha", "event"))
    return is_asked and since <= run["created_at"] <= (until or run["created_at"])


class Refusal(Exception):
    pass


class FakeGitHub:
    """Its pages hold two items, and its downloads are on another origin.

    As on Gitea, a `Sudo` header acts as that user. Its clock starts an hour ago, and each change
    takes two seconds.
    """

    TOKEN, ROOT = "a-token-of-ours", "/repos/o/r"

    def __init__(self, description, folder):
        self.description, self.asked, self.failures = description, [], {}
        self.lists, self.files, self.folder = defaultdict(list), {}, folder
        self.writers, self.teams, self.required = {"bot"}, {}, []
        self.app_key, self.login = None, "bot"
        self.workflows, self.most_found = {1: "CI"}, 1000
        self.may_open_pulls, self.shows_activity, self.reruns = True, True, []
        self.has_queue, self.queue = False, {}  # By pull request, the branch that tests it
        self.ids, self.now, self._lock = itertools.count(100), time.time() - 3600, threading.Lock()
        self._items, self._pushes = {}, defaultdict(list)
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder], check=True)

    def tick(self):
        self.now += 2
        return moment(self.now)

    def answer(self, asked):
        if asked.path == "/graphql":  # Which the description does not cover
            with self._lock:
                return 200, {}, json.dumps(self._graphql(**asked.body)).encode()
        operation, path = self.description.operation(asked), asked.path.removeprefix(self.ROOT)
        self._authenticate(path, asked.headers["Authorization"].removeprefix("Bearer "))
        self.asked.append(path)
        if self.failures.get(path):
            return *self.failures[path].pop(0), b"{}"
        if path.endswith(("/logs", "/zip")):
            self.description.reply(operation, 302, None)
            is_kept = path in self.files
            return (302, {"Location": self.storage + path}, b"") if is_kept else (410, {}, b"")
        with self._lock:
            self._notice_pushes()
            try:
                body = self._act(asked, path, asked.headers.get("Sudo", self.login))
            except Refusal as refusal:
                status, message = refusal.args
                if not path.endswith("/rerun-failed-jobs"):  # Its description lists no refusal.
                    self.description.reply(operation, status, None)
                return status, {}, json.dumps({"message": message}).encode()
            body, more = self._page(path, asked.query, body) if type(body) is list else (body, {})
            status = 201 if asked.method == "POST" and "201" in operation["responses"] else 200
            return (
                status,
                more,
                json.dumps(self.description.reply(operation, status, body)).encode(),
            )

    def download(self, asked):
        assert "Authorization" not in asked.headers
        return 200, {}, self.files[asked.path]

    def _authenticate(self, path, token):
        if path == "/installation" or path.startswith("/app/"):
            claims = jwt.decode(token, self.app_key, ["RS256"])
            assert claims["exp"] - claims["iat"] <= 600
        else:
            assert token == self.TOKEN

    def _act(self, asked, path, user):
        body, query, words = asked.body, asked.query, path.strip("/").split("/")
        if len((body or {}).get("body", "")) > LONGEST_COMMENT:
            raise Refusal(422, "Body is too long")
        match asked.method, *words:
            case "GET", "":
                return REPOSITORY | {"clone_url": str(self.folder), "html_url": f"{self.url}/o/r"}
            case "GET", "user":
                if self.app_key:
                    raise Refusal(403, "Resource not accessible by integration")
                return {"login": user}
            case "GET", "installation":
                return {"id": 7}
            case "POST", "app", "installations", "7", "access_tokens":
                return {"token": self.TOKEN}
            case "GET", "collaborators", name, "permission":
                return {"permission": "write" if name in self.writers else "read"}
            case "GET", "orgs", _, "teams", team, "memberships", name:
                if name not in self.teams.get(team, ()):
                    raise Refusal(404, "Not Found")
                return {"state": "active"}
            case "GET", "activity":
                return self._pushes[query["ref"]][::-1] * self.shows_activity
            case "GET", "git", "commits", commit:
                return {"committer": {"date": self._first_seen(commit)}}
            case "POST", "actions", "runs", key, "rerun-failed-jobs":
                (run,) = (each for each in self.lists["/actions/runs"] if each["id"] == int(key))
                if run["status"] != "completed":
                    raise Refusal(403, "This workflow is already running")
                run |= {"status": "queued", "conclusion": None, "updated_at": self.tick()}
                self.reruns.append(run["head_sha"])
                return {}
            case "GET", "actions", "runs":
                return [run for run in self.lists[path] if is_found(run, query)]
            case "GET", "actions", "runs", key:
                return next(each for each in self.lists["/actions/runs"] if each["id"] == int(key))
            case "GET", "actions", "workflows", _, "runs":
                wanted = query["status"], query["branch"]
                runs = (
                    r
                    for r in self.lists["/actions/runs"]
                    if r["created_at"] <= query["created"][2:]
                )
                return [run for run in runs if (run["conclusion"], run["head_branch"]) == wanted]
            case "GET", "actions", "workflows", key:
                return {"name": self.workflows[int(key)]}
            case "GET", "actions", "runs", _, "jobs":
                return self.lists[path] * (query.get("filter") == "all")
            case "GET", "pulls":
                pulls = (each for each in self._items.values() if "head" in each)
                return [each for each in pulls if each["state"] == "open"]
            case "GET", "pulls", number:
                return self._items[int(number)]
            case "GET", "pulls", number, "commits":
                pull = self._items[int(number)]
                span = f"{pull['base']['sha']}..{pull['head']['sha']}"
                return [{"sha": sha} for sha in self.git("rev-list", span).split()]
            case "GET", "commits", commit, "pulls":
                return [i for i in self._items.values() if i.get("merge_commit_sha") == commit]
            case "GET", "issues":
                items = self._items.values()
                own = (i for i in items if query.get("creator", "") in i["user"]["login"])
                return [self._as_issue(each) for each in own]
            case "GET", "issues", "comments":
                return [c for c in self.lists[path] if c["updated_at"] >= query.get("since", "")]
            case "GET", *_:
                return self.lists[path]
            case "POST", "pulls":
                if not self.may_open_pulls:
                    raise Refusal(403, MAY_NOT_OPEN)
                sides = {s: {"ref": body[s], "repo": REPOSITORY} for s in ("head", "base")}
                for side in sides.values():
                    side["sha"] = self.git("rev-parse", side["ref"])
                return self._open("pull", user, body | sides)
            case "POST", "issues":
                return self._open("issues", user, body)
            case "PATCH", "pulls", number:
                self.retarget(int(number), body["base"], "base_ref_changed")
                return self._items[int(number)]
            case "PATCH", "issues", number:
                item = self._items[int(number)]
                item |= body | {"updated_at": self.tick()}
                item["closed_at"] = moment(time.time()) if item["state"] == "closed" else None
                return self._as_issue(item)
            case "POST", "issues", number, "comments":
                comment = self._new(user, body)
                link = self._items[int(number)]["html_url"]
                comment["html_url"] = f"{link}#issuecomment-{comment['id']}"
                self.lists["/issues/comments"].append(comment)
                self.lists[path].append(comment)
                return comment
            case "PATCH", "issues", "comments", key:
                (comment,) = (c for c in self.lists["/issues/comments"] if c["id"] == int(key))
                comment |= body | {"updated_at": self.tick()}
                return comment
            case "POST", "pulls", number, "reviews":
                state = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}
                review = {"id": next(self.ids), "user": {"login": user}}
                review |= {"state": state[body["event"]], "submitted_at": self.tick()}
                self.lists[path].append(review | {"commit_id": body["commit_id"]})
                return review
            case "POST", "statuses", commit:
                text = body.get("description", "")
                assert len(text) <= 140 and max(text, default="") <= "\uffff"
                status = body | {"id": next(self.ids), "created_at": self.tick()}
                self.lists[f"/commits/{commit}/statuses"].insert(0, status)
                return status
            case "PUT", "pulls", number, "merge":
                return self._merge(self._items[int(number)], body)
        raise AssertionError(asked)

    def _new(self, user, fields):
        times = dict.fromkeys(("created_at", "updated_at"), self.tick())
        return {"id": next(self.ids), "user": {"login": user}} | times | fields

    def _open(self, kind, user, fields):
        number = len(self._items) + 1
        facts = {"number": number, "state": "open", "html_url": f"{self.url}/o/r/{kind}/{number}"}
        self._items[number] = self._new(user, fields | facts)
        return self._items[number]

    @staticmethod
    def _as_issue(item):
        own = "head", "base", "merged_at", "merge_commit_sha"
        return {key: value for key, value in item.items() if key not in own}

    def _merge(self, pull, body):
        head, target = pull["head"]["sha"], f"refs/heads/{pull['base']['ref']}"
        if pull["state"] != "open":
            raise Refusal(405, "Pull Request is not mergeable")
        if body.get("sha", head) != head:
            raise Refusal(409, "Head branch was modified. Review and try the merge again.")
        if self.has_queue:
            raise Refusal(405, "Changes must be made through the merge queue")
        if unmet := self._unmet(head):
            raise Refusal(405, unmet)
        tree = self.git("merge-tree", "--write-tree", target, head)
        parents = ["-p", target, *["-p", head] * (body["merge_method"] == "merge")]
        message = f"{body['commit_title']}\n\n{body['commit_message']}"
        made = self.git("commit-tree", *parents, "-m", message, tree)
        self.git("update-ref", target, made)
        pull |= {"state": "closed", "merged_at": self.tick(), "merge_commit_sha": made}
        pull["closed_at"] = pull["merged_at"]
        return {"sha": made, "merged": True}

    def _unmet(self, commit):
        states = {s["context"]: s["state"] for s in self.lists[f"/commits/{commit}/statuses"][::-1]}
        words = {None: "expected", "pending": "pending", "failure": "failing"}
        unmet = (name for name in self.required if states.get(name) != "success")
        return " ".join(f'Required status check "{n}" is {words[states.get(n)]}.' for n in unmet)

    def _graphql(self, query, variables):
        if query == "{viewer{login}}":
            return {"data": {"viewer": {"login": self.login}}}
        if "mergeQueue(" in query:
            return {
                "data": {"repository": {"mergeQueue": {"id": "MQ"} if self.has_queue else None}}
            }
        number = variables.get("number") or int(variables["id"].removeprefix("PR_"))
        if "enqueuePullRequest" in query:
            assert variables["head"] == self._items[number]["head"]["sha"]
            if unmet := self._unmet(variables["head"]):
                return {"data": {"enqueuePullRequest": None}, "errors": [{"message": unmet}]}
            self.enqueue(number)
        elif "dequeuePullRequest" in query:
            self.git("branch", "-D", self.queue.pop(number))
        entry = {"id": "MQE"} if number in self.queue else None
        pull = {"id": f"PR_{number}", "mergeQueueEntry": entry}
        return {"data": {"repository": {"pullRequest": pull}}}

    def enqueue(self, number):
        head, tip = self._items[number]["head"]["sha"], self.git("rev-parse", "main")
        tree = self.git("merge-tree", "--write-tree", tip, head)
        made = self.git("commit-tree", "-p", tip, "-m", f"Change (#{number})", tree)
        self.queue[number] = f"gh-readonly-queue/main/pr-{number}-{tip}"
        self.git("branch", self.queue[number], made)

    def move_queue(self):
        """An entry merges once its commit has the required statuses, and leaves if one fails."""
        for number, branch in list(self.queue.items()):
            if not (unmet := self._unmet(made := self.git("rev-parse", branch))):
                self.git("update-ref", "refs/heads/main", made)
                merged = {"state": "closed", "merged_at": self.tick(), "merge_commit_sha": made}
                self._items[number] |= merged
            if not unmet or "failing" in unmet:
                self.git("branch", "-D", self.queue.pop(number))

    def update_branch(self, number):
        """Act as the "Update branch" button, after which the reviews name the new head."""
        pull = self._items[number]
        head, target = pull["head"]["sha"], pull["base"]["ref"]
        tree = self.git("merge-tree", "--write-tree", target, head)
        made = self.git("commit-tree", "-p", head, "-p", target, "-m", f"Merge {target}", tree)
        self.git("update-ref", f"refs/heads/{pull['head']['ref']}", made)
        self._notice_pushes()
        for review in self.lists[f"/pulls/{number}/reviews"]:
            review["commit_id"] = made

    def retarget(self, number, branch, event):
        self._items[number]["base"]["ref"] = branch
        self.lists[f"/issues/{number}/events"].append({"event": event, "created_at": self.tick()})

    def _first_seen(self, commit):
        pushes = (push for some in self._pushes.values() for push in some)
        return min(push["timestamp"] for push in pushes if push["after"] == commit)

    def _notice_pushes(self):
        for commit, ref in map(str.split, self.git("show-ref", "--heads").splitlines()):
            if commit not in [push["after"] for push in self._pushes[ref][-1:]]:
                self._pushes[ref].append({"ref": ref, "after": commit, "timestamp": self.tick()})
                for pull in (each for each in self._items.values() if each["state"] == "open"):
                    if "head" in pull and ref == f"refs/heads/{pull['head']['ref']}":
                        pull["head"]["sha"] = commit

    def git(self, *arguments):
        who = "-c", "user.name=GitHub", "-c", "user.email=github@example.invalid"
        command, variables = ["git", *who, *arguments], {"PATH": os.environ["PATH"]}
        options = {"cwd": self.folder, "env": variables, "capture_output": True, "text": True}
        return subprocess.run(command, **options).stdout.strip()

    def _page(self, path, query, items):
        word = "after" if path == "/activity" else "page"  # That list has cursors.
        page, key = int(query.get(word, 1)), KEYS.get(path.rpartition("/")[2])
        total = len(items)
        if path == "/actions/runs" and query.keys() & {"head_sha", "event", "created"}:
            items = items[: self.most_found]
        some = items[2 * page - 2 : 2 * page]
        following = f"{self.url}{self.ROOT}{path}?{urlencode(query | {word: page + 1})}"
        body = {"total_count": total, key: some} if key else some
        return body, {"Link": f'<{following}>; rel="next"'} if items[2 * page :] else {}


@pytest.fixture
def github(description, project):
    fake = FakeGitHub(description, project.top / "github.git")
    with serving(fake.answer) as fake.url, serving(fake.download) as fake.storage:
        variables = {"GITHUB_API_URL": fake.url, "GITHUB_REPOSITORY": "o/r"}
        project.environment |= variables | {"GITHUB_TOKEN": fake.TOKEN}
        yield fake
