"""Find what ran before a test, from a session's attempts or else from its summary and marks."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

from msgspec import Struct

from whyred.core.ids import file_of
from whyred.reports.matching import Matches
from whyred.reports.model import Shuffle
from whyred.reports.results import Attempt, Report, Session

_ORDER_HINT = "Run pytest with -v, or with --report-log=FILE, to keep the order."
_CACHE_HINT = "To use the real order, save the output of `pytest -v`, and pass it to --from."
_RETRIED = re.compile(r"R+.?")
_NOT_A_TEST = re.compile(r"[^.FEsxX]")  # Subtests print marks too.


class LoggedOrder(Struct, frozen=True):
    tests: Sequence[str]
    doubts: Sequence[str] = ()  # Why it is a guess or a superset.
    dropped: Sequence[str] = ()


class OrderReader(Struct, frozen=True):
    """Reads one session's order of tests, in local ids."""

    report: Report
    session: Session
    matches: Matches
    collected: Sequence[str]

    def before(self, victim: str, at: int | None) -> LoggedOrder:
        """Return what ran before the victim. `at` is its index in the session's results, if any."""
        attempts = self.session.attempts
        if not attempts or (at is not None and at >= len(attempts)):
            return self._rebuild(victim, failed=at is not None and self.session.results[at].failed)
        worker = None if at is None else attempts[at].worker
        earlier = [attempt for attempt in attempts[:at] if worker in (None, attempt.worker)]
        tests = self._local(earlier)
        if self.session.starts_late and not self.session.parallel:
            tests = self._cut_off() + tests
        doubts = self._doubts(worker)
        if self.matches.is_ambiguous or any(len(self.matches[a.test]) > 1 for a in earlier):
            doubts.append(f"Some names in {self.report.name} fit more than one local test.")
        return LoggedOrder(tests, doubts, self._dropped(earlier))

    def later(self, victim: str, at: int, before: LoggedOrder) -> list[str]:
        """Return the tests that the session shows not to have run before the failure at `at`."""
        session, file = self.session, file_of(victim)
        tests: Iterable[str] = ()
        if at < len(session.attempts):
            is_whole = not (before.doubts or before.dropped or session.parallel)
            is_whole &= len(self.report.sessions) == 1
            tests = self.collected if is_whole else self._local(session.attempts[at + 1 :])
        elif file in (files := {self.matches.file(name) for name, _ in session.marks}):
            files -= set() if session.shuffle == Shuffle() else {file}
            tests = (test for test in self.collected if file_of(test) in files)
        earlier = {victim, *before.tests}
        return list(dict.fromkeys(test for test in tests if test not in earlier))

    @property
    def _hint(self) -> str:
        if self.report.format == "cache":
            return _CACHE_HINT
        if self.report.format != "unittest":
            return _ORDER_HINT
        return "" if self.session.parallel else "Run it with -v (Django: -v 2) to keep the order."

    def _doubts(self, worker: str | None) -> list[str]:
        name, session = self.report.name, self.session
        doubts = []
        if session.parallel and worker is None:
            doubts.append(
                f"{name} does not say which worker ran each test, so all earlier tests are "
                f"included. {self._hint}"
            )
        elif self.report.format == "junit" and not self._in_default_order(session.attempts):
            doubts.append(
                f"{name} is not in the default order. If xdist ran it, other workers' tests are "
                f"included. {self._hint}"
            )
        if session.starts_late:
            doubts.append(f"{name} lacks the start of the session. Pass the whole log.")
        if session.omits_tests:
            doubts.append(f"{name} counts more tests than we can find in it.")
        if session.omits_skips:
            doubts.append(f"{name} does not name the skipped tests. {self._hint}")
        return [doubt.strip() for doubt in doubts]

    def _cut_off(self) -> list[str]:
        shown = self._local(self.session.attempts)
        if not shown:
            return []
        known = set(shown)
        return [test for test in _until(shown[0], self.collected) if test not in known]

    def _rebuild(self, victim: str, failed: bool) -> LoggedOrder:
        session = self.session
        dropped: Sequence[str] = ()
        passed = [attempt for attempt in session.unplaced if attempt.outcome == "passed"]
        if passed:
            tests, source = self._from_summary(victim, passed), "its summary"
            dropped = self._dropped(session.unplaced)
        elif session.marks:
            tests, source = self._from_marks(victim, failed), "its order of files"
            files = [file for file, _ in session.marks]
            local = {file_of(test) for test in self.collected}
            dropped = [
                file for file in dict.fromkeys(files) if self.matches.file(file) not in local
            ]
        else:
            tests = _until(victim, self.collected)
            source = "the local collection"
        if session.shuffle != Shuffle() and session.shuffle == self.report.shuffle:
            source += " and its seed"
        lacks = "which tests each worker ran" if session.parallel else "the order of its tests"
        doubt = f"{self.report.name} does not say {lacks}, so the order is a guess from {source}."
        return LoggedOrder(tests, [f"{doubt} {self._hint}".strip()], dropped)

    def _from_summary(self, victim: str, passed: Sequence[Attempt]) -> list[str]:
        """Guess the order from -rA's list. The order of its passes shows any shuffling."""
        listed = dict.fromkeys(self._local(self.session.unplaced))
        if self._in_default_order(passed):
            return [test for test in _until(victim, self.collected) if test in listed]
        return [test for test in listed if test != victim]

    def _from_marks(self, victim: str, failed: bool) -> list[str]:
        waiting: dict[str, deque[str]] = defaultdict(deque)
        for test in self.collected:
            waiting[file_of(test)].append(test)
        rows = [
            (self.matches.file(file), _NOT_A_TEST.sub("", _RETRIED.sub("F", marks)))
            for file, marks in self.session.marks
        ]
        last_row = {file: n for n, (file, _) in enumerate(rows)}  # A file can be run in pieces.
        order: list[str] = []
        for n, (file, marks) in enumerate(rows):
            queue = waiting[file]
            count = len(queue) if n == last_row[file] else min(len(marks), len(queue))
            tests = [queue.popleft() for _ in range(count)]
            if victim not in tests:
                order += tests
            elif failed and _contradicts(marks, len(tests), tests.index(victim)):
                return order + [test for test in tests if test != victim]
            else:
                return order + _until(victim, tests)
        return order

    def _in_default_order(self, attempts: Iterable[Attempt]) -> bool:
        position = {test: n for n, test in enumerate(self.collected)}
        return all(position[a] <= position[b] for a, b in pairwise(self._local(attempts)))

    def _local(self, attempts: Iterable[Attempt]) -> list[str]:
        return [test for attempt in attempts for test in self.matches[attempt.test]]

    def _dropped(self, attempts: Iterable[Attempt]) -> list[str]:
        return list(dict.fromkeys(a.test for a in attempts if not self.matches[a.test]))


def _contradicts(marks: str, count: int, position: int) -> bool:
    """Return whether a file's marks rule out a failure at that position among `count` tests."""
    marks = marks.replace("E", "F")
    return marks.find("F") > position or (len(marks) == count and marks[position] != "F")


def _until(victim: str, tests: Iterable[str]) -> list[str]:
    return list(takewhile(lambda test: test != victim, tests))
