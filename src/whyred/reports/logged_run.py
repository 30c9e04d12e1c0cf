"""Pick the victim and its session from a report, and say what ran before it."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from shlex import quote

from whyred.core.errors import UsageError
from whyred.core.suggestions import nearest
from whyred.reports.ids import without_group
from whyred.reports.matching import LocalTests, Matches
from whyred.reports.model import LoggedRun
from whyred.reports.orders import OrderReader
from whyred.reports.results import Attempt, Report

_MAX_LISTED = 10
_MAX_EXAMPLES = 3

MatchesOf = Callable[[int], Matches]  # By the session's index.
Only = Collection[str] | None  # The failing tests that are wanted, whether retried or not


def guess_victim(report: Report) -> str | None:
    """Return the id as printed, if the file holds exactly one failing test and states its id."""
    failures = failures_in(report)
    tests = {without_group(attempt.test) for _, attempt in failures}
    stated = all(report.sessions[n].states_ids for n, _ in failures)
    if not (stated and len(tests) == 1):
        return None
    return tests.pop().replace("::", ".") if report.format == "unittest" else tests.pop()


def recall(
    report: Report,
    collected: Sequence[str],
    test: str | None,
    *,
    unstable: Callable[[], Collection[str]],
) -> LoggedRun:
    """Return the run of `test`, or else of the file's one failing test, in `collected`'s ids.

    `unstable` gives the collected ids that differ at each collection. It is called at most once,
    and only when that could explain a missing id.
    """
    suite = LocalTests(collected, unstable, junit=report.is_dotted)
    matches_of = cache(lambda n: Matches(suite, report.sessions[n], test))
    victim = test or _only_victim(report, matches_of, collected)
    n, at = _find(report, matches_of, victim)
    session = report.sessions[n]
    attempt = None if at is None else session.results[at]
    orders = OrderReader(report, session, matches_of(n), collected)
    order = orders.before(victim, at)
    is_logged = attempt and attempt.failed and report.format != "list"

    notes = list(session.notes)
    if len(report.sessions) > 1 and report.format != "run":
        notes.append(f"{report.name} holds {len(report.sessions)} sessions; used number {n + 1}.")
    if attempt is None:
        notes.append(f"{report.name} does not mention {victim}.")
    elif attempt.outcome in ("passed", "skipped"):
        notes.append(f"{report.name} shows {victim} as {attempt.outcome}, not failed.")
    elif attempt.outcome == "rerun" and report.format == "junit":
        notes.append(f"{report.name} repeats {victim}, which is read as a failure and its rerun.")
    notes += order.doubts
    if order.dropped:
        notes.append(_dropped_note(order.dropped))
    return LoggedRun(
        victim=victim,
        before=tuple(order.tests),
        exact=not order.doubts and (attempt is not None or report.format == "list"),
        failure=attempt.failure if attempt else None,
        later=tuple(orders.later(victim, at, order)) if is_logged and at is not None else (),
        parallel=session.parallel,
        notes=tuple(notes),
        toolchain=session.toolchain,
    )


def failing_tests(report: Report, only: Only = None) -> tuple[str, ...]:
    """Return the ids as the file spells them, with the files that could not be collected."""
    tests = (without_group(each.test) for _, each in failures_in(report, only))
    files = (each.test for session in report.sessions for each in session.uncollected)
    return tuple(dict.fromkeys((*files, *tests)))


def failures_in(report: Report, only: Only = None) -> list[tuple[int, Attempt]]:
    """Return the final failures with their sessions or, if there are none, the retried ones."""
    if report.format == "list":
        return [(0, report.main.attempts[-1])]
    failures = [(n, failed) for n, each in enumerate(report.sessions) for failed in each.failures]
    if only is not None:
        return [(n, attempt) for n, attempt in failures if attempt.test in only]
    return [(n, attempt) for n, attempt in failures if attempt.outcome == "failed"] or failures


def _only_victim(report: Report, matches_of: MatchesOf, collected: Sequence[str]) -> str:
    found = {(n, attempt.test): matches_of(n)[attempt.test] for n, attempt in failures_in(report)}
    tests = list(dict.fromkeys(t for (_, test), local in found.items() for t in local or [test]))
    name_it = f"name the test: whyred diagnose TEST --from {report.name}"
    if not tests:
        context = "".join(f"\n{note}" for note in report.main.notes)
        raise UsageError(f"{report.name} names no failing test{context}", name_it)
    if len(tests) > 1:
        count = f"{len(tests):,}"
        what = f"{count} failing tests" if len(found) > 1 else f"a failure that fits {count} tests"
        first = f"one leak often breaks many, so add the first to the command: {quote(tests[0])}"
        raise UsageError(f"{report.name} holds {what}:{_listing(tests)}", first)
    if not any(found.values()):
        if report.format == "cache":  # pytest keeps a test there after it has been renamed.
            raise UsageError(
                f"{tests[0]}, the one failing test in {report.name}, is gone or not selected here",
                "run pytest again, and then whyred in the same folder",
            )
        near = nearest(tests[0], collected)
        raise UsageError(
            f"{tests[0]}, the failing test in {report.name}, was not collected here",
            f"name one of the nearest tests:{_listing(near)}"
            if near
            else "check out the commit that failed, and run whyred in that project",
        )
    return tests[0]


def _find(report: Report, matches_of: MatchesOf, victim: str) -> tuple[int, int | None]:
    """Return the index of the session to explain, and of the attempt in that session's results."""

    def places(n: int) -> list[int]:
        matches, results = matches_of(n), report.sessions[n].results
        return [at for at, attempt in enumerate(results) if victim in matches[attempt.test]]

    if report.format == "list":
        return 0, max(places(0), default=None)
    for n, session in enumerate(report.sessions):
        results = session.results
        for at in places(n) if session.failures else ():
            if results[at].failed:
                return n, at
    for n in range(len(report.sessions)):
        for at in places(n):
            return n, at
    return report.sessions.index(report.main), None


def _listing(tests: Sequence[str]) -> str:
    more = [f"and {len(tests) - _MAX_LISTED:,} more"] if len(tests) > _MAX_LISTED else []
    lines = [*tests[:_MAX_LISTED], *more]
    return "".join(f"\n  {line}" for line in lines)


def _dropped_note(dropped: Sequence[str]) -> str:
    what = "1 earlier test" if len(dropped) == 1 else f"{len(dropped):,} earlier tests"
    more = ", ..." if len(dropped) > _MAX_EXAMPLES else "."
    examples = ", ".join(dropped[:_MAX_EXAMPLES])
    why = "that the runner does not collect here with these arguments"
    return f"Left out {what} {why}: {examples}{more}"
