"""The pytest plugin that lists a suite, or runs an order and reports on its last test."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import Any

import pytest

from . import failures, options, reruns, survey
from .collection import Collection
from .guest import Guest
from .items import SOURCE_ORDER, CollectedItems, in_source_order
from .link import Job
from .orders import OrderRunner
from .session_fixtures import django_stage

Wrapper = Generator[None, Any, None]


class Probe(OrderRunner):
    def __init__(self, guest: Guest, job: Job) -> None:
        super().__init__(guest, job)
        self.flags: list[str] = []
        self.collection = Collection()
        self.modules_before: set[str] = set()
        self.session: pytest.Session | None = None  # There is none if an error stopped pytest.
        self.raised: dict[str | None, dict[str, Any] | None] = {}  # By phase

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Wrapper:
        self.modules_before = set(sys.modules)
        given = early_config.known_args_namespace
        if self.job["mode"] == "list":
            shuffle = self.job["shuffle"]
            self.flags = options.fixed_order_flags(given, shuffle["randomly_seed"])
            args += options.shuffling_flags(given, self.flags, shuffle)
            given.no_cov = True  # pytest-cov reads this before the arguments are parsed again.
        if self.inspected_file.endswith("conftest.py"):
            self.begin_import(str(early_config.rootpath))
        yield
        self.end_import()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        self.root = str(config.rootpath)
        options.silence(config)
        if self.job["mode"] != "plain":
            options.disable_reordering(config)
        if self.job["mode"] == "list":
            self.link.send("configured", self._configuration(config))
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> None:
        # A file can have several collectors, such as one for its doctests.
        if collector.nodeid.partition("::")[0] != self.inspected_file:
            self.end_import()
        elif collector.nodeid:
            self.begin_import(str(collector.config.rootpath))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self) -> None:
        self.end_import()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.session.stash.setdefault(SOURCE_ORDER, []).append(item)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        self.session = session
        self.carry_out(CollectedItems(session, has_errors=bool(self.collection.errors)))
        session.items = []
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self.begin_call()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self.raised = {}
        if self.instruments.job["reports_all"]:  # pytest's own filter takes longer than most tests.
            vars(item)["_traceback_filter"] = lambda raised: raised.traceback[-1:]
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self.link.send("phase", "teardown")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        report = (yield).get_result()  # unittest's failures are put into `call` on the way.
        # The report that is logged for a subtest is another object, so this goes by phase.
        self.raised[call.when] = failure = failures.describe(call, self.root)
        if report.failed:
            self.check_room(failure)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self.statuses or self.statuses[-1] == "failed":
            return
        if report.failed:
            self.statuses[-1] = "failed"
            reason = report.longreprtext.strip().partition("\n")[0]
            self.failure = self.raised.get(report.when) or {"phase": report.when, "message": reason}
        elif report.skipped and not hasattr(report, "context"):  # A subtest has a context.
            self.statuses[-1] = "skipped"

    def after_pytest(self) -> None:
        """List the error that stopped pytest, since it may be what the user asks about."""
        if self.job["mode"] == "list" and self.collection.is_aborted:
            if not self.root:
                self.link.send("configured", self._configuration(self.collection.config))
            self.session = None
            self.link.send("collected", self.listing())

    def listing(self) -> dict[str, Any]:
        session, collection = self.session, self.collection
        items = session.items if session else []
        goes_on = session and session.config.option.continue_on_collection_errors
        found = {
            "tests": [item.nodeid for item in items],
            "source_order": [item.nodeid for item in in_source_order(session)] if session else [],
            "files": [*collection.files],
            "conftests": collection.conftests,
            "errors": [] if goes_on else collection.errors,
            "uncollected": collection.failures,
            "is_aborted": collection.is_aborted,
            "mentions": survey.mentions(items, collection.root),
            "definitions": survey.definitions(items, self.root) if self.job["definitions"] else {},
            **survey.packages(self.modules_before),
        }
        if session:
            found["migrates"] = {"pytest_django", "django.db"} <= sys.modules.keys()
            stages = {i.nodeid: django_stage(i) for i in items} if found["migrates"] else {}
            if sorted(stages.values()) == list(stages.values()):  # Else a plugin has undone that.
                found["stages"] = {test: stage for test, stage in stages.items() if stage}
            if reruns.would_retry(session):
                given = self._configuration(session.config)["options"]
                found["options"] = reruns.without_plugins(session.config, given)
        return found

    def _configuration(self, config: pytest.Config) -> dict[str, Any]:
        return options.configuration(config, self.job["arguments"], self.flags)
