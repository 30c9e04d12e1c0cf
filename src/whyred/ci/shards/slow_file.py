"""Read and encode the file that lists the slow tests."""

from pathlib import Path
from typing import Literal

import msgspec

from whyred.core.files import read_document
from whyred.core.secrets.aliases import aliases_of

SlowLists = dict[str, tuple[str, ...]]  # Tests, by job variant


class _SlowFile(msgspec.Struct, kw_only=True):
    format: Literal[1] = 1
    slow: SlowLists


def read(path: Path) -> SlowLists:
    hint = "restore it, or remove slow.file from the settings"
    lists = (
        read_document(path, _SlowFile, "a list of slow tests", hint).slow if path.exists() else {}
    )
    aliases = aliases_of(test for tests in lists.values() for test in tests)
    return {job: tuple(aliases.get(test, test) for test in tests) for job, tests in lists.items()}


def encoded(lists: SlowLists) -> bytes:
    return (
        msgspec.json.format(msgspec.json.encode(_SlowFile(slow=lists), order="deterministic"))
        + b"\n"
    )
