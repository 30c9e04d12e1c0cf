"""A patch of the user's files."""

from msgspec import Struct


class Fix(Struct, frozen=True):
    """A patch with the contents of its files before and after. Paths are relative to `root`."""

    root: str
    originals: dict[str, bytes]
    patched: dict[str, bytes]
    diff: str
    verified: bool
    applied: bool = False
