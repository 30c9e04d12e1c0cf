"""Report each test as pytest would print it, for comparing with the failures in CI's reports."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..hooks import hookimpl
from ..instrument import Instrument


class Reports(Instrument):
    def __init__(self, send: Callable[[str, Any], None]) -> None:
        self.send = send
        self.report: dict[str, str] = {}

    @contextmanager
    def around_earlier(self, test: str) -> Iterator[None]:
        self.report = {"test": test, "status": "passed"}
        yield
        self.send("reports", [self.report])

    around_victim = around_earlier

    @hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        """Other trials print no traceback, as that is slow."""
        item.config.option.tbstyle = item.config.known_args_namespace.tbstyle

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self.report["status"] == "failed" or report.passed:
            return
        if report.failed:
            text = report.longreprtext
            summary = getattr(getattr(report.longrepr, "reprcrash", None), "message", text)
            told = {"status": "failed", "phase": report.when, "summary": summary, "text": text}
            self.report |= {k: str(v).encode(errors="replace").decode() for k, v in told.items()}
        elif not hasattr(report, "context"):  # A subtest has a context.
            self.report["status"] = "skipped"
