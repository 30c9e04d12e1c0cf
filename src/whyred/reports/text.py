"""From a file as people save it to clean lines."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from whyred.model.errors import UsageError

MAX_BYTES = 256 * 2**20

_LINE = re.compile(r"[^\r\n]+")
# Colours (`gh` spells the escape as ^[), Buildkite's hidden timestamps, links, BOMs, NULs.
_INVISIBLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|(?:\^\[|\u241b)\[[\d;]*[mK]"
    r"|\x1b[_\]][^\x07\x1b]*(?:\x07|\x1b\\)|[\ufeff\0]"
)
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_STAMP = rf"\d{{4}}-\d\d-\d\d[T ]{_TIME}(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"""
    (?: (?:[^\t]*+\t[^\t]*+\t)? {_STAMP} (?:\ \d\d[OE]\+?)? (?:\ |$)  # GitHub, gh, GitLab
      | \[ (?:{_STAMP}|{_TIME}) \] (?:\ |$)                           # Jenkins, raw
      | {_TIME} (?:\ \ ?|$)                                           # Jenkins, as shown
      | \w{{3}},\ \d\d\ \w{{3}}\ \d{{4}}\ {_TIME}\ GMT (?:\ |$)       # GitHub, as shown
      | [\w.-]{{2,}}+ \ ++\| (?:\ |$)                                 # docker compose
      | \#\d+\ \d+[.,]\d+ (?:\ |$)                                    # docker build
    ){{1,3}}
    """,
    re.VERBOSE,
)


def read_text(path: Path, name: str) -> str:
    try:
        if str(path) == "-":
            data = _read_bytes(sys.stdin.buffer, name)
        else:
            with path.open("rb") as file:
                _check_size(os.fstat(file.fileno()).st_size, name)
                data = _read_bytes(file, name)
    except OSError as error:
        raise UsageError(
            f"cannot read {name}: {error.strerror}", "check the path given to --from"
        ) from None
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


def clean_lines(text: str) -> Iterator[str]:
    """The lines that are not blank, as the program printed them before CI dressed them up."""
    for found in _LINE.finditer(_INVISIBLE.sub("", text)):
        prefix = _PREFIX.match(found[0])
        if line := found[0][prefix.end() if prefix else 0 :].replace("\xa0", " ").rstrip():
            yield line


def _read_bytes(file: BinaryIO, name: str) -> bytearray:
    data = bytearray()
    while chunk := file.read(2**20):  # A pipe has no size to ask for.
        data += chunk
        _check_size(len(data), name)
    return data


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"{name} is larger than the limit of {MAX_BYTES // 2**20} MiB",
            "pass only the failing session, or a list of its test ids",
        )


def _decode(data: bytearray) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    text = data.decode("utf-8-sig", "replace")
    # Redirected output on Windows is in the ANSI code page, which never happens to be good UTF-8.
    if "\ufffd" in text and text.replace("\ufffd", "").isascii():
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    return text
