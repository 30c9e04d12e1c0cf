"""Check a request's token and the size of its body."""

import base64
import hmac
import re

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from whyred.frontends.api.tokens import READ, UPLOAD, Credentials, is_loopback


class SignInNeeded(HTTPException):
    """It is answered with the form. A Basic challenge would make the browser keep the token."""

    def __init__(self, text: str = "This dashboard is private.") -> None:
        super().__init__(401, text, {"WWW-Authenticate": 'Bearer realm="whyred"'})


def check_reader(request: Request, access: Credentials, session: str | None) -> None:
    # A browser that has signed out may go on sending a password that it was once given.
    if (
        access.read
        and session != "in"
        and (session == "out" or not _has_token(request, access.read))
    ):
        if "application/xhtml+xml" in request.headers.get("accept", ""):  # Browsers ask for that.
            raise SignInNeeded
        challenge = {"WWW-Authenticate": 'Basic realm="whyred"'}
        raise HTTPException(401, f"Give the server's {READ} as the password.", challenge)
    # Any other host name means a proxy that exposes the server, or DNS rebinding.
    host = re.sub(r":\d*$", "", request.headers.get("host", ""))
    if not access.read and not is_loopback(host.strip("[]")):
        raise HTTPException(403, f"Without {READ}, it answers only as localhost.")


def check_uploader(request: Request, access: Credentials) -> None:
    if not access.upload:
        raise HTTPException(403, f"The server takes no uploads, as it has no {UPLOAD}.")
    if not _has_token(request, access.upload):
        raise HTTPException(401, f"That is not the server's {UPLOAD}.")


async def body_of(request: Request, largest: int) -> bytes:
    """Read a body of at most `largest` bytes. A larger Content-Length is refused at once."""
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


def _has_token(request: Request, token: str) -> bool:
    """Accept it as a bearer token, or as any user's password in Basic authentication."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    try:
        is_basic = scheme.lower() == "basic"
        shown = base64.b64decode(given).partition(b":")[2] if is_basic else given.encode()
    except ValueError:
        return False
    return hmac.compare_digest(shown, token.encode())
