"""How to run the user's tests, and what their runner makes of them."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct

from whyred.core.ids import Order, affects
from whyred.reports.model import Shuffle, Toolchain
from whyred.trials.model.state import Definition
from whyred.trials.model.trial import Failure

RunnerName = Literal["pytest", "unittest", "django"]


class Setup(Struct, frozen=True):
    project: Path
    python: Path
    arguments: tuple[str, ...] = ()  # The runner's own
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
    runner: RunnerName = "pytest"
    is_runner_named: bool = False  # By the user; else `diagnose` and `hunt` choose it.
    is_jobs_named: bool = False  # By the user, so it is never exceeded


class Configuration(Struct, frozen=True):
    """The runner's configuration, which is known before collection."""

    root: str
    ini: str
    paths: tuple[str, ...]  # What pytest collects
    options: tuple[str, ...]  # The user's arguments without those paths, and `flags`
    flags: tuple[str, ...]  # Ours, against shuffling, workers, reruns and early stops
    toolchain: Toolchain
    is_parallel: bool = False  # Whether the user's options ask for several workers
    runner: RunnerName = "pytest"
    program: tuple[str, ...] = ("-m", "pytest")  # What follows `python` in its command
    # For unittest and Django, once the suite is collected:
    modules: dict[str, str] = {}  # By file, its dotted name
    import_path: tuple[str, ...] = ()  # Folders that a run by name needs on `sys.path`

    def spelled(self, test: str) -> str:
        """Return the runner's own name for a test or a file. Our ids are always like pytest's."""
        if self.runner == "pytest":
            return test
        file, _, rest = test.partition("::")
        stem = os.path.relpath(os.path.join(self.root, file)).removesuffix(".py")
        module = self.modules.get(file) or stem.replace(os.sep, ".")
        return f"{module}.{rest.replace('::', '.')}" if rest else module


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
    migrates: bool = False  # Whether tests may begin by creating a database, as with pytest-django
    # Django never runs a test before one of an earlier stage. Those of stage 0 are left out.
    stages: dict[str, int] = {}
    modules: dict[str, str] = {}  # These two are for the configuration.
    import_path: tuple[str, ...] = ()

    def sorted_by_stage(self, order: Order) -> Order:
        return (
            tuple(sorted(order, key=lambda test: self.stages.get(test, 0)))
            if self.stages
            else order
        )

    def failure_to_collect(self, victim: str) -> Failure | None:
        return next(
            (each for name, each in self.uncollected.items() if affects(name, victim)), None
        )
