"""The routes, and what every reply has in common."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from whyred.model.errors import UsageError
from whyred.web.sites import Site
from whyred.web.webhooks import Webhooks


def make_app(sites: Sequence[Site]) -> Starlette:
    routes = [Route("/webhooks/{forge}", Webhooks(sites).receive, methods=["POST"])]
    handlers = dict.fromkeys((HTTPException, UsageError), _refuse)
    return Starlette(routes=routes, exception_handlers=handlers)


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"format": 1, "error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"format": 1, "error": str(error)}, 400)
