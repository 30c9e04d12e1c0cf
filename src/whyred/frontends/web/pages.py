"""Serve each view of one repository, as a page and as JSON."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from whyred.ci.trends.workflow import HistoryScope
from whyred.frontends.api.server import Site
from whyred.frontends.web import html
from whyred.frontends.web.access import check_reader
from whyred.frontends.web.cache import CachedDocument
from whyred.frontends.web.overview import Document, changes, health, tests, trunk

# By path: the template, and the function that computes the document
CACHED_VIEWS: dict[str, tuple[str, Callable[[HistoryScope], Document]]] = {
    "/tests": ("flaky", tests.flaky),
    "/tests/slow": ("slow", tests.slow),
    "/tests/quarantine": ("quarantine", tests.quarantined),
    "/health": ("health", health.health),
}
LONGEST_VALUE, MOST_DAYS = 10_000, 3650
View = Callable[[Request], Document]


class Pages:
    def __init__(self, site: Site, all_sites: Sequence[Site]) -> None:
        self.site = site
        self.siblings = [each.name for each in all_sites if each.access.read == site.access.read]
        self.caches = {
            path: CachedDocument(partial(self._compute, make))
            for path, (_, make) in CACHED_VIEWS.items()
        }

    def start_refreshing(self) -> None:
        for cache in self.caches.values():
            threading.Thread(target=cache.refresh_forever, daemon=True).start()

    def routes(self) -> list[Route]:
        views: dict[str, tuple[str, View]] = {
            "/trunk": ("trunk", self._trunk),
            "/commit/{commit:path}": ("commit", self._commit),
            "/pull/{number}": ("pull", self._pull),
            "/pulls": ("pulls", lambda _: changes.pulls(self.site.scope())),
            "/test": ("test", self._test),
            "/search": ("search", lambda r: tests.search(self.site.scope(), _text(r, "q").strip())),
            "/repositories": ("repositories", lambda _: {"repositories": self.siblings}),
            **{
                path: (name, partial(self._cached, path))
                for path, (name, _) in CACHED_VIEWS.items()
            },
        }
        return [
            Route("/", partial(self._page, *views["/trunk"])),
            *(Route(path, partial(self._page, *each)) for path, each in views.items()),
            *(Route(f"/api{path}", partial(self._json, v)) for path, (_, v) in views.items()),
        ]

    def _json(self, view: View, request: Request) -> Response:
        check_reader(request, self.site.access)
        body = msgspec.json.encode({"format": 1, **view(request)})
        return Response(body, media_type="application/json")

    def _page(self, template: str, view: View, request: Request) -> Response:
        check_reader(request, self.site.access)
        document, root = msgspec.to_builtins(view(request)), request.scope["root_path"]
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
        }
        return HTMLResponse(html.page(template, **document, **context))

    def _trunk(self, request: Request) -> Document:
        start, branch, job, hide, shards = (
            _text(request, key) for key in ("from", "branch", "job", "hide", "shards")
        )
        switches = {"hides_green": hide == "green", "shows_shards": shards == "1"}
        return trunk.trunk(self.site.scope(), start, branch, job, **switches)

    def _commit(self, request: Request) -> Document:
        return changes.commit(self.site.scope(), _text(request, "commit"))

    def _pull(self, request: Request) -> Document:
        return changes.pull(self.site.scope(), _number(request, "number", 2**31 - 1) or 0)

    def _test(self, request: Request) -> Document:
        days, commit = _number(request, "days", MOST_DAYS), _text(request, "commit")
        return tests.one_test(self.site.scope(), _text(request, "id"), days, commit)

    def _compute(self, make: Callable[[HistoryScope], Document]) -> Document:
        return make(self.site.scope())

    def _cached(self, path: str, _: Request) -> Document:
        return self.caches[path].get()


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
