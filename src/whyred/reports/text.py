"""From a file as people save it to clean lines."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from whyred.core.errors import UsageError

MAX_BYTES = 256 * 2**20

_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((b"<\0?\0", b"<\0t\0"), "utf-16-le"),
    ((b"\0<\0?", b"\0<\0t"), "utf-16-be"),
)
_XML = re.compile(r"[\s\ufeff]*<(?:\?xml|!--|!DOCTYPE (?!html)|(?:\w+:)?test(?:suite|case|run))")
_LINE = re.compile(r"[^\r\n]+")
# Colours (`gh` spells the escape as ^[), Buildkite's hidden timestamps, links, BOMs, NULs.
_INVISIBLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|(?:\^\[|\u241b)\[[\d;]*[mK]"
    r"|\x1b[_\]][^\x07\x1b]*(?:\x07|\x1b\\)|[\ufeff\0]"
)

Line = tuple[int, str]  # With the number that an editor shows


def read_text(path: Path, name: str) -> str:
    try:
        if str(path) == "-":
            return decoded(read_bytes(sys.stdin.buffer, name), name)
        with path.open("rb") as file:
            check_size(os.fstat(file.fileno()).st_size, name)
            return decoded(read_bytes(file, name), name)
    except OSError as error:
        raise UsageError(
            f"cannot read {name}: {error.strerror}", "check the path given to --from"
        ) from None


def decoded(data: bytearray, name: str) -> str:
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")):
        raise UsageError(f"{name} is compressed", "unpack it, and pass the file inside")
    text = _decode(data)
    if text.count("\0", 0, 1024) > 1:  # A test may print one.
        raise UsageError(
            f"{name} is binary, or UTF-16 without a byte-order mark", "pass a text file in UTF-8"
        )
    if not text or text.isspace():
        raise UsageError(f"{name} is empty", "save the failing run's output, and pass that")
    return text


def is_xml(text: str) -> bool:
    return bool(_XML.match(text))


def clean_lines(text: str) -> Iterator[str]:
    """The lines that are not blank, without colours and other invisible codes."""
    return (line for _, line in numbered_lines(text))


def numbered_lines(text: str) -> Iterator[Line]:
    text, number, counted = _INVISIBLE.sub("", text), 1, 0
    end = "\n" if "\n" in text else "\r"
    for found in _LINE.finditer(text):
        number, counted = number + text.count(end, counted, found.start()), found.start()
        if line := found[0].replace("\xa0", " ").rstrip():
            yield number, line


def read_bytes(file: IO[bytes], name: str, limit: int | None = None) -> bytearray:
    data = bytearray()
    while chunk := file.read(2**20):  # A pipe has no size to ask for.
        data += chunk
        check_size(len(data), name, limit)
    return data


def check_size(size: int, name: str, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_BYTES):
        raise UsageError(
            f"{name} is larger than the limit of {limit // 2**20:,} MiB",
            "pass only the part that matters, such as one session",
        )


def marked_encoding(start: bytes | bytearray) -> str | None:
    """A wide one, by its byte-order mark or by how it spells the `<` that XML starts with."""
    return next((name for marks, name in _MARKS if start.startswith(marks)), None)


def _decode(data: bytearray) -> str:
    if encoding := marked_encoding(data):
        return data.decode(encoding, "replace")
    text = data.decode("utf-8-sig", "replace")
    # Redirected output on Windows is in the ANSI code page, which never happens to be good UTF-8.
    if "\ufffd" in text and text.replace("\ufffd", "").isascii():
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    return text
