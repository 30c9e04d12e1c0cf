"""Turn the user's address of the history into a URL. No message may quote the address."""

import os
import re
from urllib.parse import quote, unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from whyred.core.errors import UsageError
from whyred.core.secrets.shapes import MASK

HINT = "--db takes the path of a SQLite file, or a URL such as postgresql://user@host/database"
_KEYWORDS = (
    r"(?:host|hostaddr|port|dbname|user|password|passfile|service|options|ssl\w+|connect_timeout"
    r"|application_name|target_session_attrs|channel_binding|server|database|uid|pwd)"
)
# The `db` setting arrives with the project's folder before it, and a folder may be `user=ci`.
_CONNECTION_STRING = re.compile(
    rf"(?i)(?:^|[\s;]){_KEYWORDS}\s*=|[/\\]{_KEYWORDS}\s*=[^/\\]*$|(?:password|pwd)\s*="
)
_USER_AND_HOST = re.compile(r"(?s)(?<!^.):.*@")  # The colon must not follow a drive letter.
_SCHEME = re.compile(r"\s*([\w+]+)://")
_QUERY = re.compile(rf"\?{_KEYWORDS}=")


class StoreError(UsageError):
    pass


def url_of(address: str) -> URL:
    if not (scheme := _SCHEME.match(address)):
        if "://" in address or _CONNECTION_STRING.search(address) or _USER_AND_HOST.search(address):
            message = "the address of the history is a connection string, not a URL or a path"
            raise StoreError(message, HINT)
        return URL.create("sqlite", database=os.path.expanduser(address))
    backend, rest = scheme[1].partition("+")[0], address[scheme.end() :]
    if backend in ("postgres", "postgresql"):
        return _parsed(f"postgresql+psycopg://{_with_password_escaped(rest)}")
    if backend != "sqlite" or not (path := _parsed(f"sqlite://{rest}").database):
        raise StoreError(f"cannot keep a history at a {backend}:// address", HINT)
    return URL.create("sqlite", database=path)


def shown(url: URL) -> str:
    """Return the store's name for messages, without a password."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return url.set(drivername="postgresql", query={}).render_as_string()


def without_password(message: str, address: str) -> str:
    """Mask the part of `?password=` after an `&`, which a driver quotes as a bad option."""
    rest = address.partition("password=")[2]
    return re.sub(
        r"(?<=option )\"([^\"]+)\"", lambda found: MASK if found[1] in rest else found[0], message
    )


def _with_password_escaped(rest: str) -> str:
    """Escape the password, which may hold any character up to the last `@` before the options."""
    end = query.start() if (query := _QUERY.search(rest)) else len(rest)
    credentials, at, place = rest[:end].rpartition("@")
    user, colon, password = credentials.partition(":")
    user, password = (quote(unquote(each), safe="") for each in (user, password))
    return user + colon + password + at + place + rest[end:].replace("@", "%40")


def _parsed(text: str) -> URL:
    try:
        return make_url(text)
    except (ArgumentError, ValueError):
        raise StoreError("the address of the history is not a URL", HINT) from None
