"""Find the timings that make a failure more common or less, and prove it."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing
from itertools import islice, repeat
from typing import Generic, NamedTuple, TypeVar

from whyred.core.search.flips import Runs
from whyred.core.search.odds import Risk, Tally, is_higher, tail

V = TypeVar("V", bound=Hashable)

STANDS_OUT, BLENDS_IN, LONGEST_LOOK = 0.01, 0.3, 20  # Tail chances, and runs of one timing
LOPSIDED = 0.25  # A natural rate this near to 0 or 1 can only move the other way.
NAMED = 0.002  # The tail chance at which one of two timings is named
PARTNERS = 8  # Timings among which to look for an opposite one
MOST_MISSES = 4  # Proofs that may fail before we give up


class Shift(NamedTuple, Generic[V]):
    """None stands for the natural timing."""

    low: V | None
    high: V | None


class RateSearch(Generic[V]):
    def __init__(self, runs: Runs[V | None], natural: Tally, risk: Risk) -> None:
        self.runs, self.risk = runs, risk
        self.tallies: dict[V | None, Tally] = {None: natural}  # Screening runs are left out.
        self.misses = 0

    def shifts(self, timings: Iterable[tuple[V, int]]) -> Iterator[Shift[V]]:
        """Each timing comes with the fewest runs that it deserves."""
        timings = iter(timings)
        for timing, fewest in timings:
            rate = self.tallies[None].rate
            ways = (
                {True} if rate <= LOPSIDED else {False} if rate >= 1 - LOPSIDED else {True, False}
            )
            if (raises := self._stands_out(timing, Tally(), ways, fewest)) is None:
                continue
            opposite = None
            if len(ways) == 2:  # Opposite timings part much sooner than one does from the middle.
                others = (other for other, _ in islice(timings, PARTNERS))
                fitting = (
                    o for o in others if self._stands_out(o, Tally(), {not raises}) is not None
                )
                opposite = next(fitting, None)
            if shift := self._prove(Shift(opposite, timing) if raises else Shift(timing, opposite)):
                yield shift
            else:
                self.misses += 1
            if self.misses >= MOST_MISSES:
                return

    def _stands_out(
        self, timing: V, seen: Tally, ways: set[bool], fewest: int = 1, level: float = STANDS_OUT
    ) -> bool | None:
        """Return True if it seems to raise the rate, False if to lower it, or else None."""
        natural = self.tallies[None]
        with closing(self.runs(repeat(timing))) as results:
            while True:
                tails = {
                    way: tail(seen, natural) if way else tail(seen.inverse, natural.inverse)
                    for way in ways
                }
                raises = min(tails, key=tails.__getitem__)
                if tails[raises] < level:
                    return raises
                is_alike = seen.runs == (seen.hits if raises else seen.misses)
                blends_in = seen.runs >= fewest and tails[raises] > BLENDS_IN and not is_alike
                if blends_in or seen.runs >= LONGEST_LOOK or (failed := next(results)[1]) is None:
                    return None
                seen.add(failed)

    def _prove(self, shift: Shift[V]) -> Shift[V] | None:
        """Prove it with new runs. Only one of two timings may cause the gap, so check each."""
        if not self._differ(shift):
            return None
        if shift.low is None or shift.high is None:
            return shift
        low, high = (
            timing
            if self._stands_out(timing, self.tallies[timing], {way}, level=NAMED) is way
            else None
            for timing, way in ((shift.low, False), (shift.high, True))
        )
        return None if low is high else Shift(low, high)

    def _differ(self, shift: Shift[V]) -> bool:
        low, high = (self.tallies.setdefault(timing, Tally()) for timing in shift)

        def turns() -> Iterator[V | None]:
            counts = [low.runs, high.runs]
            while True:
                side = counts[1] <= counts[0]
                counts[side] += 1
                yield shift[side]

        with closing(self.runs(turns())) as results:
            while (verdict := is_higher(low, high, self.risk.level)) is None:
                timing, failed = next(results)
                # Any other ending counts against the claim.
                self.tallies[timing].add(timing == shift.low if failed is None else failed)
        self.risk.record(verdict)
        return verdict
