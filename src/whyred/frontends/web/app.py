"""The server's routes, security headers and error responses."""

import re
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyred.ci.history.address import StoreError
from whyred.core.errors import UsageError
from whyred.frontends.api.server import Site
from whyred.frontends.web import html
from whyred.frontends.web.access import SignInNeeded
from whyred.frontends.web.overview import BadRequest, NotFound
from whyred.frontends.web.pages import Pages
from whyred.frontends.web.uploads import Uploads
from whyred.frontends.web.webhooks import Webhooks

JSON_PATHS = re.compile(r"(?:/r/[^/]+)?/(?:api|webhooks)/")
STATUSES: dict[type, int] = {BadRequest: 400, NotFound: 404, StoreError: 503}


def make_app(pages: Sequence[Pages]) -> Starlette:
    """Mount each repository under /r/NAME, and the first one at the root as well."""
    sites = [each.site for each in pages]
    own = [
        [*each.routes(), Route("/api/upload", uploads.receive, methods=["POST"])]
        for each in pages
        for uploads in [Uploads(each.site, each.ahead.wake)]
    ]
    routes: list[BaseRoute] = [
        Route("/healthz", partial(_health, sites)),
        Route("/webhooks/{forge}", Webhooks(sites).receive, methods=["POST"]),
        *(Mount(f"/r/{site.name}", routes=some) for site, some in zip(sites, own, strict=True)),
        *own[0],
    ]
    middleware = [Middleware(_security_headers), Middleware(GZipMiddleware, compresslevel=3)]
    handlers = dict.fromkeys((HTTPException, UsageError), _error_response)
    return Starlette(routes=routes, middleware=middleware, exception_handlers=handlers)


def _health(sites: Sequence[Site], _: Request) -> Response:
    """Report on the stores and the bots. It needs no token, so it names no repository."""
    stores = "ok" if all(site.can_open_store() for site in sites) else "failing"
    services = [site.bot for site in sites if site.bot]
    bots = "failing" if any(each.has_trouble for each in services) else "ok" if services else "off"
    return JSONResponse({"format": 1, "store": stores, "bot": bots}, 200 if stores == "ok" else 503)


def _security_headers(app: ASGIApp) -> ASGIApp:
    async def middleware_app(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                policy = f"{html.content_policy()}; frame-ancestors 'none'"
                headers.update({"Content-Security-Policy": policy, "Cache-Control": "no-store"})
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        await app(scope, receive, with_headers)

    return middleware_app


def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, error.headers
    else:
        usual = 400 if request.url.path.startswith("/webhooks/") else 500  # A bad setting, say
        status, text, headers = STATUSES.get(type(error), usual), str(error), None
    hint = getattr(error, "hint", "")
    if JSON_PATHS.match(request.url.path):
        return JSONResponse({"format": 1, "error": text, "hint": hint or None}, status, headers)
    values = {"status": HTTPStatus(status).phrase, "root": request.scope["root_path"]}
    template = "sign_in" if isinstance(error, SignInNeeded) else "error"
    return HTMLResponse(html.page(template, error=text, hint=hint, **values), status, headers)
