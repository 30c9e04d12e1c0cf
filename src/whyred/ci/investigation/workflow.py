"""Diagnose a job's failures, or else do what the bot has requested."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from whyred.ci.investigation.model import BRANCH, Investigation
from whyred.ci.investigation.requests import read_requests
from whyred.core.errors import UsageError
from whyred.core.projects import projects_with
from whyred.core.settings import repository_of
from whyred.diagnosis.document import DiagnosisDocument
from whyred.diagnosis.model import Diagnosis, Sources
from whyred.diagnosis.render.report import document_of
from whyred.diagnosis.replay import replay
from whyred.diagnosis.whole_log.workflow import diagnose_log
from whyred.diagnosis.workflow import diagnose
from whyred.reports import Report, read_report
from whyred.reports.logged_run import failing_tests
from whyred.reports.sources import sources as files_in
from whyred.trials.executor import Progress
from whyred.trials.model.suite import Setup

REPLAYS = 5  # Each must pass, because a replay of a race may pass by chance.
FEWEST_SECONDS = 1
NO_REQUESTS = (
    f"This clone has no branch {BRANCH}: the bot has asked for nothing, or it was not fetched."
)


class Investigator:
    def __init__(
        self, setup_here: Callable[[], Setup], sources: Sources, progress: Progress
    ) -> None:
        """`setup_here` is for the working folder, since a repository may hold several projects."""
        self.setup_here, self.sources, self.progress = setup_here, sources, progress
        self.project, self.found = (setup := setup_here()).project, Investigation()
        self.deadline = time.monotonic() + setup.budget

    def diagnose_failures(self, arguments: Sequence[str]) -> None:
        seen: set[str] = set()
        for path, report in _reports(arguments):
            if not (tests := set(failing_tests(report)) - seen):
                continue
            seen |= tests
            with self._about(sorted(tests)):
                setup, sources = self._setup(1), replace(self.sources, red_file=path)
                done = diagnose_log(
                    setup, report, sources, self.progress, lambda _: None, only=tests
                )
                self.found.undiagnosed |= done.undiagnosed
                self._keep(*done.diagnoses)

    def answer_requests(self) -> None:
        if not (requests := read_requests(self.project)):
            return self.found.notes.append(NO_REQUESTS)
        for each in requests.replay:
            with self._about([each.test]):
                self._replay(each)
        for n, test in enumerate(requests.diagnose):
            with self._about([test]):
                setup = self._setup(len(requests.diagnose) - n)
                found = diagnose(setup, test, self.sources, self.progress, quick=False, fix=True)
                assert isinstance(found, Diagnosis)
                self._keep(found)

    def _replay(self, diagnosis: DiagnosisDocument) -> None:
        if not (saved := diagnosis.portable_replay):
            return
        text, status = msgspec.json.encode(saved.document).decode(), "passed"
        with chdir(repository_of(self.project) / saved.folder):
            for _ in range(REPLAYS):
                outcome = replay(self._setup(1), text, self.progress)[1]
                if (status := outcome.status) != "passed":
                    break
        if status not in ("passed", "failed"):
            raise UsageError(f"its replay did not run: {outcome.reason or status}")
        self.found.diagnoses.append(replace(diagnosis, replayed=status))

    def _keep(self, *diagnoses: Diagnosis) -> None:
        self.found.diagnoses += map(document_of, diagnoses)
        if any(each.stopped == "interrupt" for each in diagnoses):
            self.deadline = 0

    def _setup(self, shares: int) -> Setup:
        """Give it an equal share of the time that is left."""
        if (left := self.deadline - time.monotonic()) < FEWEST_SECONDS:
            raise UsageError("the budget ran out")
        return replace(self.setup_here(), budget=left / shares)

    @contextmanager
    def _about(self, tests: Sequence[str]) -> Iterator[None]:
        """Enter their project. Trouble with these tests does not stop the work on the others."""
        homes = next(
            filter(None, (projects_with(t, self.project) for t in _as_paths(tests[0]))), []
        )
        try:
            with chdir(homes[0] if homes and homes != [self.project] else os.curdir):
                yield
        except (UsageError, FileNotFoundError) as error:
            self.found.undiagnosed |= dict.fromkeys(tests, str(error).partition("\n")[0])


def _as_paths(test: str) -> list[str]:
    """Return the ids that a test may have. JUnit XML joins its path and its classes with dots."""
    module, _, name = test.rpartition("::")
    parts = [] if ".py::" in test else module.split(".")
    return [test, *(f"{'/'.join(parts[:end])}.py::{name}" for end in range(len(parts), 0, -1))]


def _reports(arguments: Sequence[str]) -> Iterator[tuple[Path, Report]]:
    """A folder may hold other files too, but each argument must lead to a report."""
    for argument in arguments:
        found, problem = [], UsageError(f"{argument} holds no report", "check the path")
        for path in (Path(each.name).absolute() for each in files_in(argument)):
            try:
                found.append((path, read_report(path)))
            except UsageError as error:
                problem = error
        if not found:
            raise problem
        yield from found
