"""Start pytest with the plugins that carry out a job."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress

import pytest

from .early_outcome import FileVictim, UncollectedTest
from .guest import Guest
from .link import Job
from .plugin import Probe
from .varying.overlap import OverlapController
from .varying.worker import WorkerController


def begin() -> None:
    """Do once, for all forks, what `python -m pytest` does before any code of the user's."""
    for name in getattr(sys.modules["_pytest.config"], "default_plugins", ()):
        with suppress(ImportError):
            importlib.import_module(f"_pytest.{name}")
    importlib.import_module("email.parser")  # For the metadata of installed plugins
    spec = importlib.machinery.PathFinder.find_spec("pytest.__main__", pytest.__path__)
    assert spec and spec.origin
    # multiprocessing starts children from what it finds here.
    sys.modules["__main__"] = importlib.util.module_from_spec(spec)
    sys.argv[:] = [spec.origin]


def run(guest: Guest, job: Job) -> int:
    sys.argv[1:] = job["arguments"]
    plugins = list(_plugins(guest, job))
    try:
        return pytest.main(list(job["arguments"]), plugins=plugins)
    finally:  # An error in a plugin's import gets past pytest.
        for plugin in plugins:
            if isinstance(plugin, Probe | UncollectedTest):
                plugin.after_pytest()


def _plugins(guest: Guest, job: Job) -> Iterator[object]:
    if job["mode"] == "overlap":
        yield OverlapController(guest, job)
    elif job["mode"] == "worker":
        yield WorkerController(guest, job)
    else:
        yield (probe := Probe(guest, job))
        yield probe.collection
        if job.get("victim_is_a_file"):
            yield FileVictim(guest, job, probe.collection, probe.instruments)
        elif job.get("is_other_version"):
            yield UncollectedTest(guest, job, probe.collection)
