"""Write Markdown in which a test's name or message cannot act as markup."""

import re
from urllib.parse import quote

from whyred.core.text import plain


def code(text: str) -> str:
    fence = _fence(text, 1)
    return f"{fence} {plain(text)} {fence}"


def escaped(text: str) -> str:
    """Escape prose so that it can hold no markup, link or mention."""
    text = re.sub(r"[\\`*_\[\]<>~|$&!]|^[#+=-]", r"\\\g<0>", plain(text))
    return re.sub(r"[@#:](?=\S)|(?<=www)\.", "\\g<0>\N{WORD JOINER}", text)


def link(text: str, url: str) -> str:
    """Return a link, or an empty string unless the URL is that of a web page."""
    is_web = url.startswith(("https://", "http://")) and len(url) < 1000
    return f"[{text}]({quote(url, safe=':/?#&=%+,;', errors='replace')})" if is_web else ""


def block(text: str, language: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
