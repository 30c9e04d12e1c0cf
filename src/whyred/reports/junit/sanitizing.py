"""Stream XML as it was saved into text that a strict parser accepts."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from whyred.core.files import as_text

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
    """Yield the text without forbidden characters and declarations, which joined files repeat."""
    rest = ""
    with as_text(file, _declared_encoding(file)) as stream:
        while chunk := stream.read(CHUNK):
            text = rest + chunk
            tail = max(text.rfind(">") + 1, len(text) - _LONGEST_MARKUP)
            text, rest = text[:tail], text[tail:]
            yield _sanitized(text)
    yield _sanitized(rest)


def _sanitized(text: str) -> str:
    data = text.encode()
    if len(data.translate(None, _CONTROL_BYTES)) < len(data):  # Far quicker than the pattern
        text = _CONTROL.sub(lambda found: "#x1B" if found[0] == "\x1b" else "", text)
    text = _REFERENCE.sub("", _ESCAPE.sub("#x1B", text))  # pytest's spelling of an escape
    return _DECLARATION.sub(lambda found: re.sub(r"\S", " ", found[0]), text)


def _declared_encoding(file: IO[bytes]) -> str | None:
    """Return the legacy encoding, such as Shift JIS, that the XML declaration rightly names."""
    file.seek(0)
    if declared := _DECLARED.match(file.read(CHUNK)):
        with suppress(LookupError, UnicodeError):
            name = codecs.lookup(declared[1].decode()).name
            is_legacy = not name.startswith(("utf", "ascii"))
            # Editors save a file again in UTF-8, and leave its declaration as it was.
            if is_legacy and b"<a>".decode(name, "replace") == "<a>" and not _is_utf8(file):
                return name
    return None


def _is_utf8(file: IO[bytes]) -> bool:
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while data := file.read(CHUNK):
            decoder.decode(data)
    except UnicodeDecodeError:
        return False
    return True
