"""The victim fails alone, and passes after the culprits, or once they have been collected."""

from collections.abc import Callable

from whyred.core.ids import Order
from whyred.diagnosis.engine import collected, orders
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import (
    EXPECTED,
    LIKELY,
    POSSIBLE,
    REMOTE,
    Cause,
    Claim,
    Estimate,
    Search,
)
from whyred.diagnosis.engine.order_search import OrderSearch, passes
from whyred.diagnosis.engine.orders import Found
from whyred.diagnosis.engine.proof import alone_trial, prove, the_culprits
from whyred.diagnosis.engine.screening import says_the_same
from whyred.trials.model.trial import Outcome, Trial

ABOVE, EACH = "after the tests above it", "after each of the other tests"
LIKELIEST = 2
LEFT_FOR_OTHERS = 1  # Trials


def searches(case: Case) -> list[Search]:
    search = OrderSearch(case, passes)

    tests = case.executor.suite.source_order
    # Its author saw it pass in the default order, so that is where to look first.
    above = tests[: tests.index(case.victim)] if case.victim in tests else ()

    def if_failing(
        likelihood: float, trials: int, order: Order, find: Callable[[], Found | None]
    ) -> Search:
        def estimate() -> Estimate | None:
            if not case.fails_alone:
                return None
            return Estimate(likelihood, trials, more_seconds=case.allowance.seconds_of(order))

        return Search(estimate, lambda: _claim(search, find()))

    def nearby() -> Found | None:
        case.executor.progress("it fails alone too, so looking for whatever makes it pass")
        found = orders.quickly(search, above, ABOVE) if above else None
        is_ranked = len(search.misses) > 1
        return found or (None if is_ranked else orders.singly(search, LIKELIEST))

    def among_all() -> Found | None:
        return orders.whole(search, search.pool, orders.ALL_OTHERS) or orders.in_reverse(search)

    def elsewhere() -> Found | None:
        """A long search pays only if other tests have been seen to affect the victim."""
        seen = (outcome.failure for _, outcome in search.other_failures)
        if not all(each and says_the_same(case, each) for each in seen):
            return orders.singly(search) or orders.shuffled(search)
        if case.failure and case.failure.symptom == "failure":
            return _after_each_in_one_trial(search)
        # A crash or a hang would end that trial at once.
        return orders.singly(search, max(case.allowance.spare_trials - LEFT_FOR_OTHERS, 0))

    def needs_an_import() -> Estimate | None:
        fresh = case.known_alone
        return Estimate(EXPECTED) if case.passes_alone and fresh and fresh.failure else None

    return [
        Search(needs_an_import, lambda: _claim_files(case)),
        if_failing(EXPECTED, 4, (), nearby),
        if_failing(LIKELY, 3, above, lambda: orders.in_growing_steps(search, above, ABOVE)),
        if_failing(POSSIBLE, 60, search.pool * 2, among_all),
        if_failing(REMOTE, orders.MOST_SINGLES, search.pool * 2, elsewhere),
    ]


def _after_each_in_one_trial(search: OrderSearch) -> Found | None:
    """Find a test whose set-up the next one undoes, which no order of whole suites would show."""
    case = search.case
    most = min(orders.MOST_SINGLES, case.allowance.trials_in_turn("collected") // 4)
    if not (tests := case.ranked(search.pool)[:most]):
        return None
    trial = Trial(tuple(each for test in tests for each in (test, case.victim)), reports_all=True)
    outcome = case.executor.run(trial)
    place = next((n for n, r in enumerate(outcome.results[1::2]) if r.status == "passed"), None)
    case.log.add(EACH, trial, outcome if place is None else Outcome("passed"))
    if place is None:
        return None
    return orders.whole(search, (tests[place],), EACH) or orders.whole(
        search, tests[: place + 1], EACH
    )


def _claim(search: OrderSearch, found: Found | None) -> Claim | None:
    case, failure = search.case, search.case.failure
    if not (found and failure):
        return None
    lead = "It fails alone, but passed after these tests."
    search.on_progress = lambda known: case.suspect(failure, known, lead)
    proof = prove(search, search.narrow(*found))
    then, among = (
        f"After {the_culprits(proof.culprits)}: passes",
        f"{len(case.others):,} other tests",
    )
    return proof.claim(
        case, CAUSE.name, failure, "alone: fails", then, among, red=alone_trial(case)
    )


def _claim_files(case: Case) -> Claim | None:
    failure = case.alone.failure
    if not (failure and (proof := collected.find_files(case, passes, failure))):
        return None
    then, among = "With that collected too, but not run: passes", collected.among(case)
    return proof.claim(
        case, CAUSE.name, failure, "alone: fails", then, among, red=alone_trial(case)
    )


CAUSE = Cause(
    "brittle",
    "{fails} because it relies on set-up that is not its own.",
    "give the test that set-up itself, then run the replay",
    searches,
)
