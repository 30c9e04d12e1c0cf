"""The reviewed list of slow tests."""

from pathlib import Path
from typing import Literal

import msgspec

from whyred.files import read_document

SlowLists = dict[str, tuple[str, ...]]  # By variant of job


class _File(msgspec.Struct, kw_only=True):
    format: Literal[1] = 1
    slow: SlowLists


def read(path: Path) -> SlowLists:
    hint = "restore it, or remove slow.file from the settings"
    return read_document(path, _File, "a list of slow tests", hint).slow if path.exists() else {}


def encoded(lists: SlowLists) -> bytes:
    return (
        msgspec.json.format(msgspec.json.encode(_File(slow=lists), order="deterministic")) + b"\n"
    )
