"""GitHub."""

from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar

from msgspec import Struct

from whyred.forges import shapes
from whyred.forges.actions import Actions, Job
from whyred.forges.api import ForgeError
from whyred.forges.forge import Forge, holds, quoted
from whyred.model.bot import Method
from whyred.model.forge import Check, Comment, Pull, Review

FORBIDDEN = 403


class _Activity(Struct):
    after: str
    timestamp: datetime


class _Happening(Struct):
    event: str
    created_at: datetime


class _Membership(Struct):
    state: str


class _Viewing(Struct):
    viewer: shapes.User


class _Answer(Struct):
    data: _Viewing


class GitHub(Forge):
    PAGE: ClassVar[dict[str, Any]] = {"per_page": 100}
    CREATOR, SPACING = "creator", 1

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.api, self.root, self.trunk)

    @cached_property
    def login(self) -> str:
        """The token of an App, and so a workflow's too, is told only through GraphQL."""
        try:
            return self.api.get("/user", shapes.User).login
        except ForgeError as error:
            if error.status != FORBIDDEN:
                raise
        url = f"{self.api.url.removesuffix('/v3')}/graphql"
        name = self.api.send("POST", url, _Answer, query="{viewer{login}}").data.viewer.login
        return name.removesuffix("[bot]") + "[bot]"

    def clone_url(self, repository: str) -> str:
        return self.api.get(f"/repos/{repository}", shapes.Repository).clone_url

    def statuses(self, commit: str) -> list[Check]:
        runs = self._all(f"/commits/{commit}/check-runs", Job, "check_runs", filter="all")
        others = (each for each in runs if not (each.app and each.app.slug == "github-actions"))
        return [*self._statuses(commit), *(each.as_check() for each in others)]

    def reviews(self, number: int) -> list[Review]:
        found = (each.as_value() for each in self._all(f"/pulls/{number}/reviews", shapes.Review))
        return sorted(filter(None, found), key=lambda each: each.at)

    def had_its_head(self, pull: Pull, comment: Comment) -> bool:
        """A commit's own dates are its author's to choose, so it goes by the branch's last push."""
        query = {"ref": f"refs/heads/{pull.branch}", "direction": "desc", "per_page": 1}
        try:
            latest = self.api.get(f"/repos/{pull.source}/activity", list[_Activity], **query)
        except ForgeError as error:
            if not error.is_refusal:
                raise
            return False  # A private fork
        return any(
            e.after == pull.head and e.timestamp.timestamp() < comment.created for e in latest
        )

    def retargeted(self, number: int) -> float:
        listed = self._all(f"/issues/{number}/events", _Happening)
        changes = (each for each in listed if each.event == "base_ref_changed")
        return max((each.created_at.timestamp() for each in changes), default=0)

    def is_member(self, team: str, user: str) -> bool:
        organisation, _, name = map(quoted, team.partition("/"))
        path = f"/orgs/{organisation}/teams/{name}/memberships/{quoted(user)}"
        return holds(lambda: self.api.get(path, _Membership).state == "active")

    def merge(self, number: int, head: str, method: Method, title: str, message: str) -> None:
        fields = {"merge_method": method, "commit_title": title, "commit_message": message}
        self.api.send("PUT", f"{self.root}/pulls/{number}/merge", object, sha=head, **fields)
