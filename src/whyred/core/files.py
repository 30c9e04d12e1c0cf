"""Write files atomically, and read them in whatever encoding an editor saved them."""

import codecs
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from whyred.core.errors import UsageError

T = TypeVar("T")
LARGEST_FILE = 64 << 20
# What decoding JSON or TOML from outside can raise: bad text, deep nesting, the wrong shape.
UNREADABLE = (ValueError, RecursionError, msgspec.MsgspecError)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Windows writes redirected output in its ANSI code page, which has no byte order mark.
codecs.register_error("whyred.cp1252", _as_windows_1252)


def as_text(file: IO[bytes], encoding: str | None = None) -> io.TextIOWrapper:
    """Wrap a seekable file in UTF-8, UTF-16, UTF-32 or Windows-1252 as a stream of text.

    Line ends are kept as they are. Closing the stream closes the file.
    """
    file.seek(0)
    encoding = encoding or json.detect_encoding(file.read(4))  # It works for any ASCII start.
    file.seek(0)
    return io.TextIOWrapper(file, encoding, "whyred.cp1252", newline="")


def read_text(path: Path, largest: int = LARGEST_FILE) -> tuple[str, str]:
    """Return a file's text and the encoding to write it back in. Raise OSError or ValueError."""
    with path.open("rb") as file:
        data = file.read(largest + 1)
    if len(data) > largest:
        raise ValueError(f"it is larger than the limit of {largest >> 20} MiB")
    # Unlike a log, such a file is acted on or written back, so a guessed code page could do harm.
    encoding = json.detect_encoding(data)
    return data.decode(encoding), encoding


def read_document(path: Path, kind: type[T], what: str, hint: str) -> T:
    """Read a JSON file as `kind`. If it is not one, the error says that it is not `what`."""
    try:
        document = json.loads(read_text(path)[0])
        check_format(document, str(path))
        return msgspec.convert(document, kind)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", hint) from None
    except UNREADABLE as error:
        raise UsageError(f"{path} is not {what}: {error}", hint) from None


def check_format(document: object, name: str) -> None:
    """Raise UsageError if a later whyred wrote the JSON document."""
    if isinstance(document, dict) and isinstance(n := document.get("format"), int) and n > 1:
        raise UsageError(f"{name} has format {n}, and we read format 1", "upgrade whyred")


def write_file(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that then replaces `path`. A device or link is written directly."""
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    partial = path.with_name(f".{path.name}.{os.getpid()}") if is_plain else path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if is_plain and path.exists():
            partial.chmod(path.stat().st_mode)
        if is_plain:
            partial.replace(path)
    except OSError as error:
        hint = "check its folder, and that the disk has room"
        raise UsageError(f"cannot write {path}: {error.strerror}", hint) from None
    finally:
        if is_plain and os.path.exists(partial):
            partial.unlink()
