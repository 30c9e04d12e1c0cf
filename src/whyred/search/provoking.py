"""Find the timings that make a failure more common or less, and prove it."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing
from itertools import repeat
from typing import Generic, NamedTuple, TypeVar

from whyred.search.flips import Runs
from whyred.search.odds import Tally, is_higher, tail

V = TypeVar("V", bound=Hashable)

STANDS_OUT, BLENDS_IN, LONGEST_LOOK = 0.01, 0.3, 14  # Tail chances, and runs of one timing
LOPSIDED = 0.25  # A natural rate this near to 0 or 1 can only move the other way.
MOST_MISSES = 4  # Proofs that may fail; each more would add to the false claims.
FALSE_CLAIMS = 0.0002  # In one proof


class Shift(NamedTuple, Generic[V]):
    """None stands for the natural timing."""

    low: V | None
    high: V | None


class Provoker(Generic[V]):
    def __init__(self, runs: Runs[V | None], natural: Tally) -> None:
        self.runs = runs
        self.tallies: dict[V | None, Tally] = {None: natural}  # Screening runs are left out.
        self.misses = 0

    def shifts(self, timings: Iterable[tuple[V, int]]) -> Iterator[Shift[V]]:
        """Each timing comes with the fewest runs that it deserves."""
        natural = self.tallies[None]
        unpaired: dict[bool, V] = {}  # By whether it raises the rate
        for timing, fewest in timings:
            if (raises := self._screen(timing, fewest)) is None:
                continue
            if raises in unpaired:
                yield from self._prove(unpaired)
            unpaired[raises] = timing
            # From a middling rate, opposite timings part sooner than either does from it.
            if len(unpaired) == 2 or not LOPSIDED < natural.rate < 1 - LOPSIDED:
                yield from self._prove(unpaired)
            if self.misses >= MOST_MISSES:
                return
        yield from self._prove(unpaired)

    def _screen(self, timing: V, fewest: int) -> bool | None:
        """Whether it seems to raise the rate or to lower it; None for neither."""
        natural, seen = self.tallies[None], Tally()
        rate = (natural.hits + 0.5) / (natural.runs + 1)
        with closing(self.runs(repeat(timing, max(LONGEST_LOOK, fewest)))) as results:
            for _, failed in results:
                if failed is None:
                    return None
                seen.add(failed)
                more = tail(seen.hits, seen.runs, rate) if rate < 1 - LOPSIDED else 1
                fewer = tail(seen.misses, seen.runs, 1 - rate) if rate > LOPSIDED else 1
                if min(more, fewer) < STANDS_OUT:
                    return more < fewer
                is_alike = seen.runs in (seen.hits, seen.misses) and min(more, fewer) < 1
                if seen.runs >= fewest and min(more, fewer) > BLENDS_IN and not is_alike:
                    return None
        return None

    def _prove(self, unpaired: dict[bool, V]) -> Iterator[Shift[V]]:
        if not unpaired:
            return
        shift = Shift(unpaired.pop(False, None), unpaired.pop(True, None))
        low, high = (self.tallies.setdefault(timing, Tally()) for timing in shift)

        def turns() -> Iterator[V | None]:
            counts = [low.runs, high.runs]
            while True:
                side = counts[1] <= counts[0]
                counts[side] += 1
                yield shift[side]

        with closing(self.runs(turns())) as results:
            while (verdict := is_higher(low, high, FALSE_CLAIMS)) is None:
                timing, failed = next(results)
                # Any other ending counts against the claim.
                self.tallies[timing].add(timing == shift.low if failed is None else failed)
        if verdict:
            yield shift
        else:
            self.misses += 1
