"""The JSON responses that GitHub and Gitea lay out alike."""

import re
from datetime import UTC, datetime

from msgspec import Struct

from whyred.forge import model
from whyred.forge.model import Check, Conclusion

CONCLUSIONS: dict[str | None, Conclusion] = {
    "success": "passed",
    **dict.fromkeys(("skipped", "neutral", "warning"), "skipped"),
    **dict.fromkeys(("pending", "action_required", "stale", None), "pending"),
    "cancelled": "cancelled",
    "timed_out": "timed-out",
}


class User(Struct):
    login: str = ""


class Repository(Struct):
    full_name: str = ""
    default_branch: str = ""
    clone_url: str = ""
    html_url: str = ""


class Commit(Struct):
    sha: str


class Permission(Struct):
    permission: str


class Side(Struct):
    sha: str
    ref: str
    label: str | None = None
    repo: Repository | None = None


class Pull(Struct):
    number: int
    head: Side
    base: Side
    state: str
    title: str
    html_url: str
    updated_at: datetime
    body: str | None = None
    user: User | None = None
    draft: bool = False
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None
    maintainer_can_modify: bool = False
    allow_maintainer_edit: bool = False  # As Gitea calls it

    def as_value(self) -> model.Pull:
        source = self.head.repo.full_name if self.head.repo else ""
        return model.Pull(
            self.number,
            self.title,
            self.body or "",
            login(self.user),
            self.head.sha,
            self.head.ref,
            source,
            not self.base.repo or source != self.base.repo.full_name,
            self.maintainer_can_modify or self.allow_maintainer_edit,
            self.base.ref,
            "merged" if self.merged_at else "open" if self.state == "open" else "closed",
            self.draft,
            (self.merged_at and self.merge_commit_sha) or "",
            self.updated_at.timestamp(),
            self.html_url,
        )


class Status(Struct):
    id: int
    context: str
    created_at: datetime
    state: str | None = None
    status: str | None = None  # As Gitea calls it
    target_url: str | None = None
    description: str | None = None

    def as_value(self) -> Check:
        verdict, at = conclusion(self.state or self.status), self.created_at.timestamp()
        ended, text = 0 if verdict == "pending" else at, self.description or ""
        return Check(self.id, self.context, verdict, at, ended, 1, self.target_url or "", text)


class Comment(Struct):
    id: int
    html_url: str
    created_at: datetime
    updated_at: datetime
    body: str | None = None
    user: User | None = None

    def as_value(self) -> model.Comment:
        pull = re.search(r"/pulls?/(\d+)#[^/]*$", self.html_url)
        times = self.created_at.timestamp(), self.updated_at.timestamp()
        number = int(pull[1]) if pull else None
        return model.Comment(
            self.id, number, login(self.user), self.body or "", *times, self.html_url
        )


class Review(Struct):
    id: int
    state: str
    user: User | None = None
    commit_id: str | None = None
    submitted_at: datetime | None = None
    dismissed: bool = False  # On Gitea

    def as_value(self) -> model.Review | None:
        """Return None for a review that neither approves nor objects."""
        facts = self.commit_id or "", self.submitted_at.timestamp() if self.submitted_at else 0
        if self.state == "DISMISSED" or self.dismissed:
            return model.Review(login(self.user), "dismissed", *facts)
        if self.state in ("CHANGES_REQUESTED", "REQUEST_CHANGES"):
            return model.Review(login(self.user), "objection", *facts)
        if self.state == "APPROVED":
            return model.Review(login(self.user), "approval", *facts)
        return None


class Issue(Struct):
    number: int
    title: str
    state: str
    html_url: str
    updated_at: datetime
    closed_at: datetime | None = None
    body: str | None = None
    user: User | None = None

    def as_value(self) -> model.Issue:
        closed = None if self.state == "open" else (self.closed_at or self.updated_at).timestamp()
        is_pull = not re.search(r"/issues/\d+$", self.html_url)
        return model.Issue(self.number, self.title, self.body or "", closed, self.html_url, is_pull)


def login(user: User | None) -> str:
    """Return "" for a deleted account."""
    return user.login if user else ""


def conclusion(word: str | None) -> Conclusion:
    """Translate a forge's state. An unknown one counts as a failure."""
    return CONCLUSIONS.get(word, "failed")


def iso_time(at: float) -> str:
    return f"{datetime.fromtimestamp(max(at, 0), UTC):%Y-%m-%dT%H:%M:%SZ}"
