"""A `Forge` that keeps everything in memory, except for its commits: git needs a bare repository.

It has no HTTP, no merge queue and no forks. Its name has a subgroup, and none of its words or links
are GitHub's, so a bot that depends on those fails here.
"""

import itertools
import os
import subprocess
import time
from collections import defaultdict

from msgspec.structs import replace

from whyred.forge.model import (
    STATUS_NAME,
    Artifact,
    Build,
    Check,
    Comment,
    Head,
    Issue,
    Pull,
    Review,
)
from whyred.forge.protocol import ForgeError, MergeNotReady, ProtectionUnmet

CONCLUSIONS = {"success": "passed", "failure": "failed", "pending": "pending"}


class Clock:
    """It starts an hour ago, and each change takes two seconds."""

    def __init__(self):
        self.now = time.time() - 3600

    def tick(self, seconds=2):
        self.now += seconds
        return self.now


class MemoryBuilds:
    def __init__(self, clock, ids):
        self.clock, self.ids, self.reruns = clock, ids, []
        self._builds, self._jobs, self._artifacts = {}, defaultdict(list), defaultdict(list)
        self._reports = {}

    def run(self, head, report, conclusion):
        """Run the job `CI / test` on that commit, as a further attempt if it has run there."""
        start, old = self.clock.tick(), self._builds.get(head.commit)
        key, created = (old.id, old.created) if old else (next(self.ids), start)
        artifact = Artifact(next(self.ids), "junit.xml", self.clock.tick(10), "")
        self._artifacts[key].append(artifact)
        self._reports[artifact.id] = report.encode()
        end, attempt = self.clock.tick(10), len(self._jobs[key]) + 1
        self._jobs[key].append(Check(next(self.ids), "test", conclusion, start, end, attempt))
        kind = {"is_finished": True, "is_evidence": True, "tests_merge": bool(head.pull_request)}
        self._builds[head.commit] = Build(key, "CI", head, "any", created, end, conclusion, **kind)

    def search(self, since, until=None):
        found = [b for b in self._builds.values() if since <= b.created <= (until or b.created)]
        if found:
            yield found[::-1]

    def on_commit(self, commit):
        return [self._builds[commit]] if commit in self._builds else []

    def is_current_workflow(self, build):
        return False

    def jobs(self, build):
        return list(self._jobs[build.id])

    def artifacts(self, build):
        return list(self._artifacts[build.id])

    def save_log(self, job, file, limit):
        self._save(b"Running the tests\n", file, limit)

    def save_artifact(self, artifact, file, limit):
        self._save(self._reports[artifact.id], file, limit)

    def rerun(self, job):
        (build,) = (each for each in self._builds.values() if each.id == job.build)
        self._builds[build.head.commit] = replace(
            build, conclusion="pending", is_finished=False, updated=self.clock.tick()
        )
        self.reruns.append(build.head.commit)

    def _save(self, data, file, limit):
        if len(data) > limit:
            raise ForgeError("too large", status=413)
        file.write(data)


class MemoryForge:
    """Its methods act as the bot, unless they take a `user` or start with `add_`."""

    repository, url = "group/subgroup/shop", "memory://group/subgroup/shop"
    trunk, login, merge_queue, owners_syntax = "main", "bot", None, "glob"

    def __init__(self, folder):
        self.folder, self.clock, self.ids = folder, Clock(), itertools.count(100)
        self.builds = MemoryBuilds(self.clock, self.ids)
        self.writers, self.teams, self.required = {"bot"}, {}, []
        self._pulls, self._issues, self._authors, self._comments = {}, {}, {}, {}
        self._reviews, self._statuses = defaultdict(list), defaultdict(list)
        self._pushed_at, self._retargeted_at = {}, {}
        folder.mkdir()
        self._git("init", "--bare", "--template=", "-b", self.trunk)

    def token(self):
        return "a-token-of-ours"

    def clone_url(self, repository):
        return str(self.folder)

    def may_write(self, user):
        return user in self.writers

    def is_member(self, team, user):
        return user in self.teams.get(team, ())

    def pulls(self):
        return [each for each in map(self.pull, self._pulls) if each.state == "open"]

    def pull(self, number):
        """A push is noticed here, since git does not tell of it."""
        if not (pull := self._pulls.get(number)):
            raise ForgeError(f"there is no pull request {number}", status=404)
        if pull.state == "open" and (head := self._tip(pull.branch)) != pull.head:
            self._pushed_at[number] = self.clock.tick()
            self._pulls[number] = replace(pull, head=head, updated=self.clock.now)
        return self._pulls[number]

    def merged_as(self, commit):
        return next((each for each in self._pulls.values() if each.landed == commit), None)

    def commit_count(self, number):
        pull = self.pull(number)
        before = f"{pull.landed}^" if pull.landed else pull.target
        return int(self._git("rev-list", "--count", f"{before}..{pull.head}"))

    def reviews(self, pull):
        return list(self._reviews[pull.number])

    def add_review(self, number, user, kind):
        self._reviews[number].append(Review(user, kind, self.pull(number).head, self.clock.tick()))

    def was_pushed_before(self, pull, comment):
        return self._pushed_at[pull.number] < comment.created

    def retargeted_at(self, number):
        return self._retargeted_at.get(number, 0)

    def retarget(self, number, branch):
        self._pulls[number] = replace(self.pull(number), target=branch)
        self._retargeted_at[number] = self.clock.tick()

    def open_pull(self, branch, target, title, body, user="bot"):
        issue = self._open(title, body, user, is_pull=True)
        source = {"branch": branch, "source": self.repository, "is_fork": False, "may_edit": False}
        state = {"state": "open", "is_draft": False, "landed": "", "updated": 0, "link": issue.link}
        self._pulls[issue.number] = Pull(
            issue.number, title, body, user, head="", target=target, **source, **state
        )
        return self.pull(issue.number)

    def new_pull_link(self, branch, target):
        return f"https://forge.invalid/new/{target}/{branch}"

    def merge(self, pull, method, title, message):
        current = self.pull(pull.number)
        if current.state != "open" or current.head != pull.head:
            raise ForgeError("refused", status=409, said="It has changed.")
        latest = {each.name: each.conclusion for each in self._statuses[pull.head]}
        states = {latest.get(name, "pending") for name in self.required}
        if "failed" in states:
            raise ProtectionUnmet("refused", status=405, said="A gate is red.")
        if "pending" in states:
            raise MergeNotReady("refused", status=405, said="A gate is silent.")
        assert method != "rebase", "not implemented"
        tree = self._git("merge-tree", "--write-tree", pull.target, pull.head)
        parents = ["-p", pull.target, *(["-p", pull.head] if method == "merge" else [])]
        landed = self._git("commit-tree", *parents, "-m", f"{title}\n\n{message}", tree)
        self._git("update-ref", f"refs/heads/{pull.target}", landed)
        self._pulls[pull.number] = replace(current, state="merged", landed=landed)
        self._issues[pull.number] = replace(self._issues[pull.number], closed=self.clock.tick())
        return "merged"

    def comments(self, number):
        return [each for each in self._comments.values() if each.pull == number]

    def comments_since(self, since):
        return [each for each in self._comments.values() if each.updated >= since]

    def comment(self, number, body, user="bot"):
        key, pull = next(self.ids), self.pull(number).number if number in self._pulls else None
        link = f"{self._issues[number].link}/notes/{key}"
        self._comments[key] = Comment(key, pull, user, body, *[self.clock.tick()] * 2, link)

    def edit_comment(self, comment, body):
        self._comments[comment.id] = replace(comment, body=body, updated=self.clock.tick())

    def own_issues(self):
        return [each for n, each in self._issues.items() if self._authors[n] == self.login]

    def open_issue(self, title, body):
        return self._open(title, body, self.login, is_pull=False)

    def edit_issue(self, issue, title, body, *, is_open):
        closed = None if is_open else time.time()
        self._issues[issue.number] = replace(issue, title=title, body=body, closed=closed)
        if issue.is_pull:
            pull, state = self.pull(issue.number), "open" if is_open else "closed"
            self._pulls[issue.number] = replace(pull, title=title, body=body, state=state)

    def heads(self, since):
        commits = self._git("rev-list", f"--since=@{since:.0f}", self.trunk).split()
        yield from (Head(commit, self.trunk) for commit in commits)
        yield from (pull.as_head() for pull in self.pulls())

    def statuses(self, commit):
        return list(self._statuses[commit])

    def set_status(self, commit, state, description, link):
        self.add_status(commit, STATUS_NAME, state, description, link)

    def add_status(self, commit, name, state, description="", link=""):
        at = self.clock.tick()
        times = at, 0 if state == "pending" else at
        check = Check(next(self.ids), name, CONCLUSIONS[state], *times, 1, link, description)
        self._statuses[commit].append(check)

    def _open(self, title, body, user, *, is_pull):
        number = len(self._issues) + 1
        link = f"https://forge.invalid/{number}"
        self._issues[number] = Issue(number, title, body, None, link, is_pull)
        self._authors[number] = user
        return self._issues[number]

    def _tip(self, branch):
        return self._git("rev-parse", f"refs/heads/{branch}")

    def _git(self, *arguments):
        who = "-c", "user.name=Forge", "-c", "user.email=forge@example.invalid"
        options = {"cwd": self.folder, "env": {"PATH": os.environ["PATH"]}, "text": True}
        return subprocess.check_output(["git", *who, *arguments], **options).strip()
