"""List all of a report's failing tests in local ids, and say which tests ran before each."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from whyred.core.ids import Order, file_of, function_of
from whyred.core.projects import projects_with
from whyred.reports.ids import without_group
from whyred.reports.logged_run import failures_in
from whyred.reports.matching import LocalTests, Matches
from whyred.reports.model import LoggedFailure, LoggedRun
from whyred.reports.results import Report, Session
from whyred.reports.uncollected import uncollected_files

NOT_COLLECTED = "pytest does not collect it here"
ABSENT = "there is no such file here"
AMBIGUOUS = "its name in the log fits several tests"

Places = dict[tuple[str | None, str], int]  # By worker and test, the place of its first attempt


class FailedTest(Struct, frozen=True):
    test: str
    failure: LoggedFailure | None = None
    session: int = 0
    worker: str | None = None
    is_final: bool = True  # False if it passed when it was retried


class LoggedFailures:
    """A test that failed several times counts once, with its first failure."""

    def __init__(
        self,
        report: Report,
        collected: Sequence[str],
        unstable: Callable[[], Collection[str]],
        only: Collection[str] | None = None,
    ) -> None:
        self.report, self.collected = report, collected
        suite = LocalTests(collected, unstable, junit=report.is_dotted)
        self._matches = cache(lambda n: Matches(suite, report.sessions[n], None))
        self._places = cache(self._find_places)
        self.found: dict[str, FailedTest] = {}
        self.unmatched: dict[str, str] = {}  # With the reason
        attempts = failures_in(report, only)
        final = {attempt.test for _, attempt in attempts if attempt.outcome == "failed"}
        for n, attempt in attempts:
            local = self._matches(n)[attempt.test]
            if not local and report.format == "cache" and self._is_gone(attempt.test):
                continue
            if len(local) != 1:
                self.unmatched[without_group(attempt.test)] = AMBIGUOUS if local else NOT_COLLECTED
            elif local[0] not in self.found:
                self.found[local[0]] = FailedTest(
                    local[0], attempt.failure, n, attempt.worker, attempt.test in final
                )

    def _is_gone(self, test: str) -> bool:
        """pytest's cache never forgets a test or a case that was removed while it failed."""
        return function_of(test) in self._functions or not projects_with(test, Path.cwd())

    @cached_property
    def _functions(self) -> set[str]:
        return set(map(function_of, self.collected))

    def add_files(self, files: Iterable[LoggedRun], root: Path) -> None:
        """Add the files here that the run could not collect. Any others are unmatched."""
        found = {each.victim: FailedTest(each.victim, each.failure) for each in files}
        self.found = found | self.found
        for error in (error for session in self.report.sessions for error in session.uncollected):
            alone = replace(self.report, sessions=(Session(uncollected=(error,)),))
            if not uncollected_files(alone, root, list(found)):
                self.unmatched[error.test] = ABSENT

    def ran_before(self, tests: Order, failed: FailedTest) -> bool:
        """Check that they all ran before it in its process, as far as the file lets us tell."""
        places, worker = self._places(failed.session), failed.worker
        own = places.get((worker, failed.test), -1)
        return all(places.get((worker, test), own) < own for test in tests)

    def _find_places(self, n: int) -> Places:
        session, matches = self.report.sessions[n], self._matches(n)
        order = [(each.worker, test) for each in session.attempts for test in matches[each.test]]
        if not order:  # The best guess is the local order, within the file's order of test files.
            files = dict.fromkeys(matches.file(name) for name, _ in session.marks)
            rank = {file: place for place, file in enumerate(files)}
            tests = [test for test in self.collected if not rank or file_of(test) in rank]
            order = [(None, test) for test in sorted(tests, key=lambda t: rank.get(file_of(t), 0))]
        return {each: place for place, each in reversed(list(enumerate(order)))}
