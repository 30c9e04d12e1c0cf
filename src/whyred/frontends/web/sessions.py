"""Sign a browser in and out. Its cookie holds an expiry time, signed with the read token."""

import hmac
import time
from typing import Literal
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from whyred.ci.history.model import DAY
from whyred.frontends.api.tokens import Credentials
from whyred.frontends.web.access import SignInNeeded, body_of

LIFETIME, LARGEST_FORM = 30 * DAY, 2**20
SIGNED_OUT = "out"


class Sessions:
    def __init__(self, name: str, access: Credentials) -> None:
        """Repositories with the same token must give the same name."""
        self.cookie, self.token = f"whyred-{name}", (access.read or "").encode()

    def status(self, request: Request) -> Literal["in", "out", None]:
        value = request.cookies.get(self.cookie, "")
        until = value.partition(".")[0]
        is_signed = hmac.compare_digest(value.encode(), self._signed(until).encode())
        if self.token and is_signed and int(until) > time.time():
            return "in"
        return "out" if value == SIGNED_OUT else None

    async def sign_in(self, request: Request) -> Response:
        """Take the form, which is sent to the page that the browser had asked for."""
        form = parse_qs((await body_of(request, LARGEST_FORM)).decode(errors="replace"))
        if not hmac.compare_digest(form.get("token", [""])[0].strip().encode(), self.token):
            raise SignInNeeded("That is not the server's token.")
        page = request.scope["raw_path"].decode("latin-1")
        address = f"{page}?{request.url.query}" if request.url.query else page
        return self._redirect(request, address, self._signed(str(int(time.time() + LIFETIME))))

    async def sign_out(self, request: Request) -> Response:
        return self._redirect(request, f"{request.scope['root_path']}/", SIGNED_OUT)

    def _signed(self, until: str) -> str:
        return f"{until}.{hmac.digest(self.token, f'session {until}'.encode(), 'sha256').hex()}"

    def _redirect(self, request: Request, address: str, cookie: str) -> Response:
        response = RedirectResponse(address, 303)
        is_secure = request.headers.get("origin", str(request.url)).startswith("https:")
        response.set_cookie(self.cookie, cookie, LIFETIME, secure=is_secure, httponly=True)
        return response
