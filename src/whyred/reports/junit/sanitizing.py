"""From XML as it was saved to text that a strict parser accepts, a piece at a time."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from whyred.reports.text import marked_encoding

CHUNK = 2**20
_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,100}?encoding=["']([\w.-]+)""")
# Runners copy colours and other control characters from the tests' output, which XML forbids.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff\ufffe\uffff]")
_CONTROL_BYTES = bytes([*range(9), 11, 12, *range(14, 32), 0xEF])
_REFERENCE = re.compile(
    r"&#(?:x0*(?:[0-8bcef]|1[\da-f]|d[89a-f][\da-f]{2}|fff[ef])|0*(?:[0-8]|1[124-9]|2\d|3[01]));",
    re.I,
)
_ESCAPE = re.compile(r"&#(?:x0*1[bB]|0*27);")
_DECLARATION = re.compile(r"<\?xml\s[^>]{0,200}>")
_LONGEST_MARKUP = 220


def xml_chunks(file: IO[bytes]) -> Iterator[str]:
    """Declarations are blanked: they are often wrong, and joined files have several."""
    decoder = codecs.getincrementaldecoder(_encoding(file))("replace")
    file.seek(0)
    rest = ""
    while data := file.read(CHUNK):
        text = rest + decoder.decode(data)
        tail = max(text.rfind(">") + 1, len(text) - _LONGEST_MARKUP)
        text, rest = text[:tail], text[tail:]
        yield _sanitized(text)
    yield _sanitized(rest)


def _sanitized(text: str) -> str:
    data = text.encode()
    if len(data.translate(None, _CONTROL_BYTES)) < len(data):  # Far quicker than the pattern
        text = _CONTROL.sub(lambda found: "#x1B" * (found[0] == "\x1b"), text)
    text = _REFERENCE.sub("", _ESCAPE.sub("#x1B", text))  # pytest's spelling of an escape
    return _DECLARATION.sub(lambda found: re.sub(r"\S", " ", found[0]), text)


def _encoding(file: IO[bytes]) -> str:
    """Editors change the encoding and leave the declaration, so the bytes decide first."""
    file.seek(0)
    data = file.read(CHUNK)
    if marked := marked_encoding(data):
        return marked
    declared = _DECLARED.match(data)
    decoder, has_wide_characters = codecs.getincrementaldecoder("utf-8")("replace"), False
    is_utf8 = True
    while data:
        text = decoder.decode(data)
        if not text.isascii():
            is_utf8 &= text.count("\ufffd") <= data.count("\ufffd".encode())
            has_wide_characters |= not text.replace("\ufffd", "").isascii()
        data = file.read(CHUNK)
    if is_utf8:
        return "utf-8"
    with suppress(LookupError, UnicodeError):
        name = declared[1].decode() if declared else "utf-8"
        if b"<a>".decode(name) == "<a>" and not codecs.lookup(name).name.startswith(("utf", "asc")):
            return name
    return "utf-8" if has_wide_characters else "cp1252"
