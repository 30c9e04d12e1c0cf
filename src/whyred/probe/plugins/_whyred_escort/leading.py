"""The part in pytest's main process: the session's start and end, and xdist's dead workers."""

from __future__ import annotations

import sys
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from .channel import Channel
from .testing import excuse


class Leader:
    def __init__(self, config: pytest.Config, channel: Channel, orders: dict[str, Any]) -> None:
        self.config, self.channel, self.orders = config, channel, orders
        self.failed = 0
        self.ending: dict[str, Any] | None = None
        options = vars(config.option)
        distributions = config.pluginmanager.list_plugin_distinfo()
        channel.send(
            "session",
            root=str(config.rootpath),
            python=sys.version.split()[0],
            pytest=pytest.__version__,
            plugins={
                each.project_name.removeprefix("pytest-"): each.version for _, each in distributions
            },
            options={name: options.get(name) for name in OPTIONS},
            is_parallel=config.pluginmanager.has_plugin("dsession"),
        )
        if options.get("maxfail"):
            options["maxfail"] = max(options["maxfail"] - orders["failed"], 1)
        if orders["only_file"]:
            config.args = [orders["only_file"]]
        if (parallel := config.pluginmanager.get_plugin("dsession")) and not options[
            "maxworkerrestart"
        ]:
            parallel._max_worker_restart = None  # Each death uses up a test, so this ends.

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._replay(session)
        yield

    def _replay(self, session: pytest.Session) -> None:
        """The reports of earlier processes, so that the summary and other plugins have them all."""
        config, manager = self.config, self.config.pluginmanager
        terminal = manager.get_plugin("terminalreporter")
        deaf = [self, session, terminal, manager.get_plugin("whyred-tester")]
        log = manager.subset_hook_caller("pytest_runtest_logreport", filter(None, deaf))
        for data in self.orders["earlier"]:
            with suppress(Exception):  # A plugin may want more of a report than we have kept.
                data = {"$report_type": "TestReport", "keywords": {}, "longrepr": None} | data
                if isinstance(data["longrepr"], list):  # pytest insists on a skip's tuple.
                    data["longrepr"] = tuple(data["longrepr"])
                report = config.hook.pytest_report_from_serializable(config=config, data=data)
                if terminal:
                    status = config.hook.pytest_report_teststatus(report=report, config=config)
                    terminal._add_stats(status[0], [report])
                log(report=report)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self.failed += report.failed

    pytest_collectreport = pytest_runtest_logreport

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_handlecrashitem(self, report: Any) -> None:
        code = None
        with suppress(Exception):
            code = report.node.gateway._io.popen.wait(5)
        if told := self.channel.ask("down", worker=report.node.gateway.id, code=code):
            report.longrepr, report.when = told["text"], "call"
            if told["excuse"] is not None:
                excuse(report, told["excuse"])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        yield
        # A plugin fails the session by counting a failure, as pytest-cov does.
        is_vetoed = session.testsfailed > self.failed or (
            session.exitstatus == 1 and not self.failed
        )
        self.ending = {"status": int(session.exitstatus), "is_vetoed": is_vetoed}

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        if self.ending:
            self.channel.send("finished", **self.ending)


OPTIONS = (
    *("dist", "xmlpath", "maxfail", "collectonly", "setuponly", "cov_source", "randomly_seed"),
    *("random_order_seed", "random_order_bucket", "random_order_enabled"),
)
