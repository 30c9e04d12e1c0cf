"""Start pytest as often as it takes to give each test a result, and retry those that failed."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from whyred.model.errors import UsageError
from whyred.model.executions import Execution, Problem, Recording, Result, Worker
from whyred.model.history import Run
from whyred.model.report import Shuffle, Toolchain
from whyred.model.trial import file_of
from whyred.runner.launch import MOST_DEATHS, Launch, Orders, Reports
from whyred.runner.roster import Roster
from whyred.trials.brood import Brood
from whyred.trials.environment import notable_variables

MOST_RETRIED = 50  # So many failures are no flakes, and each retry takes a process.
OK, TESTS_FAILED, INTERRUPTED, INTERNAL_ERROR, USAGE_ERROR, NO_TESTS = range(6)  # pytest's statuses
RUN_NO_TEST = "collectonly", "setuponly", "showfixtures", "show_fixtures_per_test"


@dataclass(frozen=True)
class Listener:
    died: Callable[[Execution], None]
    retrying: Callable[[str, int], None]


class Supervisor:
    def __init__(
        self, run: Run, orders: Orders, roster: Roster, retries: int, listener: Listener
    ) -> None:
        self.run, self.orders, self.roster = run, orders, roster
        self.retries, self.listener = retries, listener
        self.launches: list[Launch] = []
        self.workers: list[Worker] = []
        self.reports: Reports = {}
        self.retried: set[int] = set()
        self.notes: list[str] = []
        self.was_interrupted = False
        self.variables = notable_variables()
        self.began = time.monotonic()

    def supervise(self, scratch: Path) -> Recording:
        try:
            with Brood() as self.brood:
                self.scratch = scratch
                self._run_all()
        except KeyboardInterrupt:
            self.was_interrupted = True
        return self.recording()

    @property
    def options(self) -> dict[str, object]:
        """Some of pytest's own."""
        session = self.launches[0].session if self.launches else None
        return session.options if session else {}

    @property
    def _runs_tests(self) -> bool:
        return not any(map(self.options.get, RUN_NO_TEST))

    def _run_all(self) -> None:
        launch = self._launch(self.orders)
        self._check_usage(launch)
        while True:
            had_stopped = self._is_at_maxfail()
            is_cut_off = not launch.finished and launch.has_deaths
            if had_stopped or not is_cut_off:
                self._retry_failures()
            left = [] if self._is_at_maxfail() else self._left()
            may_go_on = left and (launch.has_deaths or had_stopped) and not _was_stopped(launch)
            # Even with no test left, a new process gives the summary and the plugins' reports.
            is_hopeless = not launch.concluded or launch.deaths_in_a_row >= MOST_DEATHS
            if is_hopeless or not (may_go_on or is_cut_off):
                self._retry_failures()
                return
            arguments = [*self.orders.arguments, "--no-header", *self._seeds()]
            arguments += ["--cov-append"] * bool(self.options.get("cov_source"))
            orders = replace(
                self.orders, arguments=arguments, slots=left, failed=len(self._failed())
            )
            launch = self._launch(orders, launch.deaths_in_a_row)

    def _launch(self, orders: Orders, deaths: int = 0) -> Launch:
        self.launches.append(
            launch := Launch(orders, self.roster, self.reports, self.listener.died, deaths)
        )
        try:
            launch.run(self.brood, self.scratch)
        finally:
            self.workers += launch.workers(len(self.launches))
        if launch.was_interrupted:
            raise KeyboardInterrupt
        return launch

    def _retry_failures(self) -> None:
        results = self._results() if self.retries else []
        failed = [n for n, each in enumerate(results) if each.label == "failed" and each.is_its_own]
        failed = [slot for slot in failed if slot not in self.retried]
        if len(failed) + len(self.retried) > MOST_RETRIED:
            self.notes, failed = (
                [f"More than {MOST_RETRIED} tests failed, so no more are retried."],
                [],
            )
        session = self.launches[0].session
        for slot in failed if session else ():
            assert session
            self.retried.add(slot)
            test = self.roster.tests[slot]
            flags = ["--maxfail=0", *["-n0"] * session.is_parallel]
            flags += ["--no-cov"] * bool(self.options.get("cov_source"))
            orders = replace(
                self.orders,
                arguments=[*self.orders.arguments, *flags],
                output=subprocess.DEVNULL,
                slots=[slot],
                only_file=os.path.join(session.root, file_of(test)),
            )
            for number in range(1, self.retries + 1):
                self.listener.retrying(test, number)
                self._launch(orders)  # With the same hash seed, or an id might mean another case.
                if slot not in self._failed():
                    break

    def _results(self) -> list[Result]:
        """By slot."""
        results = self.recording().results
        return results[len(results) - len(self.roster.tests) :]

    def _failed(self) -> list[int]:
        return [slot for slot, result in enumerate(self._results()) if result.label == "failed"]

    def _left(self) -> list[int]:
        return [slot for slot, result in enumerate(self._results()) if not result.executions]

    def _is_at_maxfail(self) -> bool:
        most = self.options.get("maxfail")
        return isinstance(most, int) and 0 < most <= len(self._failed())

    def _seeds(self) -> list[str]:
        seed = self.recording().shuffle.randomly_seed
        return [] if seed is None else [f"--randomly-seed={seed}"]

    def _check_usage(self, launch: Launch) -> None:
        if launch.code == USAGE_ERROR or not (
            launch.session or launch.trouble or launch.code == OK
        ):
            message = f"pytest refused to start (status {launch.code}); its message is above"
            raise UsageError(message, "correct the arguments after --, or pass --python")

    def recording(self) -> Recording:
        session, options = self.launches[0].session if self.launches else None, self.options
        seed, is_ordered = options.get("randomly_seed"), not options.get("random_order_enabled")
        ordering = (
            None if is_ordered else str(options[f"random_order_{k}"]) for k in ("seed", "bucket")
        )
        return Recording(
            run=self.run,
            arguments=tuple(self.orders.arguments),
            toolchain=Toolchain(session.python, session.pytest, sys.platform, session.plugins)
            if session
            else Toolchain(platform=sys.platform),
            shuffle=Shuffle(seed if isinstance(seed, int) else None, *ordering),
            variables=self.variables,
            memory_limit=self.orders.memory_limit,
            sharding=self.roster.sharding,
            slowness=self.roster.selection.slowness,
            tests=tuple(self.roster.tests) * self._runs_tests,
            excuses=self.roster.excuses,
            workers=tuple(self.workers) * self._runs_tests,
            trouble=self._trouble(),
            seconds=time.monotonic() - self.began,
        )

    def _explained_statuses(self, launch: Launch) -> set[int]:
        """pytest says "interrupted" after errors in collection, and so does xdist at --maxfail."""
        if not self._runs_tests:
            return {OK}
        workers = launch.workers(0)
        has_failures = any(each.outcome == "failed" for w in workers for each in w.executions)
        at_maxfail = bool(
            self.options.get("maxfail") and has_failures and workers[0].name != "main"
        )
        is_expected = at_maxfail or any(map(_has_errors_in_collection, workers))
        return {OK, TESTS_FAILED, NO_TESTS, *[INTERRUPTED] * is_expected}

    def _trouble(self) -> Problem | None:
        """What fails the run, whatever became of each test."""
        if self.was_interrupted:
            return Problem.of("The run was interrupted")
        launches = [each for each in self.launches if not each.orders.only_file]
        if found := next(filter(None, (each.trouble for each in launches)), None):
            return found
        last = launches[-1].finished if launches else None
        if launches and not launches[0].session and launches[0].code:
            return Problem.of("pytest refused to start")
        if launches and launches[-1].deaths_in_a_row >= MOST_DEATHS:
            return Problem.of(
                f"The run was given up: {MOST_DEATHS} tests in a row ended their process"
            )
        for launch in launches:
            if launch.finished and launch.finished.status not in self._explained_statuses(launch):
                return Problem.of(f"pytest ended with status {launch.finished.status}")
        if last and last.is_vetoed:
            return Problem.of("A plugin failed the run, as pytest-cov does for too little coverage")
        if last and last.status == NO_TESTS and not self.roster.collected:
            return Problem.of("pytest collected no tests")
        return None


def hash_seed() -> str:
    """We draw it ourselves, so that it can be recorded."""
    given = os.environ.get("PYTHONHASHSEED", "")
    return given if given.isdigit() else str(random.randrange(1, 2**32))


def _has_errors_in_collection(worker: Worker) -> bool:
    return any(each.slot < 0 and each.outcome == "failed" for each in worker.executions)


def _was_stopped(launch: Launch) -> bool:
    """On purpose. xdist says "interrupted" for --maxfail too."""
    is_parallel = bool(
        launch.session and launch.session.is_parallel and launch.session.options["maxfail"]
    )
    stops = (INTERNAL_ERROR,) if is_parallel else (INTERRUPTED, INTERNAL_ERROR)
    return bool(launch.finished and launch.finished.status in stops)
