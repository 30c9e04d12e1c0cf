"""Find the forge and the repository, and connect to them. Only this module knows the clients."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from whyred.core import git
from whyred.core.errors import UsageError
from whyred.forge.clients import events, tokens
from whyred.forge.clients.api import Api, Pause, Token
from whyred.forge.clients.gitea import Gitea
from whyred.forge.clients.github import GitHub
from whyred.forge.model import ForgeEvent
from whyred.forge.protocol import LARGEST_EVENT, EventFormat, Forge

GITHUB = "https://api.github.com"
_REMOTE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+/|:/?|/)(.+/[^/]+?)(?:\.git)?/?")
_REPOSITORY = re.compile(r"[\w-][\w.-]*(?:/(?!\.\.?(?:/|$))[\w.-]+)+")
_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[\w./~-]*)?")


@dataclass(frozen=True)
class Provider:
    """A kind of forge."""

    client: Callable[[Api, str], Forge]
    events: EventFormat
    find_token: Callable[[str, str, Pause], Token]  # From the API's URL and the repository
    api_endings: tuple[str, ...]  # A URL that ends in one of these is of this kind.
    api_path: str = ""  # Added to a URL that does not end in it
    name_parts: int | None = None  # In a repository's name; None allows subgroups.
    write_spacing: float = 0  # Seconds


PROVIDERS = {
    "github": Provider(
        GitHub, events, tokens.for_github, ("/api/v3", GITHUB), name_parts=2, write_spacing=1
    ),
    "gitea": Provider(Gitea, events, tokens.for_gitea, ("/api/v1",), "/api/v1", name_parts=2),
}


@dataclass(frozen=True)
class ForgeAddress:
    kind: str  # A key of PROVIDERS
    url: str  # The API's
    repository: str

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.kind]


def find_address(
    project: Path, kind: str | None, url: str | None, name: str | None
) -> ForgeAddress:
    """Complete what the flags give from CI's variables, and then from git's remote."""
    remote = _REMOTE.fullmatch((git.output(project, "remote", "get-url", "origin") or "").strip())
    host, path = remote.groups() if remote else ("", "")
    unknown = UsageError("which repository?", "pass --repository OWNER/NAME")
    if not ((name := name or os.environ.get("GITHUB_REPOSITORY")) or path):
        raise unknown
    kind, url = _find_api(kind, url, host)
    most = PROVIDERS[kind].name_parts
    # A forge without subgroups may be served under a path, which is no part of the name.
    name = name or "/".join(path.split("/")[-(most or 0) :])
    if not _REPOSITORY.fullmatch(name) or most not in (None, len(name.split("/"))):
        raise unknown
    return ForgeAddress(kind, url, name)


def _find_api(kind: str | None, url: str | None, remote_host: str) -> tuple[str, str]:
    if not url and (stated := os.environ.get("GITHUB_API_URL", "").rstrip("/")):
        stated_kind = _kind_of(stated) or "github"  # Gitea's Actions set this variable too.
        if kind in (None, stated_kind):
            kind, url = stated_kind, stated
    elif not url and remote_host:
        url = GITHUB if remote_host == "github.com" and kind in (None, "github") else None
    elif not url and kind == "github":
        url = GITHUB
    if not (url and _URL.fullmatch(url := url.rstrip("/"))):
        raise UsageError("where is the forge?", "pass --forge-url, such as https://HOST/api/v1")
    if not (kind := kind or _kind_of(url)):
        flags = ", or ".join(f"--forge {each}" for each in PROVIDERS)
        raise UsageError(f"which kind of forge is {url}?", f"pass {flags}")
    api_path = PROVIDERS[kind].api_path
    return kind, url.removesuffix(api_path) + api_path


def _kind_of(url: str) -> str | None:
    return next((kind for kind, each in PROVIDERS.items() if url.endswith(each.api_endings)), None)


@contextmanager
def connected(
    address: ForgeAddress,
    pause: Pause,
    check: Callable[[], None] = lambda: None,
    *,
    fixed_token: str | None = None,
) -> Iterator[Forge]:
    """Yield a client. `check` runs before each request or push, and may raise to stop it."""
    provider = address.provider
    current_token: Token = (
        provider.find_token(address.url, address.repository, pause)
        if fixed_token is None
        else lambda: fixed_token or None
    )

    def token() -> str | None:
        check()
        return current_token()

    with closing(Api(address.url, token, pause, provider.write_spacing)) as api:
        yield provider.client(api, address.repository)


def read_event(address: ForgeAddress, path: Path) -> ForgeEvent | None:
    """Read a file that holds a webhook's payload, such as a workflow's event file."""
    try:
        with path.open("rb") as file:
            body = file.read(LARGEST_EVENT + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check --event") from None
    if len(body) > LARGEST_EVENT:
        raise UsageError(f"{path} is larger than {LARGEST_EVENT >> 20} MiB", "check --event")
    return address.provider.events.parse(body)
