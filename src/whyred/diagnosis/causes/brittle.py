"""The victim fails alone, and passes after the culprits, or once they have been collected."""

from collections.abc import Callable

from whyred.diagnosis.engine import collected, orders
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import EXPECTED, POSSIBLE, REMOTE, Cause, Claim, Estimate, Search
from whyred.diagnosis.engine.order_search import OrderSearch, passes
from whyred.diagnosis.engine.orders import Found
from whyred.diagnosis.engine.proof import alone_trial, prove, the_culprits
from whyred.diagnosis.engine.screening import says_the_same

LIKELIEST = 2
LEFT_FOR_OTHERS = 1  # Trials


def searches(case: Case) -> list[Search]:
    search = OrderSearch(case, passes)

    def in_orders(estimate: Estimate, find: Callable[[], Found | None]) -> Search:
        return Search(
            lambda: estimate if case.fails_alone else None, lambda: _claim(search, find())
        )

    def above() -> Found | None:
        """Its author saw it pass in the default order, so that is where to look first."""
        case.executor.progress("it fails alone too, so looking for whatever makes it pass")
        tests = case.executor.suite.source_order
        earlier = tests[: tests.index(case.victim)] if case.victim in tests else ()
        found = orders.within(search, earlier, "after the tests above it", most_steps=1)
        return found or orders.singly(search, LIKELIEST)

    def among_all() -> Found | None:
        return orders.whole(search, search.pool, orders.ALL_OTHERS) or orders.in_reverse(search)

    def elsewhere() -> Found | None:
        """A long search pays only if other tests have been seen to affect the victim."""
        seen = (outcome.failure for _, outcome in search.other_failures)
        if all(each and case.failure and says_the_same(each, case.failure) for each in seen):
            return orders.singly(search, max(case.allowance.spare_trials - LEFT_FOR_OTHERS, 0))
        return orders.singly(search) or orders.shuffled(search)

    def needs_an_import() -> Estimate | None:
        fresh = case.known_alone
        return Estimate(EXPECTED) if case.passes_alone and fresh and fresh.failure else None

    return [
        Search(needs_an_import, lambda: _claim_files(case)),
        in_orders(Estimate(EXPECTED, 4), above),
        in_orders(Estimate(POSSIBLE, 60), among_all),
        in_orders(Estimate(REMOTE, orders.MOST_SINGLES), elsewhere),
    ]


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
