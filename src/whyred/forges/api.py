"""A REST API with pages and rate limits, which now and then fails."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, TypeVar

import httpx2
import msgspec

from whyred import __version__
from whyred.model.errors import UsageError

T = TypeVar("T")
TRIES, LONGEST_WAIT = 5, 900  # The second is in seconds.
HINTS = {
    401: "check the token in WHYRED_TOKEN",
    403: "give the token in WHYRED_TOKEN the right to read actions, checks and statuses",
    404: "check --repository, and that the token in WHYRED_TOKEN can see it",
}


class ForgeError(UsageError):
    def __init__(self, message: str, hint: str = "try again later", status: int = 0) -> None:
        super().__init__(message, HINTS.get(status, hint))
        self.status = status


class Api:
    def __init__(self, url: str, token: str | None, pause: Callable[[float, str], None]) -> None:
        """`pause` waits that long, for that reason."""
        headers = {"User-Agent": f"whyred/{__version__}", "Accept": "application/json"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        # The client keeps the token from any other host that a reply redirects to.
        self._client = httpx2.Client(headers=headers, timeout=60, follow_redirects=True)
        self.url, self._pause = httpx2.URL(url), pause

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, kind: type[T]) -> T:
        return _decoded(self._answer(self._at(path)), kind, None)

    def pages(self, path: str, kind: type[T], key: str | None = None, **query: Any) -> Iterator[T]:
        """To the last page. `key` holds the list, where a page is an object."""
        url: httpx2.URL | None = self._at(path).copy_merge_params(query)
        seen = set()
        while url:
            if url in seen:
                raise ForgeError(f"the pages of {url.path} go round in a circle")
            seen.add(url)
            response = self._answer(url)
            yield from _decoded(response, list[kind], key)  # type: ignore[valid-type]
            link = response.links.get("next", {}).get("url")
            # Only its query: behind a proxy, a forge may name a host that must not get the token.
            url = url.copy_with(query=httpx2.URL(link).query) if link else None

    def download(self, path: str, file: IO[bytes], limit: int) -> None:
        def save(response: httpx2.Response) -> None:
            file.seek(0)
            file.truncate()
            for chunk in response.iter_bytes():
                if file.write(chunk) and file.tell() > limit:
                    raise ForgeError(f"it is larger than {limit >> 20} MiB", status=413)

        self._answer(self._at(path), save)
        file.flush()

    def _at(self, path: str) -> httpx2.URL:
        return httpx2.URL(f"{self.url}{path}")

    def _answer(
        self, url: httpx2.URL, take: Callable[[httpx2.Response], object] = httpx2.Response.read
    ) -> httpx2.Response:
        """Reading is always safe to try again. No message quotes a redirect, which is signed."""
        for tries in range(1, TRIES + 1):
            wait, status = 2.0 ** (tries - 1), 0
            try:
                with self._client.stream("GET", url) as response:
                    if response.is_success:
                        take(response)
                        return response
                    status, why = response.status_code, f"status {response.status_code}"
                    said = response.read()[:1000].decode(errors="replace")
                if limited := _rate_limit(status, response.headers, said, tries):
                    wait, why, status = limited, "its rate limit", 0
                elif status < 500:
                    break
            except httpx2.HTTPError as error:
                why = type(error).__name__
            if wait > LONGEST_WAIT:
                raise ForgeError(f"the forge's rate limit holds for {wait / 60:.0f} more minutes")
            if tries < TRIES:
                self._pause(wait, why)
        raise ForgeError(f"cannot get {url.path} from {url.host}: {why}", status=status)


def _rate_limit(status: int, headers: Mapping[str, str], said: str, tries: int) -> float | None:
    """How long to wait, if that is why we were refused."""
    if status not in (403, 429):
        return None
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return max(int(seconds), 1)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return 60 * 2.0 ** (tries - 1) if status == 429 or "rate limit" in said.lower() else None


def _decoded(response: httpx2.Response, kind: type[T], key: str | None) -> T:
    try:
        value = msgspec.json.decode(response.content)
        return msgspec.convert(value[key] if key else value or [], kind)
    except (msgspec.MsgspecError, KeyError, TypeError) as error:
        message = f"{response.url.path} did not answer as a forge does: {error}"
        raise ForgeError(message, "check --forge and --forge-url") from None
