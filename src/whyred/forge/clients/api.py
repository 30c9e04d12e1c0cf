"""A REST client that follows pages, waits out rate limits, and retries only what is safe."""

import time
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import IO, Any, TypeVar

import httpx2
import msgspec

from whyred import __version__
from whyred.core.files import UNREADABLE
from whyred.forge.protocol import ForgeError

T = TypeVar("T")
Pause = Callable[[float, str], None]  # Takes the seconds to wait, and the reason
Token = Callable[[], str | None]
TRIES, LONGEST_WAIT_SECONDS = 5, 900
MOST_PAGES, BAD_REPLY = 2000, 502


class Api:
    def __init__(self, url: str, token: Token, pause: Pause, spacing: float = 0) -> None:
        """Keep writes at least `spacing` seconds apart."""
        headers = {"User-Agent": f"whyred/{__version__}", "Accept": "application/json"}
        # httpx2 drops the token when it follows a redirect to another host.
        self._client = httpx2.Client(headers=headers, timeout=60)
        self.url, self.token, self.pause = url, token, pause
        self._spacing, self._last_write = spacing, -spacing

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, kind: type[T], **query: Any) -> T:
        return _decoded(self._request("GET", self._url_of(path, query)), kind)

    def send(self, method: str, path: str, kind: type[T], **body: Any) -> T:
        time.sleep(max(self._last_write + self._spacing - time.monotonic(), 0))
        try:
            return _decoded(self._request(method, self._url_of(path), body=body), kind)
        finally:
            self._last_write = time.monotonic()

    def pages(
        self,
        path: str,
        kind: type[T],
        key: str | None = None,
        *,
        is_counted: bool = True,
        **query: Any,
    ) -> Iterator[T]:
        """Yield the items of all pages. If a page is an object, `key` names its list."""
        url: httpx2.URL | None = self._url_of(path, query)
        seen, missing = set[httpx2.URL](), 0
        while url:
            if url in seen:
                raise ForgeError(f"the pages of {url.path} repeat in a loop", status=BAD_REPLY)
            response = self._request("GET", url)
            if key and is_counted and not seen:
                missing = _decoded(response, int, "total_count")
            seen.add(url)
            yield from (items := _decoded(response, list[kind], key))  # type: ignore[valid-type]
            missing -= len(items)
            link = response.links.get("next", {}).get("url")
            # Use only its query, since the link may name a host that must not get the token.
            url = url.copy_with(query=httpx2.URL(link).query) if link else None
        if missing > 0:
            message = f"the list at {path} is partial: it lacks {missing} of its count"
            raise ForgeError(message, status=BAD_REPLY)

    def numbered_pages(self, path: str, kind: type[T], **query: Any) -> Iterator[T]:
        """Yield the items of a list whose pages do not link to the next one."""
        for page in count(1):
            if not (items := self.get(path, list[kind], page=page, **query)):  # type: ignore[valid-type]
                return
            if page > MOST_PAGES:
                raise ForgeError(f"the pages of {path} do not end", status=BAD_REPLY)
            yield from items

    def download(self, path: str, file: IO[bytes], limit: int) -> None:
        def save(response: httpx2.Response) -> None:
            file.seek(0)
            file.truncate()
            for chunk in response.iter_bytes():
                if file.write(chunk) and file.tell() > limit:
                    raise ForgeError(f"it is larger than {limit >> 20} MiB", status=413)

        self._request("GET", self._url_of(path), save)
        file.flush()

    def _url_of(self, path: str, query: Mapping[str, Any] | None = None) -> httpx2.URL:
        url = httpx2.URL(path if "://" in path[:8] else f"{self.url}{path}")
        return url.copy_merge_params(query) if query else url

    def _request(
        self,
        method: str,
        url: httpx2.URL,
        consume: Callable[[httpx2.Response], object] = httpx2.Response.read,
        body: Mapping[str, Any] | None = None,
    ) -> httpx2.Response:
        """Send a request with retries. A POST or PUT is retried only if it surely had no effect.

        No error message quotes the URL of a redirect, because that holds a signature.
        """
        is_repeatable = method in ("GET", "PATCH")
        for tries in range(1, TRIES + 1):
            wait, status, said, may_retry = 2.0 ** (tries - 1), 0, "", is_repeatable
            headers = {"Authorization": f"Bearer {token}"} if (token := self.token()) else {}
            try:
                with self._client.stream(
                    method, url, headers=headers, json=body, follow_redirects=method == "GET"
                ) as response:
                    if response.is_success:
                        consume(response)
                        return response
                    status, said = response.status_code, _message(response, token)
                why = f"status {status} ({said})" if said else f"status {status}"
                if limited := _rate_limit(status, response.headers, said, tries):
                    wait, why, status, may_retry = limited, "its rate limit", 0, True
                elif status < 500:
                    break
            except httpx2.HTTPError as error:
                why = type(error).__name__
                if isinstance(error, httpx2.RequestError) and error.request.url.host != url.host:
                    status = BAD_REPLY  # The host that it redirected to failed, not the forge.
                may_retry |= isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            if wait > LONGEST_WAIT_SECONDS:
                raise ForgeError(f"the rate limit of {url.host} lasts for {wait / 60:.0f} minutes")
            if not may_retry or tries == TRIES:
                break
            self.pause(wait, why)
        message = f"cannot {method.lower()} {url.path} at {url.host}: {why}"
        raise ForgeError(message, status=status, said=said)


def _message(response: httpx2.Response, token: str | None) -> str:
    data = response.read()[:10_000]
    try:
        said = str(msgspec.json.decode(data)["message"])
    except (*UNREADABLE, KeyError, TypeError):
        said = "rate limit" if b"rate limit" in data.lower() else ""
    return " ".join((said.replace(token, "***") if token else said).split())[:300]


def _rate_limit(status: int, headers: Mapping[str, str], said: str, tries: int) -> float | None:
    """Return how many seconds to wait, or None if the refusal is not a rate limit."""
    if status not in (403, 429):
        return None
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return max(int(seconds), 1)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return 60 * 2.0 ** (tries - 1) if status == 429 or "rate limit" in said.lower() else None


def _decoded(response: httpx2.Response, kind: type[T], key: str | None = None) -> T:
    try:
        value = msgspec.json.decode(response.content or b"null")
        return msgspec.convert(value[key] if key else [] if value is None else value, kind)
    except (*UNREADABLE, KeyError, TypeError) as error:
        message = f"{response.url.path} did not answer as a forge does: {error}"
        raise ForgeError(message, "check --forge and --forge-url", BAD_REPLY) from None
