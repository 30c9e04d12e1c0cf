"""How to run the user's tests, and what pytest makes of them."""

from pathlib import Path

from msgspec import Struct

from whyred.core.ids import Order, affects
from whyred.reports.model import Shuffle, Toolchain
from whyred.trials.model.state import Definition
from whyred.trials.model.trial import Failure


class Setup(Struct, frozen=True):
    project: Path
    python: Path
    arguments: tuple[str, ...] = ()  # pytest's own
    budget: float = 600.0  # Seconds
    jobs: int = 1
    fork: bool = True
    mount: bool = True
    memory_limit: int | None = None  # Bytes, for each trial with its child processes
    overlay_limit: int | None = None  # Bytes that each trial may write under overlays
    reset: str | None = None  # A shell command that resets the servers, which are then disposable
    copy_servers: tuple[str, ...] = ()  # Hosts on other machines whose databases we may copy
    copy_limit: int = 1 << 30  # Bytes, of one database
    build: str | None = None  # A shell command that compiles a copy of the project
    scheduler: str | None = None  # The address of a Dask cluster
    shuffle: Shuffle = Shuffle()
    hash_seed: str | None = None  # That of the failing run
    outputs: tuple[str, ...] = ()  # Files that we write, which are no change to the project
    command: str | None = None  # A shell command that runs in place of pytest; `python` is ours.
    definitions: bool = False  # Whether collection finds where each test is defined


class Configuration(Struct, frozen=True):
    """pytest's configuration, which is known before collection."""

    root: str
    ini: str
    paths: tuple[str, ...]  # What pytest collects
    options: tuple[str, ...]  # The user's arguments without those paths, and `flags`
    flags: tuple[str, ...]  # Ours, against shuffling, workers, reruns and early stops
    toolchain: Toolchain


class Mentions(Struct, frozen=True):
    """The names that code mentions."""

    tests: dict[str, tuple[str, ...]]  # By test function
    helpers: dict[str, tuple[str, ...]]  # By the bare name of any other function


class Suite(Struct, frozen=True):
    tests: Order  # In the default order
    source_order: Order  # As collected, before any plugin moved them
    files: tuple[str, ...]  # All that were collected, with or without tests
    conftests: tuple[str, ...]
    errors: tuple[tuple[str, str], ...]  # What could not be collected, and why
    mentions: Mentions
    heavy: tuple[str, ...]  # Installed packages that are worth importing only once
    imports_from: tuple[str, ...]
    definitions: dict[str, Definition] = {}  # By test function
    options: tuple[str, ...] | None = None  # The configuration's, with no plugin that retries
    uncollected: dict[str, Failure] = {}  # The errors by name, even where pytest goes on after them
    is_aborted: bool = False  # One of them stopped pytest, as an error in the first conftest does.

    def failure_to_collect(self, victim: str) -> Failure | None:
        return next(
            (each for name, each in self.uncollected.items() if affects(name, victim)), None
        )
