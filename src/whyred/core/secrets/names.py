"""Judge whether a value is a secret, by the name that it is given."""

import re
from enum import IntEnum
from functools import lru_cache


class NameKind(IntEnum):
    """How strongly a name suggests that its value is a secret."""

    PLAIN = 0
    VAGUE = 1  # Such as `key` or `auth`, which mostly hold ordinary values
    TOKEN = 2
    PASSWORD = 3


# Every name that is not plain holds one of these, in lower case.
HINTS = (
    *("pass", "pw", "secret", "token", "credential", "auth", "cookie", "key", "pat", "sig"),
    *("sess", "dsn", "private", "jwt"),
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_METADATA = re.compile(
    r".*_(count|len|length|size|limit|index|ids?|name|type|kind|mode|file|path|dir|sock|url|uri"
    r"|endpoint|field|env|var|ttl|timeout|age|expiry|expires|at|required|enabled|error|exception)"
)
_KINDS = {
    NameKind.PASSWORD: re.compile(r"passw(or)?d|passphrase|secret(?!ar)|(^|_)pwd?$"),
    NameKind.TOKEN: re.compile(
        r"token(?!s|i[sz])|credential|authorization|cookie(?!_?(cutter|jar))|_pass$|_pat$"
        r"|(api|access|private|signing|encryption|account|license|master|client|subscription)_?key"
    ),
    NameKind.VAGUE: re.compile(
        r"(^|_)(keys?|tokens|o?auth|pass|pat|sig|signature|session_?id|dsn|private|jwt)(_|$)"
    ),
}
_NOT_A_VALUE = re.compile(
    r"(?i:|none|null|nil|true|false|undefined|str|bytes|int|bool|\.\.\.)"
    r"|\$[A-Z_]+|\$?\{\{?[\w.! ]*}?}?|%s|%\(\w+\)s?|<[\w. ]*>?"
)
_WORDS = re.compile(r"[a-z_. -]{0,15}|[A-Z_. -]{0,15}|[A-Z][a-z]{0,14}")
_LONG_RUN = re.compile(r"[A-Za-z\d]{10,}")


@lru_cache(maxsize=4096)
def kind_of(name: str) -> NameKind:
    words = "_".join(_WORD.findall(name)).lower()
    if _METADATA.fullmatch(words) and not words.endswith("session_id"):
        return NameKind.PLAIN
    if name.isupper() and words.endswith("_key"):  # A setting such as STRIPE_KEY
        return NameKind.TOKEN
    return next((kind for kind, known in _KINDS.items() if known.search(words)), NameKind.PLAIN)


def is_secret(kind: NameKind, value: str) -> bool:
    if kind == NameKind.PLAIN or _NOT_A_VALUE.fullmatch(value):
        return False
    if kind == NameKind.VAGUE:
        return looks_random(value)
    return kind == NameKind.PASSWORD or not (value.isdigit() and len(value) < 6)


def is_wordlike(value: str) -> bool:
    """Return whether ordinary text could hold the value, as with the password `postgres`."""
    return bool(_WORDS.fullmatch(value))


def looks_random(value: str) -> bool:
    runs = _LONG_RUN.findall(value)
    return any(not (run.isalpha() or run.isdigit()) or len(run) > 30 for run in runs)
