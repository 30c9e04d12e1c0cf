"""Which forge and repository: from flags, else from CI's variables, else from git's remote."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from whyred.core import git
from whyred.core.errors import UsageError
from whyred.forge.clients.api import Api, Pause
from whyred.forge.clients.gitea import Gitea
from whyred.forge.clients.github import GitHub
from whyred.forge.clients.rest import Forge
from whyred.forge.clients.tokens import find_token

GITHUB = "https://api.github.com"
KINDS = {"/api/v1": "gitea", "/api/v3": "github", GITHUB: "github"}  # By the end of the URL
_REMOTE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)[:/](?:.*/)?([^/]+/[^/]+?)(?:\.git)?/?")
_REPOSITORY = re.compile(r"[\w-][\w.-]*/(?!\.\.?$)[\w.-]+")
_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[\w./~-]*)?")


@dataclass(frozen=True)
class ForgeAddress:
    kind: str  # "github" or "gitea"
    url: str  # Of its API
    repository: str


def find_address(
    project: Path, kind: str | None, url: str | None, name: str | None
) -> ForgeAddress:
    remote = _REMOTE.fullmatch((git.output(project, "remote", "get-url", "origin") or "").strip())
    name = name or os.environ.get("GITHUB_REPOSITORY") or (remote[2] if remote else "")
    if not _REPOSITORY.fullmatch(name):
        raise UsageError("which repository?", "pass --repository OWNER/NAME")
    if not url and (stated := os.environ.get("GITHUB_API_URL", "").rstrip("/")):
        # Gitea's Actions set it too.
        its_kind = "gitea" if stated.endswith("/api/v1") else "github"
        url, kind = (stated, its_kind) if kind in (None, its_kind) else (None, kind)
    elif not url and (
        remote[1] == "github.com" and kind != "gitea" if remote else kind == "github"
    ):
        url = GITHUB
    if not (url and _URL.fullmatch(url := url.rstrip("/"))):
        raise UsageError("where is the forge?", "pass --forge-url, such as https://HOST/api/v1")
    if not (kind := kind or next((k for end, k in KINDS.items() if url.endswith(end)), None)):
        raise UsageError(f"which kind of forge is {url}?", "pass --forge github, or --forge gitea")
    return ForgeAddress(kind, url.removesuffix("/api/v1") + "/api/v1" * (kind == "gitea"), name)


@contextmanager
def connected(
    address: ForgeAddress, pause: Pause, check: Callable[[], None] = lambda: None
) -> Iterator[Forge]:
    """`check` may raise, before any request or push."""
    kind = Gitea if address.kind == "gitea" else GitHub
    found = find_token(address.kind, address.url, address.repository, pause)

    def token() -> str | None:
        check()
        return found()

    with closing(Api(address.url, token, pause, kind.SPACING)) as api:
        yield kind(api, address.repository)
