"""The `Forge` for Gitea, whose Actions report through commit statuses."""

from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from typing import Any, ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from whyred.core.files import UNREADABLE
from whyred.core.owners import OwnersSyntax
from whyred.core.setting_tables import Method
from whyred.forge.clients import payloads
from whyred.forge.clients.rest import RestForge, false_if_missing, quoted
from whyred.forge.model import Check, Comment, Pull, Review
from whyred.forge.protocol import ForgeError, MergeOutcome

BUSY_TRIES = 10  # For some seconds after a push, it cannot say whether a merge is possible.


class _TimelineEvent(Struct):
    id: int  # Comments share this sequence, which is more exact than times in seconds.
    type: str
    created_at: datetime
    body: str = ""


class _Push(Struct):
    commit_ids: list[str] | None = None


class _Team(Struct):
    id: int
    name: str


class Gitea(RestForge):
    PAGE: ClassVar[dict[str, Any]] = {"limit": 50}
    CREATOR = "created_by"
    builds = merge_queue = None
    owners_syntax: OwnersSyntax = "regex"

    def clone_url(self, repository: str) -> str:
        """Derive it from the API's URL, because Gitea's own may be unreachable behind a proxy."""
        return f"{self.api.url.removesuffix('/api/v1')}/{repository}.git"

    def statuses(self, commit: str) -> list[Check]:
        """Drop the event from a job's name, so that it is the same on trunk and pull requests."""
        # In the default order, by time, pages repeat or lose statuses of the same second.
        found = self._statuses(commit, sort="leastindex")
        names = {each.name for each in found}

        def plain(name: str) -> str:
            job = name.removesuffix(" (push)")
            is_doubled = f"{job} (pull_request)" in names
            return name if is_doubled else job.removesuffix(" (pull_request)")

        return [replace(each, name=plain(each.name)) for each in found]

    def merged_as(self, commit: str) -> Pull | None:
        """Of the commits that a rebase has landed, it knows only the last."""
        try:
            return self.api.get(f"{self.root}/commits/{commit}/pull", payloads.Pull).as_value()
        except ForgeError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    def reviews(self, pull: Pull) -> list[Review]:
        path = f"{self.root}/pulls/{pull.number}/reviews"
        listed = self.api.numbered_pages(path, payloads.Review, **self.PAGE)
        found = sorted(listed, key=lambda review: review.id)
        return [*filter(None, (each.as_value() for each in found))]

    def was_pushed_before(self, pull: Pull, comment: Comment) -> bool:
        """Go by the timeline, which shows a push a little after the head has moved."""
        for push in self._timeline(pull.number, "pull_push")[-1:]:
            with suppress(*UNREADABLE):
                commits = msgspec.json.decode(push.body, type=_Push).commit_ids
                return push.id < comment.id and pull.head in (commits or ())[-1:]
        return False

    def retargeted_at(self, number: int) -> float:
        changes = self._timeline(number, "change_target_branch")
        return changes[-1].created_at.timestamp() if changes else 0

    def is_member(self, team: str, user: str) -> bool:
        organisation, _, name = team.partition("/")

        def is_listed() -> bool:
            teams = self.api.numbered_pages(f"/orgs/{quoted(organisation)}/teams", _Team)
            paths = (f"/teams/{t.id}/members/" for t in teams if t.name.lower() == name.lower())
            return any(self.api.get(path + quoted(user), payloads.User) for path in paths)

        return false_if_missing(is_listed)

    def _merge(self, pull: Pull, method: Method, title: str, message: str) -> MergeOutcome:
        path = f"{self.root}/pulls/{pull.number}/merge"
        fields = {"Do": method, "MergeTitleField": title, "MergeMessageField": message}
        for left in range(BUSY_TRIES, -1, -1):
            try:
                self.api.send("POST", path, object, head_commit_id=pull.head, **fields)
                break
            except ForgeError as error:
                if not (left and "try again" in error.said.lower()):
                    raise
                self.api.pause(BUSY_TRIES // (left + 1) + 1, "a recent push")
        return "merged"

    def _timeline(self, number: int, kind: str) -> list[_TimelineEvent]:
        path = f"{self.root}/issues/{number}/timeline"
        found = self.api.numbered_pages(path, _TimelineEvent, **self.PAGE)
        return sorted((each for each in found if each.type == kind), key=lambda each: each.id)
