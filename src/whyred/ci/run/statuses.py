"""Interpret pytest's exit status. A status that the test results do not explain blocks."""

from collections.abc import Sequence

from whyred.ci.run.launch import MOST_DEATHS, Launch
from whyred.core.errors import UsageError
from whyred.reports.run_record import Problem

OK, TESTS_FAILED, INTERRUPTED, INTERNAL_ERROR, USAGE_ERROR, NO_TESTS = range(6)
RUN_NO_TEST = "collectonly", "setuponly", "showfixtures", "show_fixtures_per_test"


def runs_tests(launch: Launch) -> bool:
    return not any(map(launch.options.get, RUN_NO_TEST))


def check_usage(launch: Launch) -> None:
    has_started = launch.session or launch.trouble or launch.code == OK
    if launch.code == USAGE_ERROR or not has_started:
        message = f"pytest refused to start (status {launch.code}); its message is above"
        raise UsageError(message, "correct the arguments after --, or pass --python")


def was_stopped(launch: Launch) -> bool:
    """Return whether pytest stopped on purpose, so that no new process should continue."""
    status = launch.finished.status if launch.finished else None
    return status == INTERNAL_ERROR or (status == INTERRUPTED and not _is_at_maxfail(launch))


def trouble(launches: Sequence[Launch]) -> Problem | None:
    """Return what fails the run apart from its tests. `launches` must not include retries."""
    if not launches:
        return None
    headline = _headline(launches)
    own = next(filter(None, (launch.trouble for launch in launches)), None)
    return own or (Problem.of(headline) if headline else None)


def _headline(launches: Sequence[Launch]) -> str:
    first, last = launches[0], launches[-1]
    if not first.session and first.code:
        return "pytest refused to start"
    if last.deaths_in_a_row >= MOST_DEATHS:
        return f"The run was given up: {MOST_DEATHS} tests in a row ended their process"
    for launch in launches:
        if launch.finished and not _is_explained(launch, launch.finished.status):
            return f"pytest ended with status {launch.finished.status}"
    if last.finished and last.finished.is_vetoed:
        return "A plugin failed the run, as pytest-cov does for too little coverage"
    is_empty = last.finished and last.finished.status == NO_TESTS and not last.selected.collected
    return "pytest collected no tests" if is_empty else ""


def _is_explained(launch: Launch, status: int) -> bool:
    if not runs_tests(launch):
        return status == OK
    if status == INTERRUPTED:  # As after errors in collection
        return _is_at_maxfail(launch) or any(slot < 0 for slot in _failed_slots(launch))
    return status in (OK, TESTS_FAILED, NO_TESTS)


def _is_at_maxfail(launch: Launch) -> bool:
    """Return whether xdist may have reached --maxfail, which it reports as an interrupt."""
    is_parallel = launch.session and launch.session.is_parallel
    return bool(is_parallel and launch.options["maxfail"] and _failed_slots(launch))


def _failed_slots(launch: Launch) -> list[int]:
    executions = (each for process in launch.processes.values() for each in process.executions)
    return [each.slot for each in executions if each.outcome == "failed"]
