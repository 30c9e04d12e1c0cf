"""Read a report within a size limit, and split it into clean lines."""

import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from whyred.core.errors import UsageError
from whyred.core.files import as_text

MAX_BYTES = 256 * 2**20
PREVIEW_BYTES = 4096

_XML = re.compile(r"[\s\ufeff]*<(?:\?xml|!--|!DOCTYPE (?!html)|(?:\w+:)?test(?:suite|case|run))")
_LINE = re.compile(r"[^\r\n]+")
# Colours (`gh` spells the escape as ^[), Buildkite's hidden timestamps, links, BOMs, NULs.
_INVISIBLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|(?:\^\[|\u241b)\[[\d;]*[mK]"
    r"|\x1b[_\]][^\x07\x1b]*(?:\x07|\x1b\\)|[\ufeff\0]"
)

Line = tuple[int, str]  # With the number that an editor shows


def read_input(path: Path, name: str) -> bytes:
    """Read the file given to `--from`, where `-` is standard input."""
    try:
        if str(path) == "-":
            return read_bytes(sys.stdin.buffer, name)
        with path.open("rb") as file:
            check_size(os.fstat(file.fileno()).st_size, name)
            return read_bytes(file, name)
    except OSError as error:
        raise UsageError(
            f"cannot read {name}: {error.strerror}", "check the path given to --from"
        ) from None


def decoded(data: bytes, name: str) -> str:
    """Return a report's text. Raise UsageError if it is compressed, binary or empty."""
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")):
        raise UsageError(f"{name} is compressed", "unpack it, and pass the file inside")
    if preview(data).count("\0", 0, 1024) > 1:  # A test may print one.
        raise UsageError(f"{name} is binary", "pass a text file in UTF-8")
    text = as_text(io.BytesIO(data)).read()
    if not text or text.isspace():
        raise UsageError(f"{name} is empty", "save the failing run's output, and pass that")
    return text


def preview(data: bytes) -> str:
    """Decode enough of a file's start to tell its format."""
    return as_text(io.BytesIO(data[:PREVIEW_BYTES])).read()


def is_xml(text: str) -> bool:
    return bool(_XML.match(text))


def clean_lines(text: str) -> Iterator[str]:
    """Yield the lines that are not blank, without colours and other invisible codes."""
    return (line for _, line in numbered_lines(text))


def numbered_lines(text: str) -> Iterator[Line]:
    text, number, counted = _INVISIBLE.sub("", text), 1, 0
    end = "\n" if "\n" in text else "\r"
    for found in _LINE.finditer(text):
        number, counted = number + text.count(end, counted, found.start()), found.start()
        if line := found[0].replace("\xa0", " ").rstrip():
            yield number, line


def read_bytes(file: IO[bytes], name: str, limit: int | None = None) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(2**20):  # A pipe has no size to ask for.
        data.write(chunk)
        check_size(data.tell(), name, limit)
    return data.getvalue()


def check_size(size: int, name: str, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_BYTES):
        raise UsageError(
            f"{name} is larger than the limit of {limit // 2**20:,} MiB",
            "pass only the part that matters, such as one session",
        )
