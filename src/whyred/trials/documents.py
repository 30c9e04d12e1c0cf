"""Write our own files, and read them as a person's editor may have saved them."""

import json
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from whyred.model.errors import UsageError

T = TypeVar("T")
LARGEST_FILE = 64 << 20
PLAN_FILE = "plan.json"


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


def write_file(path: Path, data: bytes) -> None:
    """Whole or not at all, unless it is a device or a link."""
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    partial = path.with_name(f".{path.name}.{os.getpid()}") if is_plain else path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        if is_plain:
            partial.replace(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}", "name another file") from None
    finally:
        if is_plain and os.path.exists(partial):
            partial.unlink()
