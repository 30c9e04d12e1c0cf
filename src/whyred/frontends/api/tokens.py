"""Find the server's tokens in the environment, and refuse unsafe ones."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass

from whyred.ci.history.model import UPLOAD_TOKEN
from whyred.core.errors import UsageError
from whyred.core.secrets.variables import secret

READ, UPLOAD, WEBHOOK = "WHYRED_READ_TOKEN", UPLOAD_TOKEN, "WHYRED_WEBHOOK_SECRET"
MIN_LENGTH = 16
HINT = "make one with: openssl rand -hex 24"


@dataclass(frozen=True, repr=False)
class Credentials:
    read: str | None = None
    upload: str | None = None
    webhook: str | None = None


def find_access(name: str, host: str) -> Credentials:
    """Prefer a repository's own token, such as WHYRED_READ_TOKEN_SHOP, to the shared one."""
    suffix = re.sub(r"\W", "_", name.upper(), flags=re.A)
    found = {each: secret(f"{each}_{suffix}", each) for each in (READ, UPLOAD, WEBHOOK)}
    for variable, value in found.items():
        if value and len(value) < MIN_LENGTH:
            raise UsageError(f"{variable} is shorter than {MIN_LENGTH} characters", HINT)
    if not is_loopback(host) and (absent := [each for each in (READ, UPLOAD) if not found[each]]):
        message = f"others can reach {host}, so it needs {' and '.join(absent)}"
        raise UsageError(message, HINT)
    if found[READ] and found[READ] == found[UPLOAD]:
        raise UsageError(f"{READ} and {UPLOAD} are the same, so every reader could write", HINT)
    return Credentials(*found.values())


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"
