"""Who may read and who may write. Secrets come from the environment."""

import base64
import hmac
import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from whyred.ci.history.model import UPLOAD_TOKEN
from whyred.core.errors import UsageError
from whyred.core.secrets.variables import secret

READ, UPLOAD, WEBHOOK = "WHYRED_READ_TOKEN", UPLOAD_TOKEN, "WHYRED_WEBHOOK_SECRET"
SHORTEST = 16
HINT = "make one with: openssl rand -hex 24"


@dataclass(frozen=True, repr=False)
class Access:
    read: str | None = None
    upload: str | None = None
    webhook: str | None = None

    def check_reader(self, request: Request) -> None:
        if self.read and not _shows(request, self.read):
            challenge = {"WWW-Authenticate": 'Basic realm="whyred"'}
            raise HTTPException(401, f"Give the server's {READ} as the password.", challenge)
        # Another name is a proxy that shows us to the world, or a page that rebinds its own to us.
        host = re.sub(r":\d*$", "", request.headers.get("host", ""))
        if not self.read and not is_loopback(host.strip("[]")):
            raise HTTPException(403, f"Without {READ}, it answers only as localhost.")

    def check_uploader(self, request: Request) -> None:
        if not self.upload:
            raise HTTPException(403, f"The server takes no uploads, as it has no {UPLOAD}.")
        if not _shows(request, self.upload):
            raise HTTPException(401, f"That is not the server's {UPLOAD}.")


def find_access(name: str, host: str) -> Access:
    """A repository's own secret, such as WHYRED_READ_TOKEN_SHOP, stands in for the shared one."""
    suffix = re.sub(r"\W", "_", name.upper(), flags=re.A)
    found = {each: secret(f"{each}_{suffix}", each) for each in (READ, UPLOAD, WEBHOOK)}
    for variable, value in found.items():
        if value and len(value) < SHORTEST:
            raise UsageError(f"{variable} is shorter than {SHORTEST} characters", HINT)
    if not is_loopback(host) and (absent := [each for each in (READ, UPLOAD) if not found[each]]):
        message = f"others can reach {host}, so it needs {' and '.join(absent)}"
        raise UsageError(message, HINT)
    if found[READ] and found[READ] == found[UPLOAD]:
        raise UsageError(f"{READ} and {UPLOAD} are the same, so every reader could write", HINT)
    return Access(*found.values())


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


async def body_of(request: Request, largest: int) -> bytes:
    """One that says it is too large is refused unread."""
    too_large = HTTPException(413, f"The body is larger than {largest >> 20} MiB.")
    length, body = request.headers.get("content-length", ""), bytearray()
    if length.isdecimal() and int(length) > largest:
        raise too_large
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > largest:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)


def _shows(request: Request, token: str) -> bool:
    """As a bearer token or, from a browser, as the password of any user."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    try:
        is_basic = scheme.lower() == "basic"
        shown = base64.b64decode(given).partition(b":")[2] if is_basic else given.encode()
    except ValueError:
        return False
    return hmac.compare_digest(shown, token.encode())
