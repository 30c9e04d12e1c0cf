"""Receive signed webhooks. Each is answered at once, and only tells the bot where to look."""

import hashlib
from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from whyred.forge.connect import PROVIDERS
from whyred.forge.protocol import LARGEST_EVENT
from whyred.frontends.api.server import Site
from whyred.frontends.api.tokens import WEBHOOK
from whyred.frontends.web.access import body_of

MOST_REMEMBERED = 10_000


class Webhooks:
    def __init__(self, sites: Sequence[Site]) -> None:
        self.listeners = [(s.bot, s.access.webhook) for s in sites if s.bot and s.access.webhook]
        self._seen: dict[bytes, None] = {}

    async def receive(self, request: Request) -> Response:
        kind = request.path_params["forge"]
        if not (
            listeners := [(bot, key) for bot, key in self.listeners if bot.address.kind == kind]
        ):
            raise HTTPException(404, f"Webhooks need --bot for that forge, and {WEBHOOK}.")
        events = PROVIDERS[kind].events
        signature = events.signature(request.headers)
        body = await body_of(request, LARGEST_EVENT) if signature else b""
        if not (bots := [bot for bot, key in listeners if events.is_signed(body, signature, key)]):
            raise HTTPException(401, f"That is not signed with {WEBHOOK}.")
        event = events.parse(body)
        about = [bot for bot in bots if event and event.is_about(bot.address.repository)]
        if not (event and about):
            return _answer("ignored")
        # Duplicates are found by their body, because the header with the delivery's id is unsigned.
        if (digest := hashlib.sha256(body).digest()) in self._seen:
            return _answer("duplicate")
        self._seen[digest] = None
        if len(self._seen) > MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        about[0].notify(event)
        return _answer("accepted", 202)


def _answer(status: str, code: int = 200) -> Response:
    return JSONResponse({"format": 1, "status": status}, code)
