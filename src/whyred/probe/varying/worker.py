"""Run an order in one real xdist worker.

The worker loads this module as a plugin. PYTEST_DONT_REWRITE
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
from ..link import Job
from ..options import silence
from ..reruns import stop_retries

PLUGIN, PLUGINS = "_whyred_worker", "PYTEST_PLUGINS"


class WorkerController:
    def __init__(self, guest: Guest, job: Job) -> None:
        self.link, self.reports_all = guest.link, job["reports_all"]
        self.tests = [test for test, _, _ in job["order"]]
        self.results: dict[int, tuple[str, float, dict[str, Any] | None]] = {}  # By place
        guest.audit.begin_tests()
        guest.audit.share("socket")  # We cannot see what the worker connects to.
        children.inject(__name__, job["root"])

    def pytest_configure(self, config: Any) -> None:
        silence(config)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if (place := index_of(self.tests, nodeid)) is not None:
            self.link.send("test", place)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if (place := index_of(self.tests, report.nodeid)) is None:
            return
        status, seconds, failure = self.results.get(place, ("passed", 0.0, None))
        if status == "passed" and (status := report.outcome) == "failed":
            crash = {"symptom": "crash", "message": "its worker died"}
            failure = getattr(report, "whyred", crash) or {"phase": report.when}
        self.results[place] = status, seconds + report.duration, failure

    def pytest_sessionfinish(self) -> None:
        if len(self.results) < len(self.tests):
            self.link.send("not-run", "xdist did not run those tests")
            return
        results = [result for _, result in sorted(self.results.items())]
        self.link.send("results", results if self.reports_all else [])
        self.link.send("ended", ([status for status, _, _ in results], results[-1][2]))


def in_child(root: str) -> None:
    if os.environ.pop(children.VARIABLE, None) is None:
        return
    given = os.environ.get(PLUGINS, "")
    os.environ[PLUGINS] = ",".join(filter(None, [given, PLUGIN]))

    def pytest_configure(config: Any) -> None:
        os.environ[PLUGINS] = given  # The tests' own children are not workers.
        config.pluginmanager.register(Worker(root))

    plugin = sys.modules[PLUGIN] = ModuleType(PLUGIN, __doc__)
    vars(plugin)["pytest_configure"] = pytest_configure


class Worker:
    def __init__(self, root: str) -> None:
        self.root = root

    def pytest_sessionstart(self, session: Any) -> None:
        stop_retries(session.config)

    @hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        (yield).get_result().whyred = failures.describe(call, self.root)


def index_of(tests: list[str], nodeid: str) -> int | None:
    """Return the test's index. Under `--dist loadgroup`, an id can end in its group's name."""
    names = (nodeid, nodeid.rpartition("@")[0])
    return next((tests.index(name) for name in names if name in tests), None)
