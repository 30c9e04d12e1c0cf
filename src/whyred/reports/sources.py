"""Find and read the files that `ingest` is given, through folders, globs and zip archives."""

import glob
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO

from whyred.core.errors import UsageError
from whyred.reports import jest, text
from whyred.reports.contents import Contents
from whyred.reports.endings import Rule
from whyred.reports.junit.contents import read_junit_contents
from whyred.reports.logs import read_log_contents
from whyred.reports.naming import Namer
from whyred.reports.recordings import is_recording
from whyred.reports.reportlog import has_records
from whyred.reports.signatures import storable

LARGEST_XML, LARGEST_ARCHIVE, MOST_MEMBERS = 512 * 2**20, 2 * 2**30, 100_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".xml", *JSON_SUFFIXES, ".log", ".txt", ".zip")
# What a damaged, encrypted or oddly compressed archive raises
_BAD_ARCHIVE = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError


class NoReport(UsageError):
    """The file is not a report. Unlike a damaged one, it is no sign that results are missing."""


@dataclass(frozen=True)
class InputFile:
    name: str
    open: Callable[[], IO[bytes]]
    size: int = 0
    is_named: bool = True  # False if a folder, glob or archive held it, so it may be no report


def sources(argument: str) -> Iterator[InputFile]:
    """Yield the files. Read each before asking for the next; errors are raised on reading."""
    if argument == "-":
        yield InputFile("standard input", lambda: sys.stdin.buffer)
    elif os.path.isdir(argument):
        for folder, folders, files in os.walk(argument):
            folders[:] = sorted(name for name in folders if name not in (".git", ".whyred"))
            for name in sorted(files):
                path = os.path.join(folder, name)
                if name.lower().endswith(SUFFIXES) and os.path.isfile(path):
                    yield from _file(path, is_named=False)
    elif os.path.exists(argument):
        yield from _file(argument, is_named=True)
    else:
        for path in sorted(glob.glob(argument, recursive=True)):
            if os.path.isfile(path):
                yield from _file(path, is_named=False)
            elif os.path.isdir(path) and "**" not in argument:
                yield from sources(path)


def read_contents(source: InputFile, namer: Namer, rules: Sequence[Rule]) -> Contents:
    name = storable(source.name)
    try:
        with source.open() as opened:
            file = opened if opened.seekable() else io.BytesIO(text.read_bytes(opened, name))
            start = text.preview(file.read(text.PREVIEW_BYTES))
            is_xml = text.is_xml(start) or (name.endswith(".xml") and start.lstrip()[:1] == "<")
            is_jest = not is_xml and jest.is_jest_report(start, name)
            largest = LARGEST_XML if is_xml else jest.LARGEST if is_jest else text.MAX_BYTES
            text.check_size(source.size, name, largest)
            file.seek(0)
            if is_xml:
                contents = read_junit_contents(file, name, namer)
            elif is_jest:
                report = text.decoded(text.read_bytes(file, name, largest), name)
                contents = jest.read_jest_contents(report, name, namer)
            else:
                contents = read_log_contents(_text(file, name), name, namer, rules)
    except (OSError, *_BAD_ARCHIVE) as error:
        why = getattr(error, "strerror", None) or error
        raise UsageError(
            f"cannot read {name}: {why}", "check the file, or fetch it again"
        ) from None
    if contents:
        return contents
    message = f"{name} holds no test results, and no line that tells why a job failed"
    raise NoReport(message, "pass JUnit XML, a reportlog or a job's log; or add to log-rules")


def _text(file: IO[bytes], name: str) -> str:
    try:
        found = text.decoded(text.read_bytes(file, name), name)
    except UsageError as error:  # Empty or binary
        raise (UsageError if name.lower().endswith((".xml", ".jsonl")) else NoReport)(
            str(error), error.hint
        ) from None
    if name.lower().endswith(JSON_SUFFIXES) and not (is_recording(found) or has_records(found)):
        message = f"{name} is not a reportlog, nor a report of Jest or Vitest"
        raise NoReport(message, "pass what pytest --report-log=FILE, or jest --json, wrote")
    if name.lower().endswith(".xml"):
        message = f"{name} is not XML, at line 1: it starts with {found.lstrip()[:30]!r}"
        raise UsageError(message, "have the test runner write it again")
    return found


def _file(path: str, *, is_named: bool) -> Iterator[InputFile]:
    if os.path.isfile(path) and (path.lower().endswith(".zip") or _starts_as_zip(path)):
        yield from _members(path)
    else:
        yield InputFile(path, partial(io.FileIO, path), os.path.getsize(path), is_named)


def _starts_as_zip(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"PK\x03\x04"
    except OSError:
        return False


def _members(path: str) -> Iterator[InputFile]:
    """Yield an archive's reports, without unpacking to disk or reading past their stated sizes."""
    try:
        text.check_size(os.path.getsize(path), path, LARGEST_ARCHIVE)
        archive = zipfile.ZipFile(path)
    except (OSError, ValueError, UsageError, *_BAD_ARCHIVE) as error:
        yield _refused(path, error)
        return
    with archive:
        members = [each for each in archive.infolist() if _may_be_report(each.filename)]
        unpacked = sum(each.file_size for each in members)
        if len(members) > MOST_MEMBERS or unpacked > LARGEST_ARCHIVE:
            limit = f"{MOST_MEMBERS:,} files or {LARGEST_ARCHIVE >> 30} GiB"
            message = f"{path} unpacks to more than the limit of {limit}"
            yield _refused(path, UsageError(message, "split it"))
            return
        for member in members:
            name = f"{path}!{member.filename}"
            if name.lower().endswith(".zip"):
                yield _refused(name, UsageError(f"{name} is an archive in an archive", "unpack it"))
            else:
                yield InputFile(name, partial(archive.open, member), member.file_size, False)


def _may_be_report(member: str) -> bool:
    return member.lower().endswith(SUFFIXES) and not member.startswith("__MACOSX/")


def _refused(name: str, error: Exception) -> InputFile:
    def refuse() -> IO[bytes]:
        raise zipfile.BadZipFile(str(error)) if isinstance(error, ValueError) else error

    return InputFile(name, refuse)
