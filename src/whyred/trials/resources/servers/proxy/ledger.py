"""A file for each set of copies, written before they are made, to clear up after `kill -9`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from whyred.trials.resources.servers.proxy.model import Address


class Header(msgspec.Struct, frozen=True):
    """It holds no password, so some copies can only be removed once a trial has logged in."""

    kind: str  # "postgres" or "redis"
    address: Address
    user: str
    name: str  # What the databases' names start with, or a database's number


class Entry:
    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header = path, header

    def add(self, lines: Iterable[str]) -> None:
        with self.path.open("a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def lines(self) -> set[str]:
        return set(self.path.read_text().splitlines()[1:])

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


class Ledger:
    """Only the whyred that holds the workspace's lock uses it, so all older entries are dead."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.left = list(self._read())

    def open(self, header: Header) -> Entry:
        self.folder.mkdir(exist_ok=True)
        entry = Entry(self.folder / os.urandom(8).hex(), header)
        entry.add([msgspec.json.encode(header).decode()])
        return entry

    def take_left(self, address: Address) -> list[Entry]:
        found = [entry for entry in self.left if entry.header.address == address]
        self.left = [entry for entry in self.left if entry not in found]
        return found

    def _read(self) -> Iterator[Entry]:
        for path in self.folder.glob("*"):
            with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
                yield Entry(path, msgspec.json.decode(file.readline(), type=Header))
