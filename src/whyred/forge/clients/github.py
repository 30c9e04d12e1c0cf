"""The `Forge` for GitHub, and its merge queue."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from whyred.core.owners import OwnersSyntax
from whyred.core.setting_tables import Method
from whyred.forge.clients import payloads
from whyred.forge.clients.actions import GitHubActions, JobPayload
from whyred.forge.clients.api import BAD_REPLY, Api
from whyred.forge.clients.rest import RestForge, false_if_missing, quoted
from whyred.forge.model import Check, Comment, Head, Pull, QueueEntry, Review
from whyred.forge.protocol import ForgeError, MergeOutcome

T = TypeVar("T")
FORBIDDEN, UNPROCESSABLE = 403, 422
# The second event happens when the target branch is merged and deleted.
RETARGETINGS = ("base_ref_changed", "automatic_base_change_succeeded")
EXPECTED_TRIES = 2  # A new status takes a moment to count for branch protection.
ENTRY = """query($owner: String!, $name: String!, $number: Int!) {
repository(owner: $owner, name: $name) {pullRequest(number: $number) {id mergeQueueEntry {id}}}}"""
QUEUE = """query($owner: String!, $name: String!, $branch: String!) {
repository(owner: $owner, name: $name) {mergeQueue(branch: $branch) {id}}}"""
ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) {clientMutationId}}"""
DEQUEUE = "mutation($id: ID!) {dequeuePullRequest(input: {id: $id}) {clientMutationId}}"
_QUEUE_BRANCH = re.compile(r"gh-readonly-queue/(?P<target>.+)/pr-(?P<pull>\d{1,9})-[\da-f]+")


class _Activity(Struct):
    after: str
    timestamp: datetime


class _IssueEvent(Struct):
    event: str
    created_at: datetime


class _Membership(Struct):
    state: str


class _ViewerData(Struct):
    viewer: payloads.User


class _Signature(Struct):
    date: datetime


class _Commit(Struct):
    committer: _Signature


class _QueuedPull(Struct, rename="camel"):
    id: str
    merge_queue_entry: dict[str, str] | None = None


class _Repository(Struct, rename="camel"):
    pull_request: _QueuedPull


class _RepositoryData(Struct):
    repository: _Repository


class _QueueData(Struct):
    repository: dict[str, Any]


class _Error(Struct):
    message: str


class _GraphQLResponse(Struct):
    data: Any = None
    errors: list[_Error] = []


class GitHub(RestForge):
    PAGE: ClassVar[dict[str, Any]] = {"per_page": 100}
    CREATOR = "creator"
    owners_syntax: OwnersSyntax = "glob"

    @cached_property
    def merge_queue(self) -> "GitHubMergeQueue":
        return GitHubMergeQueue(self.api, self.repository)

    @cached_property
    def builds(self) -> GitHubActions:
        return GitHubActions(self.api, self.root, self.trunk)

    @cached_property
    def login(self) -> str:
        """Ask GraphQL if the token is an App's or a workflow's, which REST does not name."""
        try:
            return self.api.get("/user", payloads.User).login
        except ForgeError as error:
            if error.status != FORBIDDEN:
                raise
        name = _graphql(self.api, "{viewer{login}}", _ViewerData).viewer.login
        return name.removesuffix("[bot]") + "[bot]"

    def clone_url(self, repository: str) -> str:
        return self.api.get(f"/repos/{repository}", payloads.Repository).clone_url

    def statuses(self, commit: str) -> list[Check]:
        runs = self._all(f"/commits/{commit}/check-runs", JobPayload, "check_runs", filter="all")
        others = (each for each in runs if not (each.app and each.app.slug == "github-actions"))
        return [*self._statuses(commit), *(each.as_check() for each in others)]

    def merged_as(self, commit: str) -> Pull | None:
        listed = (each.as_value() for each in self._all(f"/commits/{commit}/pulls", payloads.Pull))
        return next((p for p in listed if p.state == "merged" and p.target == self.trunk), None)

    def reviews(self, pull: Pull) -> list[Review]:
        listed = self._all(f"/pulls/{pull.number}/reviews", payloads.Review)
        found = sorted(filter(None, (each.as_value() for each in listed)), key=lambda r: r.at)
        pushes, oldest = [], next((each.at for each in found if each.kind == "approval"), None)
        for push in self._pushes(pull) if oldest is not None else ():
            pushes.append(push)
            if push.timestamp.timestamp() < (oldest or 0):
                break
        return [self._with_reviewed_commit(each, pull, pushes) for each in found]

    def was_pushed_before(self, pull: Pull, comment: Comment) -> bool:
        """Go by the branch's last push, because a commit's author can choose its dates."""
        last = next(self._pushes(pull), None)
        return bool(
            last and last.after == pull.head and last.timestamp.timestamp() < comment.created
        )

    def retargeted_at(self, number: int) -> float:
        listed = self._all(f"/issues/{number}/events", _IssueEvent)
        changes = (each for each in listed if each.event in RETARGETINGS)
        return max((each.created_at.timestamp() for each in changes), default=0)

    def is_member(self, team: str, user: str) -> bool:
        organisation, _, name = map(quoted, team.partition("/"))
        path = f"/orgs/{organisation}/teams/{name}/memberships/{quoted(user)}"
        return false_if_missing(lambda: self.api.get(path, _Membership).state == "active")

    def _merge(self, pull: Pull, method: Method, title: str, message: str) -> MergeOutcome:
        path = f"{self.root}/pulls/{pull.number}/merge"
        fields = {"merge_method": method, "commit_title": title, "commit_message": message}
        for left in range(EXPECTED_TRIES, -1, -1):
            try:
                self.api.send("PUT", path, object, sha=pull.head, **fields)
                break
            except ForgeError as error:
                if "merge queue" in error.said.lower():
                    self.merge_queue.add(pull)
                    return "queued"
                if not (left and "expected" in error.said):
                    raise
                self.api.pause(1, "a required status that it still expects")
        return "merged"

    def _pushes(self, pull: Pull) -> Iterator[_Activity]:
        """Yield the pushes to the pull request's branch, newest first. A private fork has none."""
        query: dict[str, Any] = {"ref": f"refs/heads/{pull.branch}", "direction": "desc"}
        try:
            yield from self.api.pages(
                f"/repos/{pull.source}/activity", _Activity, **self.PAGE, **query
            )
        except ForgeError as error:
            if not error.is_refusal:
                raise

    def _with_reviewed_commit(self, review: Review, pull: Pull, pushes: list[_Activity]) -> Review:
        """Correct an old approval that GitHub shows on the new head after "Update branch"."""
        if review.kind != "approval":
            return review
        earlier = [each.after for each in pushes if each.timestamp.timestamp() < review.at]
        if any(each.after == review.commit for each in pushes[: len(pushes) - len(earlier)]):
            return replace(review, commit=earlier[0] if earlier else "")
        if review.commit == pull.head and review.commit not in earlier:
            # Its push is not shown, but the commit of "Update branch" is dated by GitHub.
            made = self.api.get(f"{self.root}/git/commits/{pull.head}", _Commit).committer.date
            return review if made.timestamp() < review.at else replace(review, commit="")
        return review


class GitHubMergeQueue:
    def __init__(self, api: Api, repository: str) -> None:
        self.api, self.repository = api, repository

    def entries(self, branches: Mapping[str, str]) -> list[QueueEntry]:
        named = ((_QUEUE_BRANCH.fullmatch(branch), tip) for branch, tip in branches.items())
        return [QueueEntry(int(m["pull"]), m["target"], Head(tip, m[0])) for m, tip in named if m]

    def is_required(self, target: str) -> bool:
        owner, _, name = self.repository.partition("/")
        try:
            found = _graphql(self.api, QUEUE, _QueueData, owner=owner, name=name, branch=target)
        except ForgeError as error:
            if "mergeQueue" not in error.said:
                raise
            return False  # This server is older than merge queues.
        return bool(found.repository.get("mergeQueue"))

    def contains(self, number: int) -> bool:
        try:
            return bool(self._find(number).merge_queue_entry)
        except ForgeError as error:
            if "mergeQueueEntry" not in error.said:
                raise
            return False  # This server is older than merge queues.

    def add(self, pull: Pull) -> None:
        if not (found := self._find(pull.number)).merge_queue_entry:
            _graphql(self.api, ENQUEUE, object, id=found.id, head=pull.head)

    def remove(self, number: int) -> None:
        _graphql(self.api, DEQUEUE, object, id=self._find(number).id)

    def _find(self, number: int) -> _QueuedPull:
        owner, _, name = self.repository.partition("/")
        found = _graphql(self.api, ENTRY, _RepositoryData, owner=owner, name=name, number=number)
        return found.repository.pull_request


def _graphql(api: Api, query: str, kind: type[T], **variables: str | int) -> T:
    url = f"{api.url.removesuffix('/v3')}/graphql"
    answer = api.send("POST", url, _GraphQLResponse, query=query, variables=variables)
    # GraphQL reports a refusal in the body of a successful response.
    if said := " ".join(each.message for each in answer.errors)[:300]:
        raise ForgeError(f"GitHub refused: {said}", status=UNPROCESSABLE, said=said)
    try:
        return convert(answer.data, kind)
    except ValidationError as error:
        message = f"{url} did not answer as GitHub does: {error}"
        raise ForgeError(message, status=BAD_REPLY) from None
