"""The part of `Forge` for which GitHub and Gitea have the same REST routes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from http import HTTPStatus
from typing import Any, ClassVar
from urllib.parse import quote

from whyred.core.setting_tables import Method
from whyred.forge.clients import payloads
from whyred.forge.clients.api import Api
from whyred.forge.model import STATUS_NAME, Check, Comment, Head, Issue, Pull, StatusState
from whyred.forge.protocol import (
    ForgeError,
    MergeNotReady,
    MergeOutcome,
    ProtectionUnmet,
    PullCreationForbidden,
)

LONGEST_TITLE = 250
# Both forges give the reason for refusing a merge only in words.
_NOT_READY = re.compile(r"try .*again|in progress|expected|pending|not all required status", re.I)
_CHECK_FAILED = re.compile(r"failing|errored", re.I)
_PROTECTION = re.compile("check|expected|approv|review", re.I)


class RestForge(ABC):
    PAGE: ClassVar[dict[str, Any]]  # The query for the largest pages
    CREATOR: ClassVar[str]  # The query parameter that filters issues by author

    def __init__(self, api: Api, repository: str) -> None:
        self.api, self.repository, self.root = api, repository, f"/repos/{repository}"
        self.url = api.url + self.root

    def token(self) -> str | None:
        return self.api.token()

    @cached_property
    def trunk(self) -> str:
        return self.api.get(self.root, payloads.Repository).default_branch

    @cached_property
    def login(self) -> str:
        return self.api.get("/user", payloads.User).login

    def merge(self, pull: Pull, method: Method, title: str, message: str) -> MergeOutcome:
        try:
            return self._merge(pull, method, title, message)
        except ForgeError as error:
            if not error.is_refusal:
                raise
            if _NOT_READY.search(error.said) and not _CHECK_FAILED.search(error.said):
                raise _recast(error, MergeNotReady) from None
            if _PROTECTION.search(error.said):
                raise _recast(error, ProtectionUnmet) from None
            raise

    @abstractmethod
    def _merge(self, pull: Pull, method: Method, title: str, message: str) -> MergeOutcome: ...

    def heads(self, since: float) -> Iterator[Head]:
        query = {"sha": self.trunk, "since": payloads.iso_time(since)}
        for commit in self._all("/commits", payloads.Commit, **query):
            yield Head(commit.sha, self.trunk)
        yield from (pull.as_head() for pull in self.pulls())

    def pulls(self) -> list[Pull]:
        return [each.as_value() for each in self._all("/pulls", payloads.Pull, state="open")]

    def pull(self, number: int) -> Pull:
        return self.api.get(f"{self.root}/pulls/{number}", payloads.Pull).as_value()

    def commit_count(self, number: int) -> int:
        return sum(1 for _ in self._all(f"/pulls/{number}/commits", payloads.Commit))

    def open_pull(self, branch: str, target: str, title: str, body: str) -> Pull:
        fields = {"head": branch, "base": target, "title": title[:LONGEST_TITLE], "body": body}
        try:
            return self.api.send("POST", f"{self.root}/pulls", payloads.Pull, **fields).as_value()
        except ForgeError as error:
            if "not permitted to create" in error.said:
                raise _recast(error, PullCreationForbidden) from None
            raise

    def new_pull_link(self, branch: str, target: str) -> str:
        page = self.api.get(self.root, payloads.Repository).html_url
        return f"{page}/compare/{quote(target)}...{quote(branch)}?expand=1"

    def comments(self, number: int) -> list[Comment]:
        return self._comments(f"/issues/{number}/comments")

    def comments_since(self, since: float) -> list[Comment]:
        return self._comments("/issues/comments", since=payloads.iso_time(since))

    def comment(self, number: int, body: str) -> None:
        self.api.send("POST", f"{self.root}/issues/{number}/comments", object, body=body)

    def edit_comment(self, comment: Comment, body: str) -> None:
        self.api.send("PATCH", f"{self.root}/issues/comments/{comment.id}", object, body=body)

    def set_status(self, commit: str, state: StatusState, description: str, link: str) -> None:
        fields = {"context": STATUS_NAME, "description": description}
        path = f"{self.root}/statuses/{commit}"
        self.api.send("POST", path, object, state=state, target_url=link, **fields)

    def own_issues(self) -> list[Issue]:
        found = self._all("/issues", payloads.Issue, state="all", **{self.CREATOR: self.login})
        own = (each.as_value() for each in found if payloads.login(each.user) == self.login)
        return sorted(own, key=lambda each: each.number)

    def open_issue(self, title: str, body: str) -> Issue:
        path, title = f"{self.root}/issues", title[:LONGEST_TITLE]
        return self.api.send("POST", path, payloads.Issue, title=title, body=body).as_value()

    def edit_issue(self, issue: Issue, title: str, body: str, *, is_open: bool) -> None:
        fields = {"title": title[:LONGEST_TITLE], "state": "open" if is_open else "closed"}
        self.api.send("PATCH", f"{self.root}/issues/{issue.number}", object, body=body, **fields)

    def may_write(self, user: str) -> bool:
        def has_right() -> bool:
            path = f"{self.root}/collaborators/{quoted(user)}/permission"
            return self.api.get(path, payloads.Permission).permission in ("write", "admin", "owner")

        return bool(user) and false_if_missing(has_right)

    def _all(self, path: str, kind: Any, key: str | None = None, **query: Any) -> Iterator[Any]:
        return self.api.pages(self.root + path, kind, key, **self.PAGE, **query)

    def _comments(self, path: str, **query: Any) -> list[Comment]:
        found = {each.id: each.as_value() for each in self._all(path, payloads.Comment, **query)}
        return [found[key] for key in sorted(found)]

    def _statuses(self, commit: str, **query: Any) -> list[Check]:
        # A status that arrives while we read shifts the pages, so another may be listed twice.
        listed = self._all(f"/commits/{commit}/statuses", payloads.Status, **query)
        return [*{each.id: each.as_value() for each in listed}.values()]


def false_if_missing(question: Callable[[], bool]) -> bool:
    """Return False on HTTP 404."""
    try:
        return question()
    except ForgeError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return False


def _recast(error: ForgeError, kind: type[ForgeError]) -> ForgeError:
    return kind(str(error), status=error.status, said=error.said)


def quoted(name: str) -> str:
    return quote(name, safe="")
