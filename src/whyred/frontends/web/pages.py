"""Serve each view of one repository, as a page and as JSON."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from whyred.frontends.api.server import Site
from whyred.frontends.web import html
from whyred.frontends.web.access import check_reader
from whyred.frontends.web.cache import CachedDocument
from whyred.frontends.web.overview import Document, changes, health, tests, trunk
from whyred.frontends.web.overview.commit import commit
from whyred.frontends.web.overview.dashboard import Dashboard, quarantine_here
from whyred.frontends.web.overview.layout import Layout
from whyred.frontends.web.overview.one_test import one_test
from whyred.frontends.web.overview.paging import Pager
from whyred.frontends.web.overview.search import search
from whyred.frontends.web.sessions import Sessions

# By path: the template, the function that computes the whole list, and the one that cuts it
CACHED_LISTS = {
    "/tests": ("flaky", tests.all_flaky, tests.flaky),
    "/tests/slow": ("slow", tests.all_slow, tests.slow),
    "/tests/quarantine": ("quarantine", tests.all_quarantined, tests.quarantined),
}
LONGEST_VALUE, MOST_DAYS, LARGEST_PAGE, SHOWN_FAILURES = 10_000, 3650, 1000, 50
AT_ONCE = 2  # Pages. More would only take turns at the GIL, and finish in no fair order.
Handler = Callable[[Request, Pager], Document]


class Pages:
    def __init__(self, site: Site, all_sites: Sequence[Site]) -> None:
        self.site, self.dashboard = site, Dashboard(site.scope)
        self.siblings = [each.name for each in all_sites if each.access.read == site.access.read]
        self.sessions = Sessions(self.siblings[0], site.access)
        self.caches = {
            path: CachedDocument(partial(self._viewed, whole))
            for path, (_, whole, _) in CACHED_LISTS.items()
        }
        self.ahead = CachedDocument(self._judge_ahead, pause_factor=4, idle=10)
        self._judged: Layout | None = None
        self._limiter = CapacityLimiter(AT_ONCE)

    def start_refreshing(self) -> list[threading.Event]:
        """Return events that are set once the first pages are ready."""
        for cache in (caches := [self.ahead, *self.caches.values()]):
            threading.Thread(target=cache.refresh_forever, daemon=True).start()
        return [each.was_tried for each in caches]

    def _judge_ahead(self) -> Document:
        """Triage the commits that readers will ask for, so that they need not wait."""
        with self.dashboard.view() as view:
            if view.layout is not self._judged:
                trunk.trunk(view)
                changes.pulls(view, Pager())
                health.health(view)
                self._judged = view.layout
        return {}

    def routes(self) -> list[Route]:
        handlers: dict[str, tuple[str, Handler]] = {
            "/trunk": ("trunk", self._trunk),
            "/commit/{commit:path}": ("commit", self._commit),
            "/pull/{number}": ("pull", self._pull),
            "/pulls": ("pulls", lambda _, pager: self._viewed(changes.pulls, pager)),
            "/test": ("test", self._test),
            "/tests/diagnosed": ("diagnosed", lambda _, p: self._viewed(tests.diagnosed, p)),
            "/search": ("search", lambda r, p: self._viewed(search, _text(r, "q").strip(), p)),
            "/health": ("health", lambda *_: self._viewed(health.health)),
            "/repositories": ("repositories", lambda *_: {"repositories": self.siblings}),
            **{
                path: (name, partial(self._list, path)) for path, (name, *_) in CACHED_LISTS.items()
            },
        }
        found = [Route("/sign-out", self.sessions.sign_out, methods=["POST"])]
        for path, (name, handler) in handlers.items():
            # These may have to read the whole history first, and must not hold up the others.
            own = CapacityLimiter(1) if path in (*CACHED_LISTS, "/health") else None
            for address in (path, "/") if path == "/trunk" else (path,):
                found.append(Route(address, partial(self._respond, name, handler, own)))
                found.append(Route(address, self.sessions.sign_in, methods=["POST"]))
            found.append(Route(f"/api{path}", partial(self._respond, None, handler, own)))
        return found

    async def _respond(
        self, template: str | None, handler: Handler, own: CapacityLimiter | None, request: Request
    ) -> Response:
        check_reader(request, self.site.access, self.sessions.status(request))
        pager = _pager(request, template)
        finish = partial(self._finished, template, request, pager)
        if own:
            document = await to_thread.run_sync(handler, request, pager, limiter=own)
            return await to_thread.run_sync(finish, document, limiter=self._limiter)
        return await to_thread.run_sync(
            lambda: finish(handler(request, pager)), limiter=self._limiter
        )

    def _finished(
        self, template: str | None, request: Request, pager: Pager, document: Document
    ) -> Response:
        document = document | {
            "paging": pager.lists,
            "warnings": quarantine_here(self.site.scope())[1],
        }
        if not template:
            body = msgspec.json.encode({"format": 1, **document})
            return Response(body, media_type="application/json")
        document, root = msgspec.to_builtins(document), request.scope["root_path"]
        path = request.scope["raw_path"].decode("latin-1").removeprefix(root)
        query = request.scope["query_string"].decode("latin-1")
        api = f"{root}/api{path if path != '/' else '/trunk'}"
        context = {
            "document": document,
            "site": self.site.name,
            "sites": self.siblings,
            "root": root,
            "query": dict(request.query_params),
            "address": f"{request.url.scheme}://{request.url.netloc}{root}",
            "api": f"{api}?{query}" if query else api,
            "can_sign_out": bool(self.site.access.read),
        }
        return HTMLResponse(html.page(template, **document, **context))

    def _viewed(self, make: Callable[..., Document], *arguments: Any, **options: Any) -> Document:
        with self.dashboard.view() as view:
            return make(view, *arguments, **options)

    def _trunk(self, request: Request, _: Pager) -> Document:
        start, branch, job, hide, shards = (
            _text(request, key) for key in ("from", "branch", "job", "hide", "shards")
        )
        switches = {"hides_green": hide == "green", "shows_shards": shards == "1"}
        return self._viewed(trunk.trunk, start, branch, job, **switches)

    def _commit(self, request: Request, pager: Pager) -> Document:
        return self._viewed(commit, _text(request, "commit"), pager, _text(request, "error"))

    def _pull(self, request: Request, pager: Pager) -> Document:
        number = _number(request, "number", 2**31 - 1) or 0
        return self._viewed(changes.pull, number, pager, _text(request, "error"))

    def _test(self, request: Request, pager: Pager) -> Document:
        days, name = _number(request, "days", MOST_DAYS), _text(request, "commit")
        return self._viewed(one_test, _text(request, "id"), pager, days, name)

    def _list(self, path: str, _: Request, pager: Pager) -> Document:
        return CACHED_LISTS[path][2](self.caches[path].get(), pager)


def _pager(request: Request, template: str | None) -> Pager:
    page, size = _number(request, "page", 10**6) or 1, _number(request, "size", LARGEST_PAGE)
    sizes = {"failures": SHOWN_FAILURES} if template else {}  # A failure takes much room on a page.
    return Pager(_text(request, "list"), page, size, _text(request, "sort"), sizes)


def _text(request: Request, key: str) -> str:
    value: str = request.path_params.get(key) or request.query_params.get(key, "")
    if "\0" in value or len(value) > LONGEST_VALUE:
        raise HTTPException(400, f"{key} must be text of at most {LONGEST_VALUE:,} characters.")
    return value


def _number(request: Request, key: str, most: int) -> int | None:
    text = _text(request, key)
    if text and not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= most):
        raise HTTPException(400, f"{key} must be a number from 1 to {most:,}.")
    return int(text) if text else None
