"""The victim fails on rows or keys that the user's database holds already."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial

from whyred.core.search.shrinking import shrink
from whyred.core.secrets.masking import mask_named
from whyred.core.text import count
from whyred.diagnosis.engine import baseline, orders
from whyred.diagnosis.engine.case import Case, ForksMislead, Unproved
from whyred.diagnosis.engine.cause import INDICATED, LIKELY, Cause, Claim, Estimate, Search
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like
from whyred.diagnosis.engine.proof import alone_trial, prove, the_culprits
from whyred.diagnosis.model import Factor, Verdict
from whyred.trials.model.data import Removal, Stored
from whyred.trials.model.trial import Failure, Trial

WITHOUT = "alone, without some stored data"
MOST_SHOWN, MOST_COLUMNS, LONGEST_VALUE, MOST_SINGLES = 3, 6, 40, 40
MOST_ALTERNATIVES = 3

Removals = tuple[Removal, ...]


def searches(case: Case) -> list[Search]:
    search = _DataSearch(case)

    def estimate() -> Estimate | None:
        uses_stored_data = case.fails_alone and case.victim in case.executor.servers.originals
        return Estimate(INDICATED, 4) if uses_stored_data else None

    # With no test to blame, a change to the code or to a package would be the better answer.
    return [
        Search(estimate, search.run),
        Search(
            lambda: Estimate(LIKELY, 10) if search.claim else None,
            lambda: search.claim and search.claim(),
        ),
    ]


class _DataSearch:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.stored: dict[str, Stored] = {}
        self.outcomes: dict[Removals, bool] = {}  # Whether it passes
        self.alternatives: list[str] = []  # The names of each set of data whose removal cures it
        self.claim: Callable[[], Claim] | None = None  # Proves it of the data itself

    def run(self) -> Claim | None:
        case, failure = self.case, self.case.failure
        listed = case.run("noting the data that it finds", Trial((case.victim,), lists_data=True))
        self.stored = {each.name: each for each in listed.stored}
        guesses, tried = case.allowance.in_time(self._guesses()), set[str]()
        # A test that counts rows passes without any one of them, but only some have a writer.
        for _ in range(MOST_ALTERNATIVES):
            if not (failure and (found := self._first(guesses))):
                return None
            removals = self._fewest_rows(shrink(found, self._first))
            if blamed := self._follow(removals, failure):
                return blamed
            tried.update(each.name for each in removals)
            guesses = case.allowance.in_time((Removal(n),) for n in self.stored if n not in tried)
        return None

    def _follow(self, removals: Removals, failure: Failure) -> Claim | None:
        case, factors = self.case, tuple(_factor(self.stored[each.name], each) for each in removals)
        names = " and ".join(factor.name for factor in factors)
        case.suspect(failure, (), f"It passed without some of what {names} held already.")
        if blamed := _find_writer(case, removals, failure):
            held = "; ".join(f"{factor.name}: {factor.fails}" for factor in factors)
            case.note(
                f"Your database holds such data already, so it also fails alone until you remove "
                f"that ({held}). We left it out of the trials' copies."
            )
        self.claim = self.claim or partial(self._prove, removals, failure, factors)
        self.alternatives.append(names)
        return blamed

    def _guesses(self) -> Iterator[Removals]:
        """The tests may need other rows of the same table, so later guesses keep the older ones."""
        stored = list(self.stored.values())
        whole = tuple(Removal(each.name) for each in stored)
        tables = [each for each in stored if each.kind == "rows"]
        others = tuple(Removal(each.name) for each in stored if each.kind != "rows")
        yield whole
        yield from ((each,) for each in whole[:MOST_SINGLES])
        for size in (1, 2, 4, 8, 16, 32):
            newest = tuple(_newest(each, size) for each in tables if each.count > size)
            yield from ((each,) for each in newest[:MOST_SINGLES])
            yield from [newest, newest + others] if newest else []

    def _first(self, candidates: Iterable[Removals]) -> Removals | None:
        trials = (
            self._trial(each) for each in candidates if each and self.outcomes.get(each, True)
        )
        with closing(self.case.run_all(WITHOUT, trials)) as results:
            for trial, outcome in results:
                self.outcomes[trial.without_data] = outcome.passed
                if outcome.passed:
                    return trial.without_data
        return None

    def _fewest_rows(self, removals: Removals) -> Removals:
        for place, removal in enumerate(removals):
            if (table := self.stored[removal.name]).kind != "rows" or table.count == 1:
                continue
            rows = removal.rows or _newest(table, table.count).rows
            first = partial(self._first_rows, removals, place)
            if rows and (removal.rows or len(rows) == table.count or first([rows])):
                removals = _with_rows(removals, place, shrink(rows[::-1], first))
        return removals

    def _first_rows(
        self, removals: Removals, place: int, candidates: Iterable[tuple[int, ...]]
    ) -> tuple[int, ...] | None:
        found = self._first(_with_rows(removals, place, rows) for rows in candidates if rows)
        return found[place].rows if found else None

    def _prove(self, removals: Removals, failure: Failure, factors: tuple[Factor, ...]) -> Claim:
        """Raise ByChance or ForksMislead if it does not hold."""
        case, green = self.case, self._trial(removals)
        red = case.executor.begun_like(Trial((case.victim,)), green)
        as_is, without = OrderSearch(case, lambda outcome: outcome.passed).weigh(
            red, green, WITHOUT
        )
        fresh = Trial((case.victim,), start="fresh", proof=True, without_data=removals)
        if not case.run(f"{WITHOUT}, in a fresh process", fresh).passed:
            raise ForksMislead
        proof = (
            f"On a copy of your data: fails {as_is.misses} of {as_is.runs}. Without that: passes "
            f"{without.hits} of {without.runs}. No test that we tried leaves such data. "
            "Confirmed in fresh processes."
        )
        if others := self.alternatives[1:]:
            case.note(f"It also passes without {' or '.join(others)} instead.")
        verdict = Verdict(CAUSE.name, failure, proof=proof, factors=factors, passing=green)
        return Claim(verdict, alone_trial(case))

    def _trial(self, removals: Removals) -> Trial:
        return Trial((self.case.victim,), without_data=removals)


def _find_writer(case: Case, removals: Removals, failure: Failure) -> Claim | None:
    """Look for a test after which it fails again. If there is one, the data stays left out."""
    executor, victim, earlier = case.executor, case.victim, case.executor.removals
    hit = case.is_the_logged_failure if case.logged else fails_like(failure)
    claim, as_things_are = None, (case.baseline, case.alone, case.log.passes)
    executor.start_without((*earlier, *removals))
    try:
        case.start_on_other_data()
        with suppress(Unproved):
            baseline.measure(case)
            search = OrderSearch(case, hit)
            found = (
                orders.whole(search, (victim,), "after itself")
                or orders.within(search, case.before, case.order_name)
                or orders.within(search, case.others, orders.ALL_OTHERS)
                or orders.singly(search, orders.LIKELIEST)
            )
            if case.passes_alone and found and (seen := search.latest.failure):
                claim = _blame(OrderSearch(case, fails_like(seen)), found, seen)
    finally:
        if not claim:
            executor.start_without(earlier)
            case.start_over()
            case.baseline, case.alone, case.log.passes = as_things_are
            case.failure = failure
    return claim


def _blame(search: OrderSearch, found: orders.Found, failure: Failure) -> Claim:
    case = search.case
    proof = prove(search, search.narrow(*found))
    if proof.culprits == (case.victim,):
        return proof.claim(case, "second-run", failure, "first run: passes", "Again: fails")
    pool = case.before if {*proof.culprits} <= {*case.before} else case.others
    among = f"{len(pool):,} {'earlier' if pool == case.before else 'other'} tests"
    then = f"After {the_culprits(proof.culprits)}: fails"
    order = pool if pool == case.before else found.cleared + found.suspects
    return proof.claim(case, "polluted", failure, "alone: passes", then, among, order=order)


def _newest(table: Stored, size: int) -> Removal:
    return Removal(table.name, tuple(range(min(size, len(table.values)))))


def _with_rows(removals: Removals, place: int, rows: tuple[int, ...]) -> Removals:
    return (*removals[:place], Removal(removals[place].name, rows), *removals[place + 1 :])


def _factor(stored: Stored, removal: Removal) -> Factor:
    if stored.kind == "key":
        return Factor(stored.name, "present", "absent")
    if stored.kind == "sequence":
        return Factor(stored.name, f"at {stored.values[0]}", "at its start")
    total = stored.count if removal.rows is None else len(removal.rows)
    places = range(len(stored.values)) if removal.rows is None else sorted(removal.rows)
    rows = [_row(stored.values[at]) for at in places[:MOST_SHOWN]] + ["..."] * (total > MOST_SHOWN)
    those = "it" if total == 1 else "them"
    return Factor(stored.name, f"{count(total, 'row')}, {', '.join(rows)}", f"without {those}")


def _row(text: str) -> str:
    values = {name: repr(value) for name, value in json.loads(text).items()}
    parts = [
        f"{name}={mask_named(name, v) if len(v) <= LONGEST_VALUE else f'<{len(v):,} characters>'}"
        for name, v in values.items()
    ]
    return f"({', '.join(parts[:MOST_COLUMNS] + ['...'] * (len(parts) > MOST_COLUMNS))})"


CAUSE = Cause(
    "stored-data",
    "{fails} on data that your database holds already.",
    "remove that data if you do not need it, or give the tests a database of their own",
    searches,
    yields_to=("change", "dependency"),
    is_flaky=False,
)
