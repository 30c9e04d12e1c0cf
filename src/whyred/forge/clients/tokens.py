"""Find each kind of forge's token, so that one kind's is never sent to another."""

import os
import time
from contextlib import closing

from msgspec import Struct

from whyred.core.errors import UsageError
from whyred.core.secrets.variables import secret
from whyred.forge.clients.api import Api, Pause, Token

LIFETIME = 45 * 60  # Seconds; GitHub allows an hour, and a fetch may take long.


class _Installation(Struct):
    id: int


class _Granted(Struct):
    token: str


def for_github(url: str, repository: str, pause: Pause) -> Token:
    if app := secret("WHYRED_APP_ID"):
        return _AppToken(app, url, repository, pause)
    token = secret("WHYRED_TOKEN", "GITHUB_TOKEN")
    return lambda: token


def for_gitea(url: str, repository: str, pause: Pause) -> Token:
    token = secret("WHYRED_TOKEN", "GITEA_TOKEN")
    return lambda: token


class _AppToken:
    """A GitHub App's token for one repository, which is renewed before it expires."""

    def __init__(self, app: str, url: str, repository: str, pause: Pause) -> None:
        self.app, self.url, self.repository, self.pause = app, url, repository, pause
        self.token, self.until = "", 0.0

    def __call__(self) -> str:
        if time.time() > self.until:
            with closing(Api(self.url, self._signed, self.pause)) as api:
                found = api.get(f"/repos/{self.repository}/installation", _Installation)
                path, name = f"/app/installations/{found.id}", self.repository.partition("/")[2]
                granted = api.send("POST", f"{path}/access_tokens", _Granted, repositories=[name])
            self.token, self.until = granted.token, time.time() + LIFETIME
        return self.token

    def _signed(self) -> str:
        try:
            import jwt
        except ImportError:
            raise UsageError("a GitHub App needs PyJWT", "install whyred's app extra") from None
        key, now = os.environ.get("WHYRED_APP_KEY", "").replace("\\n", "\n"), int(time.time())
        try:  # GitHub's clock may be a little behind, and it allows ten minutes.
            return jwt.encode({"iat": now - 60, "exp": now + 480, "iss": self.app}, key, "RS256")
        except (ValueError, TypeError, NotImplementedError, jwt.PyJWTError):
            hint = "set it to the text of the App's .pem file, and install whyred's app extra"
            raise UsageError("cannot sign with WHYRED_APP_KEY", hint) from None
