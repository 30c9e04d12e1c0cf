"""Export and import a whole history as JSON lines, to move it between stores."""

import gzip
import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from whyred.ci.history import bot_log, writing
from whyred.ci.history.database import Store
from whyred.ci.history.model import StoredDiagnosis
from whyred.ci.history.reading import Reader
from whyred.core.errors import UsageError
from whyred.core.files import as_text, replacing
from whyred.core.secrets.masking import masked
from whyred.reports.contents import Contents, Label, Run

FORMAT, LONGEST_LINE = 1, 2**30
HINT = "pass a file that `whyred store export` wrote"


class HeaderLine(Struct, tag="whyred history"):
    format: int


class FileLine(Struct, tag="file"):
    run: Run
    contents: Contents
    digest: Label


class DiagnosisLine(Struct, tag="diagnosis"):
    kept: StoredDiagnosis


class LedgerLine(Struct, tag="ledger"):
    row: bot_log.LedgerRow


class EndLine(Struct, tag="end"):
    pass


ExportLine = HeaderLine | FileLine | DiagnosisLine | LedgerLine | EndLine


def export(store: Store, path: Path) -> int:
    """Write the file atomically, and return the number of reports and diagnoses in it."""
    if os.path.lexists(path):
        raise UsageError(f"{path} exists", "remove it, or name another file")
    lines, is_packed = 0, path.suffix == ".gz"
    with replacing(path) as new, gzip.open(new, "wb", 3) if is_packed else new.open("wb") as file:
        for line in _lines(store):
            file.write(msgspec.json.encode(line) + b"\n")
            lines += isinstance(line, FileLine | DiagnosisLine)
    return lines


def _lines(store: Store) -> Iterator[ExportLine]:
    yield HeaderLine(FORMAT)
    with store.reading() as connection:
        reader = Reader(connection)
        yield from (FileLine(*each) for each in reader.whole_files())
        yield from map(DiagnosisLine, reader.stored_diagnoses())
        yield from map(LedgerLine, bot_log.rows(connection))
    yield EndLine()


def import_(store: Store, path: Path, record_types: Mapping[str, type] | None) -> tuple[int, int]:
    """Return how many files and diagnoses were new, and how many were there already.

    Each of the bot's rows must decode as its kind's type, and unknown kinds are skipped. Pass None
    only for a file that this process has just exported.
    """
    outcomes, number, line = [0, 0], 0, None
    try:
        with _opened(path) as file:
            while text := file.readline(LONGEST_LINE):
                number += 1
                if not text.isspace():
                    is_first, line = line is None, msgspec.json.decode(text, type=ExportLine)
                    if (is_new := _take(store, line, path, is_first, record_types)) is not None:
                        outcomes[not is_new] += 1
    except (msgspec.MsgspecError, RecursionError) as error:
        kept = "; what precedes it was imported" if any(outcomes) else ""
        raise UsageError(f"line {number} of {path} is not history ({error}){kept}", HINT) from None
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        why = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read {path}: {why}", HINT) from None
    if not isinstance(line, EndLine):
        raise UsageError(f"{path} is cut off after line {number}; that much was imported", HINT)
    return outcomes[0], outcomes[1]


def _take(
    store: Store, line: ExportLine, path: Path, is_first: bool, types: Mapping[str, type] | None
) -> bool | None:
    if is_first and not isinstance(line, HeaderLine):
        raise UsageError(f"{path} does not start as an exported history does", HINT)
    match line:
        case HeaderLine(found) if found > FORMAT:
            raise UsageError(f"{path} has format {found}, and we read {FORMAT}", "upgrade whyred")
        case FileLine(run, contents, digest):
            return writing.add_file(store, run, contents, digest)
        case DiagnosisLine(kept):
            return writing.add_diagnosis(store, kept)
        case LedgerLine(row) if types is None or row.kind in types:
            value = msgspec.json.decode(row.document, type=types[row.kind] if types else object)
            if row.kind == bot_log.TICKET:  # Its replies quote tests and their errors.
                row = replace(row, document=msgspec.json.encode(masked(value)).decode())
            bot_log.put_row(store, row, replace=False)
    return None


def _opened(path: Path) -> IO[str]:
    with path.open("rb") as file:
        start = file.read(2)
    return as_text(cast(IO[bytes], gzip.open(path)) if start == b"\x1f\x8b" else path.open("rb"))
