"""What we ask of a forge, and the part of it that GitHub and Gitea answer alike."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar

from msgspec import Struct

from whyred.forges.api import Api
from whyred.model.forge import Check, Conclusion, Head

CONCLUSIONS: dict[str | None, Conclusion] = {
    "success": "passed",
    **dict.fromkeys(("skipped", "neutral", "warning"), "skipped"),
    **dict.fromkeys(("pending", "action_required", "stale", None), "pending"),
    "cancelled": "cancelled",
    "timed_out": "timed-out",
}


class Repository(Struct):
    full_name: str = ""
    default_branch: str = ""


class _Commit(Struct):
    sha: str


class _Side(Struct):
    sha: str
    ref: str
    repo: Repository | None = None


class _Pull(Struct):
    number: int
    head: _Side
    base: _Side


class _Status(Struct):
    id: int
    context: str
    created_at: datetime
    state: str | None = None
    status: str | None = None  # As Gitea calls it


class Forge:
    PAGE: ClassVar[dict[str, Any]]  # The query for the largest pages
    STATUS_ORDER: ClassVar[dict[str, Any]] = {}

    def __init__(self, api: Api) -> None:
        self.api = api

    @cached_property
    def trunk(self) -> str:
        return self.api.get("", Repository).default_branch

    def heads(self, since: float) -> Iterator[Head]:
        """Trunk's commits since then, and the head of each open pull request."""
        trunk = self.trunk
        start = f"{datetime.fromtimestamp(max(since, 0), UTC):%Y-%m-%dT%H:%M:%SZ}"
        for commit in self.api.pages("/commits", _Commit, sha=trunk, since=start, **self.PAGE):
            yield Head(commit.sha, trunk)
        for pull in self.api.pages("/pulls", _Pull, state="open", **self.PAGE):
            branch = branch_name(pull.head.ref, pull.head.repo, pull.base.repo)
            yield Head(pull.head.sha, branch, pull.number)

    def statuses(self, commit: str) -> list[Check]:
        """From services other than the forge's own Actions, with their earlier states."""
        path, query = f"/commits/{commit}/statuses", self.PAGE | self.STATUS_ORDER
        # One that arrives meanwhile moves another to the next page.
        found = {each.id: each for each in self.api.pages(path, _Status, **query)}.values()
        return [
            Check(each.id, each.context, conclusion(each.state or each.status), at, at)
            for each in found
            for at in [each.created_at.timestamp()]
        ]


def conclusion(word: str | None) -> Conclusion:
    """What we do not know counts as a failure."""
    return CONCLUSIONS.get(word, "failed")


def branch_name(branch: str, source: Repository | None, target: Repository | None) -> str:
    name = source.full_name if source else "a fork"
    return branch if target and name == target.full_name else f"{name.partition('/')[0]}:{branch}"
