"""Read one of our own JSON files, as a person's editor may have saved it."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from whyred.model.errors import UsageError

T = TypeVar("T")
LARGEST_FILE = 64 << 20


def read_document(path: Path, kind: type[T], what: str, hint: str) -> T:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise UsageError(f"{path} is larger than {LARGEST_FILE >> 20} MiB", hint)
        document = json.loads(data)  # Unlike msgspec, it takes a byte order mark and UTF-16.
        if isinstance(document, dict) and isinstance(n := document.get("format"), int) and n > 1:
            raise UsageError(f"{path} has format {n}, and we read format 1", "upgrade whyred")
        return msgspec.convert(document, kind)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", hint) from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is not {what}: {error}", hint) from None
