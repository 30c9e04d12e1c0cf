"""The hooks in each process that runs tests."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from .cases import CaseDigester
from .channel import Channel, now

Wrapper = Generator[None, Any, None]
OUTCOMES = ("passed", "failed", "skipped")
SAVING_SHARE = 0.02  # The share of the tests' time, plus one second, for saving coverage

try:
    from resource import RUSAGE_SELF, getrusage

    def peak_memory() -> int:
        return getrusage(RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
except ImportError:

    def peak_memory() -> int:
        return 0


def mark_quarantined(report: Any, reason: str) -> None:
    """Turn a failure into an expected one, which pytest, `-x` and all plugins do not count."""
    report.outcome, report.wasxfail = "skipped", f"quarantined: {reason}"


class RunningPlugin:
    def __init__(
        self, config: pytest.Config, channel: Channel, instructions: dict[str, Any]
    ) -> None:
        self.config, self.channel, self.instructions = config, channel, instructions
        self.places: dict[int, int] = {}  # By item, among its function's cases as collected
        self.cases: Counter[str] = Counter()
        self.numbers: dict[int, int] = {}  # By item, in the list that the supervisor was sent
        self.turns: dict[int, int] = {}  # By item, in the order that all workers agree on
        self.numbers_by_id: dict[str, int] = {}
        self.excuses: dict[str, str] = {}  # By number
        self.gathered: dict[str, list[dict[str, Any]]] = {}
        self.current: str | None = None
        self.number, self.ends_wider, self.has_crashed = -1, False, False
        worker = getattr(config, "workerinput", {})
        self.is_by_scope = bool(worker.get("whyred_by_scope"))
        self.phases: list[tuple[str, float]] = []
        self.unlogged: list[pytest.TestReport] = []  # Failures of the current test
        self.peak, self.credit = 0, 1.0
        if instructions[
            "hides_hash_seed"
        ]:  # The tests' children get their own, as they would have.
            os.environ.pop("PYTHONHASHSEED", None)
        captures = []
        with suppress(AttributeError, OSError, ValueError):
            both = config.pluginmanager.get_plugin("capturemanager")._global_capturing  # type: ignore[union-attr]
            captures = [each.tmpfile.fileno() for each in (both.out, both.err)]
        channel.send("tester", worker=worker.get("workerid"), captures=captures)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        function = item.nodeid.partition("[")[0]
        self.places[id(item)] = self.cases[function]
        self.cases[function] += 1

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.channel.send("collecting", path=collector.nodeid.partition("::")[0])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.channel.send("uncollected", test=report.nodeid, said=_summary(report))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        self.channel.send("collecting", path="")
        yield  # Let all other plugins go first.
        self.numbers = {id(item): number for number, item in enumerate(items)}
        describe = CaseDigester().case
        tests = [(item.nodeid, self.places.get(id(item), 0), *describe(item)) for item in items]
        answer = self.channel.ask("collected", tests=tests)
        for number, test in answer["renamed"].items():
            _rename(items[int(number)], test)
        self.numbers_by_id = {item.nodeid: number for number, item in enumerate(items)}
        self.excuses = answer["excuses"]
        for number, reason in answer["skips"].items():
            items[int(number)].add_marker(pytest.mark.skip(reason=reason))
        if answer["deselected"]:
            self.config.hook.pytest_deselected(items=[items[n] for n in answer["deselected"]])
        items[:] = [items[number] for number in answer["order"]]
        self.turns = {id(item): turn for turn, item in enumerate(items)}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self.current, self.phases, self.ends_wider = item.nodeid, [], False
        self.number, self.peak, began = self.numbers.get(id(item), -1), peak_memory(), now()
        # xdist's schedulers by scope give a test that has killed its worker to another one.
        turn = self.turns.get(id(item), -1)
        self.has_crashed = self.is_by_scope and not self.channel.claim(f"{turn}.begun")
        if self.has_crashed:
            yield
            return
        self.channel.send("start", number=self.number, test=item.nodeid, location=item.location)
        was_stopped = (yield).excinfo is not None  # By an interrupt, or `pytest.exit`
        peak, self.current = peak_memory(), None
        self._send_hidden_failures()
        new_peak = peak if peak > self.peak else 0
        self.channel.send("end", phases=self.phases, peak=new_peak, was_stopped=was_stopped)
        self._save_coverage(now() - began)

    @pytest.hookimpl(specname="pytest_runtest_protocol", tryfirst=True)
    def pytest_skip_crashed_test(self) -> bool | None:
        return self.has_crashed or None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        outcome = yield
        if self.current and call.when != "teardown" and not outcome.excinfo:
            self.unlogged += [report for report in [outcome.get_result()] if report.failed]

    def _send_hidden_failures(self) -> None:
        """Report the failures that the flaky plugin retries, since it logs no report for them."""
        hidden, self.unlogged = self.unlogged, []
        for report in (report for report in hidden if report.failed):
            said = _summary(report) | {"outcome": "rerun", "phase": report.when}
            self.channel.send("report", said=said, data=None, properties=_properties(report))

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self.ends_wider |= fixturedef.scope != "function"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Wrapper:
        if self.current is None:
            self._gather(report)
            yield
            return
        if (limit := self.instructions["memory_limit"]) and (peak := peak_memory()) > max(
            limit, self.peak
        ):
            self.channel.ask("overflow", peak=peak)  # It was too quick for the supervisor.
        if not report.passed:  # A subtest's report is a copy of the one that was made.
            made = (report.when, report.start)
            self.unlogged = [each for each in self.unlogged if (each.when, each.start) != made]
        if report.passed and not (report.user_properties or hasattr(report, "wasxfail")):
            if not hasattr(report, "context"):
                self.phases.append((str(report.when), report.duration))
        else:
            self.channel.send("report", **self._described(report, self.number))
        yield

    def _gather(self, report: pytest.TestReport) -> None:
        """Buffer the reports of a plugin that runs tests itself, perhaps several at once."""
        number, test = self.numbers_by_id.get(report.nodeid, -1), report.nodeid
        self.gathered.setdefault(test, []).append(self._described(report, number))
        if report.when == "teardown":
            self.channel.send("start", number=number, test=test, location=report.location)
            for each in self.gathered.pop(test):
                self.channel.send("report", **each)
            self.channel.send("end", phases=[], peak=0, was_stopped=False)

    def _described(self, report: pytest.TestReport, number: int) -> dict[str, Any]:
        # The error of a fixture that many tests share is not the fault of the last of them.
        is_shared = report.when == "teardown" and self.ends_wider
        facts = {
            "phase": report.when,
            "is_subtest": hasattr(report, "context"),
            "is_shared": is_shared,
        }
        said, reason = _summary(report) | facts, self.excuses.get(str(number))
        if report.failed and reason is not None and not is_shared:
            mark_quarantined(report, reason)
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        properties = _properties(report)
        data = data and data | {"user_properties": properties}
        return {"said": said, "data": data, "properties": properties}

    def _save_coverage(self, seconds: float) -> None:
        """Save coverage now and then, since a crash would lose what is only written at the end."""
        self.credit += SAVING_SHARE * seconds
        module = sys.modules.get("coverage")
        if module and self.credit > 0 and vars(self.config.option).get("cov_source"):
            began = now()
            with suppress(Exception):
                module.Coverage.current().save()
            self.credit -= now() - began


def _rename(item: Any, test: str) -> None:
    if hasattr(item, "_nodeid"):
        item._nodeid = test
    else:  # pytest 9.2 keeps the id as a structure.
        item._id = type(item._id).parse(test)


def _properties(report: pytest.TestReport) -> list[tuple[str, str]]:
    return [(str(name), str(value)) for name, value in report.user_properties]


def _summary(report: Any) -> dict[str, Any]:
    longrepr, reason = report.longrepr, getattr(report, "wasxfail", None)
    if isinstance(longrepr, tuple):
        summary, text = str(longrepr[-1]).removeprefix("Skipped: "), ""
    else:
        summary = getattr(getattr(longrepr, "reprcrash", None), "message", "")
        text = report.longreprtext
    return {
        # Each plugin that retries has its own word for the outcome.
        "outcome": report.outcome if report.outcome in OUTCOMES else "rerun",
        "summary": summary if reason is None else str(reason),
        "text": text,
        "is_xfail": reason is not None,
        "seconds": getattr(report, "duration", 0),
    }
