"""Run two tests in real xdist workers, one of them stopping while the other runs.

The controller and the workers each load this module as a plugin. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from types import ModuleType
from typing import Any

from .. import children, failures
from ..guest import Guest
from ..hooks import hookimpl
from ..link import Job, scratch_path
from ..options import silence
from ..reruns import stop_retries
from .turns import OverlapWorker
from .worker import index_of

PLUGIN = "_whyred_overlap"  # See `whyred.trials.runners.python.commands`.
Wrapper = Generator[None, Any, None]


class OverlapController:
    def __init__(self, guest: Guest, job: Job) -> None:
        self.link = guest.link
        self.tests = [test for test, _, _ in job["order"]]
        self.statuses: list[str | None] = [None, None]
        self.failure: dict[str, Any] | None = None
        self.touches: list[dict[str, Any]] = []
        self.apart = True
        guest.audit.begin_tests()
        guest.audit.share("socket")  # We cannot see what the workers connect to.
        flags = scratch_path(job, "overlap")
        with guest.unwatched():
            os.mkdir(flags)
        children.inject(__name__, (job["conditions"]["overlap"], self.tests, job["root"], flags))
        sys.modules[PLUGIN] = ModuleType(PLUGIN, __doc__)

    def pytest_configure(self, config: Any) -> None:
        silence(config)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if index_of(self.tests, nodeid) == 1:
            self.link.send("test", 1)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if (index := index_of(self.tests, report.nodeid)) is None:
            return
        extra = getattr(report, "whyred", {})
        self.apart &= extra.get("apart", True)
        self.touches += extra.get("touches", [])
        if self.statuses[index] in (None, "passed"):
            self.statuses[index] = report.outcome
            if index and report.failed:
                crash = {"symptom": "crash", "message": "its worker died"}
                self.failure = extra.get("failure", crash) or {"phase": report.when}

    def pytest_sessionfinish(self) -> None:
        if None in self.statuses or not self.apart:
            self.link.send("not-run", "xdist did not run the two tests side by side")
        else:
            self.link.send("touches", self.touches)
            self.link.send("ended", (self.statuses, self.failure))


def in_child(spec: Any) -> None:
    del os.environ[children.VARIABLE]  # The tests' own children are not workers.
    plugin = sys.modules[PLUGIN] = ModuleType(PLUGIN, __doc__)
    vars(plugin)["pytest_configure"] = lambda config: config.pluginmanager.register(
        XdistWorker(*spec)
    )


class XdistWorker(OverlapWorker):
    def pytest_sessionstart(self, session: Any) -> None:
        stop_retries(session.config)

    @hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Wrapper:
        with self.around(self.tests[index_of(self.tests, item.nodeid) or 0]):
            yield

    @hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        report = (yield).get_result()
        touches, self.touches.found = self.touches.found, []
        failure = failures.describe(call, self.own.root)
        report.whyred = {"failure": failure, "touches": touches, "apart": self.apart}
