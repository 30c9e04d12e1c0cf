"""Keep secrets out of what we print."""

import os
import re
from collections.abc import Iterable

MASK = "***"
_NAME = re.compile(
    r"secret|token(?!iz)|passw|passphrase|(^|[^a-z])(pass|pwd|key|auth|pat|dsn)([^a-z]|$)|api_?key"
    r"|credential|authorization|cookie|private|signature",
    re.I,
)
_SHAPES = re.compile(
    r"(?<=://)[^/\s@]{1,200}(?=@)"  # The user and password in a URL
    r"|\b(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|[sr]k_(live|test)_|hf_|pypi-)[\w-]{12,}"
    r"|\b(AKIA|ASIA)[0-9A-Z]{16}|\bAIza[\w-]{30,}|\beyJ[\w-]{8,}\.[\w.-]+"
    r"|(?<=Bearer )[\w.~+/=-]{8,}|-----BEGIN [A-Z ]*PRIVATE KEY-----[^'\"]*"
)
_ASSIGNED = re.compile(
    r"""([\w-]{1,60})((?:['"]]?)?\s?[:=]\s?b?|['"],\s?b?(?=['"]))('[^']*'|"[^"]*"|[^\s'",;&)=][^\s,;&)]*)"""
)
_OPTION = re.compile(r"""(--[\w-]{1,60})( +)('[^']*'|"[^"]*"|[^\s'";-][^\s'";]*)""")


def is_secret_name(name: str) -> bool:
    return bool(_NAME.search(name))


def mask(text: str, known: Iterable[str] = ()) -> str:
    """Hide known secrets, what has the shape of one, and what a telling name is given."""
    inherited = (v for name, v in os.environ.items() if len(v) > 7 and is_secret_name(name))
    for secret in (*known, *(value for value in inherited if not os.path.exists(value))):
        text = text.replace(secret, MASK)
        # pytest cuts the middle out of a long value.
        ends = rf"{re.escape(secret[:6])}[^'\"\s]*\.\.\.[^'\"\s]*"
        text = re.sub(ends, MASK, text) if len(secret) > 12 else text

    def hide(match: re.Match[str]) -> str:
        name, between, _ = match.groups()
        return f"{name}{between}{MASK}" if is_secret_name(name) else match[0]

    return _OPTION.sub(hide, _ASSIGNED.sub(hide, _SHAPES.sub(MASK, text)))
