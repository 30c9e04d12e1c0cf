"""The victim passes alone, and fails after the culprits."""

from collections.abc import Callable
from functools import partial

from whyred.core.ids import Order
from whyred.diagnosis.engine import leftovers, orders, state
from whyred.diagnosis.engine.baseline import explain_disagreement
from whyred.diagnosis.engine.case import Case, FailingOrder, ForksMislead, Unproved
from whyred.diagnosis.engine.cause import (
    EXPECTED,
    LIKELY,
    POSSIBLE,
    REMOTE,
    UNLIKELY,
    Cause,
    Claim,
    Estimate,
    Search,
)
from whyred.diagnosis.engine.order_search import ManyNeeded, OrderSearch, fails_like
from whyred.diagnosis.engine.orders import Found
from whyred.diagnosis.engine.proof import Proof, prove, the_culprits
from whyred.trials.model.trial import Failure, Trial

MOST_SETS = 6


def searches(case: Case) -> list[Search]:
    finder, narrower = _Finder(case), _Narrower(case)
    pool = finder.search.pool

    def if_passing(
        likelihood: float, trials: int, times: int = 0, order: Order = ()
    ) -> Callable[[], Estimate | None]:
        """The search also runs `order` so many `times`."""

        def estimate() -> Estimate | None:
            if case.failing_order or not case.passes_alone:
                return None
            # Once it has failed with no test before it, other tests are hardly needed.
            seconds = times * case.allowance.seconds_of(order)
            return Estimate(REMOTE if case.failure else likelihood, trials, more_seconds=seconds)

        return estimate

    def in_the_given_order() -> Estimate | None:
        fails_otherwise = case.fails_alone and not case.is_the_logged_failure(case.baseline[0])
        return Estimate(EXPECTED, 2) if case.passes_alone or fails_otherwise else None

    def among_leftovers(order: Order) -> Search:
        def estimate() -> Estimate | None:
            likelihood = POSSIBLE if leftovers.may_notice(case, None) else UNLIKELY
            return if_passing(likelihood, 30, 1, order)() if order else None

        return Search(estimate, partial(finder.leftovers, order))

    return [
        Search(in_the_given_order, finder.given_order),
        Search(if_passing(LIKELY, orders.LIKELIEST), finder.likeliest),
        Search(if_passing(LIKELY, 10, 1, case.before), finder.given_order_afresh),
        Search(
            if_passing(POSSIBLE, orders.REPEATS, orders.REPEATS, case.before),
            finder.given_order_again,
        ),
        Search(if_passing(POSSIBLE, 30, 2, pool), finder.whole_suite),
        Search(if_passing(POSSIBLE, 150, 2, pool), finder.singly),
        Search(if_passing(POSSIBLE, 150, 20, pool), finder.shuffled),
        *map(among_leftovers, dict.fromkeys([case.before, pool])),
        Search(narrower.estimate, partial(narrower.run, stops_at_many=True)),
        Search(narrower.estimate, partial(narrower.run, stops_at_many=False)),
    ]


class _Finder:
    """Each method looks for an order that makes the victim fail, and leaves it on the case."""

    def __init__(self, case: Case) -> None:
        self.case, self.search = case, OrderSearch(case, case.is_the_logged_failure)
        ruled_out = set(case.later)
        self.search.pool = tuple(test for test in case.others if test not in ruled_out)
        self.has_repeated = False

    def given_order(self) -> None:
        case = self.case
        self._keep(orders.within(self.search, case.before, case.order_name), case.before)
        if case.passes_alone:
            self._settle_for_another_failure()

    def given_order_afresh(self) -> Claim | None:
        case, name = self.case, self.case.order_name
        fresh = case.run(f"{name}, in a fresh process", Trial.afresh((*case.before, case.victim)))
        if fresh.failure:
            case.suspect(fresh.failure, case.before, f"It failed once in {name}, and not again.")
            if claim := self.leftovers(case.before, fresh.failure):
                return claim
            self.given_order_again()
            if not case.failing_order:
                raise ForksMislead
        return None

    def leftovers(self, order: Order, failure: Failure | None = None) -> Claim | None:
        """Threads and garbage may act too rarely for any order to fail, so this proves them too."""
        case = self.case
        hit = fails_like(failure) if failure else case.is_the_logged_failure
        proof = leftovers.prove_among(case, order, hit)
        return proof and _claim(case, proof, order, order)

    def given_order_again(self) -> None:
        case = self.case
        if not self.has_repeated:
            self.has_repeated = True
            self._keep(orders.again(self.search, case.before, case.order_name), case.before)

    def likeliest(self) -> None:
        self._keep_other_order(orders.singly(self.search, orders.LIKELIEST))

    def whole_suite(self) -> None:
        search = self.search
        is_new = search.pool != self.case.before
        found = orders.within(search, search.pool, orders.ALL_OTHERS) if is_new else None
        self._keep_other_order(found or orders.in_reverse(search))

    def singly(self) -> None:
        self._keep_other_order(orders.singly(self.search))

    def shuffled(self) -> None:
        self._keep_other_order(orders.shuffled(self.search))
        if not self.case.lead.confirmed:
            self._settle_for_another_failure()

    def _keep_other_order(self, found: Found | None) -> None:
        """The given order is the better answer, if it fails at times too."""
        case, outcome = self.case, self.search.latest
        if found:
            self.given_order_again()
        if found and not case.failing_order:
            if case.before:
                case.note(f"It passes here in {case.order_name}, so we tried other orders.")
            self.search.latest = outcome
            self._keep(found, self.search.pool)

    def _settle_for_another_failure(self) -> None:
        """With the logged failure nowhere to be seen, take the one that we saw last."""
        if self.search.other_failures and not self.case.failing_order:
            suspects, self.search.latest = self.search.other_failures[-1]
            self._keep(Found((), suspects), self.case.before)

    def _keep(self, found: Found | None, pool: Order) -> None:
        case, failure = self.case, self.search.latest.failure
        if not (found and failure):
            return
        if not found.suspects:
            case.suspect(failure, (), "It fails at times with no test before it.")
            explain_disagreement(case, failure)
        case.suspect(failure, found.cleared + found.suspects, "It failed after these tests.")
        case.failing_order = FailingOrder(*found, failure, pool)


class _Narrower:
    """Cuts the failing order down to the culprits, and proves them."""

    def __init__(self, case: Case) -> None:
        self.case, self.is_done, self.has_tried_leftovers = case, False, False
        self.search: OrderSearch | None = None

    def estimate(self) -> Estimate | None:
        is_due = self.case.failing_order and not self.case.chance and not self.is_done
        return Estimate(EXPECTED) if is_due else None

    def run(self, *, stops_at_many: bool) -> Claim | None:
        """Cutting down an order of which many tests are needed is slow, so others try first."""
        case = self.case
        assert case.failing_order
        cleared, suspects, failure, pool = case.failing_order
        search = self.search = self.search or _search_for(case, failure)
        search.stops_at_many = stops_at_many
        try:
            proof = self._prove(
                search, *(((), search.known) if search.known else (cleared, suspects))
            )
        except ManyNeeded:
            case.needs_many_tests = True
            return None
        except _Steadied as steadied:
            proof = steadied.proof
        self.is_done = True
        if set(proof.culprits) == {case.victim}:
            return proof.claim(case, "second-run", failure, "first run: passes", "Again: fails")
        return _claim(
            case, proof, pool, pool if pool == case.before else cleared + suspects, failure
        )

    def _prove(self, search: OrderSearch, cleared: Order, suspects: Order) -> Proof:
        """A thread or garbage shows as a failure at times, or as a need for unrelated tests."""
        case = self.case
        search.on_unsteady = partial(self._blame_leftovers, search)
        if not search.stops_at_many:
            self._blame_leftovers(search)
        culprits = search.narrow(cleared, suspects)
        self.is_done, search.stops_at_many = True, False
        if culprits[1:] or (not case.quick and leftovers.may_notice(case, case.lead.failure)):
            self._blame_leftovers(search)
        try:
            proof = prove(search, culprits)
        except (Unproved, ForksMislead):
            self._blame_leftovers(search)
            raise
        if proof.after.misses:
            self._blame_leftovers(search)
        return proof

    def _blame_leftovers(self, search: OrderSearch) -> None:
        """Raise _Steadied, if those of the known failing order give its failure. It tries once."""
        if not self.has_tried_leftovers and self.case.victim not in search.known:
            self.has_tried_leftovers = True
            if proof := leftovers.prove_among(self.case, search.known, search.hit):
                raise _Steadied(proof)


class _Steadied(Exception):
    """Ends the narrowing, since threads or garbage have been proved to blame."""

    def __init__(self, proof: Proof) -> None:
        self.proof = proof


def _claim(
    case: Case, proof: Proof, pool: Order, order: Order, failure: Failure | None = None
) -> Claim:
    failure, moment = failure or proof.outcome.failure, proof.trial.conditions.leftovers_at
    assert failure

    def explain() -> None:
        if moment:
            case.note(leftovers.EXPLANATION.format(line=moment))
            case.amend(advice=leftovers.ADVICE)
        for test in proof.outcome.also_failed:
            case.note(f"{test} fails there too, and so may never reach its own clean-up.")
        if not case.quick and case.passes_alone:
            if case.allowance.seconds_of(pool) < orders.BRIEF:  # Else a checkpoint would be lost.
                state.begin_locating(case, case.lead.effects[0])
            _look_for_more_culprits(case, pool)

    case.needs_many_tests = len(proof.culprits) > 1
    return proof.claim(
        case,
        CAUSE.name,
        failure,
        "alone: passes" if case.passes_alone else "alone: fails in another way,",
        f"After {the_culprits(proof.culprits)}: fails",
        among=f"{len(pool):,} {'earlier' if pool == case.before else 'other'} tests",
        order=order,
    )._replace(explain=explain)


def _search_for(case: Case, failure: Failure) -> OrderSearch:
    search = OrderSearch(case, fails_like(failure))
    search.on_progress = lambda known: case.suspect(
        failure, known, f"It failed after {'this test' if len(known) == 1 else 'these tests'}."
    )
    return search


def _look_for_more_culprits(case: Case, pool: Order) -> None:
    """Fixing one culprit is no use while another breaks the victim too."""
    left_out = {case.victim, *case.lead.culprits}
    unfinished = "The look for further culprits was cut short."
    case.note(unfinished)
    for _ in range(MOST_SETS - 1):
        search = OrderSearch(case, lambda outcome: outcome.failure is not None)
        found = orders.within(search, pool, "without the culprits", left_out)
        if not (found and (failure := search.latest.failure)):
            break
        try:
            case.executor.warm_up()
            search = _search_for(case, failure)
            effect = prove(search, search.narrow(*found)).effect(failure)
        except (Unproved, ForksMislead):
            case.note("It also failed without the culprits, for no reason that we could prove.")
            break
        case.amend(effects=(*case.lead.effects, effect))
        left_out.update(effect.culprits)
    else:
        case.note(f"We stopped at {MOST_SETS} sets of culprits; there may be more.")
    case.notes.remove(unfinished)


CAUSE = Cause(
    "polluted",
    "{fails} because an earlier test leaves state behind.",
    "make the culprit undo its change, then run the replay",
    searches,
    yields_to=("accumulation",),
)
