"""The webhook route, for a forge that signs and lays out its events unlike GitHub."""

import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

from starlette.exceptions import HTTPException
from starlette.requests import Request

from whyred.forge.connect import PROVIDERS, ForgeAddress
from whyred.forge.model import ForgeEvent
from whyred.frontends.web.webhooks import Webhooks

EVENTS = SimpleNamespace(
    signature=lambda headers: headers.get("x-token", ""),
    is_signed=lambda body, signature, secret: signature == secret,
    parse=lambda body: ForgeEvent(body.decode(), pull=1),
)


def deliver(webhooks, kind, token, body):
    async def receive():
        return {"type": "http.request", "body": body}

    scope = {"type": "http", "headers": [(b"x-token", token)], "path_params": {"forge": kind}}
    try:
        response = asyncio.run(webhooks.receive(Request(scope, receive)))
    except HTTPException as error:
        return error.status_code
    return json.loads(response.body)["status"]


def test_the_forge_checks_and_reads_its_own_events(monkeypatch):
    monkeypatch.setitem(PROVIDERS, "other", replace(PROVIDERS["gitea"], events=EVENTS))
    heard = []
    bot = SimpleNamespace(address=ForgeAddress("other", "", "a/b/c"), notify=heard.append)
    webhooks = Webhooks([SimpleNamespace(bot=bot, access=SimpleNamespace(webhook="secret"))])
    assert deliver(webhooks, "github", b"secret", b"a/b/c") == 404
    assert deliver(webhooks, "other", b"wrong", b"a/b/c") == 401
    assert deliver(webhooks, "other", b"secret", b"a/b/d") == "ignored"
    assert deliver(webhooks, "other", b"secret", b"a/b/c") == "accepted"
    assert deliver(webhooks, "other", b"secret", b"a/b/c") == "duplicate"
    assert heard == [ForgeEvent("a/b/c", pull=1)]
