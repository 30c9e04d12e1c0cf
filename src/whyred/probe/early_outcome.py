"""Decide a trial during collection: that of a file, or of a test in another version of the code."""

from __future__ import annotations

import os
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from .collection import Collection
from .guest import Guest
from .ids import affects, victim_of
from .instruments import Instruments
from .link import Job

Wrapper = Generator[None, Any, None]


class UncollectedTest:
    """A pytest plugin. The victim fails if it cannot be collected, and it need not exist."""

    def __init__(self, guest: Guest, job: Job, collection: Collection) -> None:
        self.guest, self.collection, self.victim = guest, collection, victim_of(job)
        self.is_over = False
        collection.on_error = self._on_error

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Drop the paths that this version lacks, as pytest would stop at the first."""
        config = session.config
        if not config.option.pyargs:
            start = config.invocation_params.dir
            config.args = [w for w in config.args if os.path.exists(start / w.partition("::")[0])]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Wrapper:
        self.is_over = True
        yield

    def after_pytest(self) -> None:
        if not self.is_over:
            self.guest.link.send("not-run", f"{self.victim} was not collected")

    def decide(self, status: str, failure: dict[str, Any] | None = None) -> None:
        self.is_over = True
        self.guest.keep_bytecode()
        self.guest.link.send("decided", (status, failure))
        self.guest.exit_unless_it_must_clean_up()

    def _on_error(self, name: str) -> None:
        if not self.is_over and affects(name, self.victim):
            self.decide("failed", self.collection.failures[name])


class FileVictim(UncollectedTest):
    """The victim is a file, which passes if it can be collected. No test runs."""

    def __init__(
        self, guest: Guest, job: Job, collection: Collection, instruments: Instruments
    ) -> None:
        super().__init__(guest, job, collection)
        self.status, self.reports_all = "passed", job["reports_all"] and len(job["order"]) == 1
        self.around = ExitStack()
        # Conftests and earlier files may import its modules first, so its turn begins now.
        guest.link.send("test", len(job["order"]) - 1)
        self.around.enter_context(instruments.around(self.victim, is_victim=True))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # A file can have several collectors, so it is done only when something else begins.
        if self.collection.relative(collector.path) != self.victim:
            self._decide_if_collected()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self) -> None:
        self._decide_if_collected()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped and report.nodeid == self.victim:
            self.status = "skipped"

    def decide(self, status: str, failure: dict[str, Any] | None = None) -> None:
        self.around.close()
        if self.reports_all:
            self.guest.link.send("results", [(status, 0, failure)])
        super().decide(status, failure)

    def _decide_if_collected(self) -> None:
        collection, victim = self.collection, self.victim
        is_conftest = victim.endswith("conftest.py") and victim in collection.conftests
        if not self.is_over and (is_conftest or victim in collection.files):
            self.decide(self.status)
