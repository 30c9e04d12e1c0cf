"""How much a number of trials proves."""

from dataclasses import dataclass
from math import ceil, comb, exp, lgamma, log, log1p

FALSE_CLAIMS = 0.001  # How often chance alone may pass any comparison in one diagnosis
FIRST_SHARE = 0.82  # Of that risk; it lets 11 trials prove a steady failure.
FALSE_CLEARANCES = 0.01  # How often an order that does reproduce may miss in all its tries
CONFIDENCE, Z = 0.95, 1.96
MOST_RUNS = 300  # In one comparison

# Before any trial: the chance that the baseline never shows it, and that the suspect always does
STEADY_BASELINE, STEADY_SUSPECT = 0.95, 0.6


@dataclass
class Tally:
    hits: int = 0
    runs: int = 0

    def add(self, hit: bool) -> None:
        self.hits += hit
        self.runs += 1

    @property
    def misses(self) -> int:
        return self.runs - self.hits

    @property
    def inverse(self) -> "Tally":
        return Tally(self.misses, self.runs)

    @property
    def rate(self) -> float:
        return self.hits / self.runs if self.runs else 0.0


@dataclass
class Risk:
    """Divides FALSE_CLAIMS among however many comparisons it takes to reach a claim.

    The first gets most of it, as it is usually the only one. Those after a failed one get 1/2,
    1/6, 1/12 and so on of the rest, which adds up to the whole.
    """

    passed: int = 0
    failed: int = 0

    @property
    def level(self) -> float:
        """How often chance alone may pass the next comparison."""
        if not self.failed:
            return FALSE_CLAIMS * FIRST_SHARE
        return FALSE_CLAIMS * (1 - FIRST_SHARE) / (self.failed * (self.failed + 1))

    def record(self, passed: bool) -> None:
        self.passed += passed
        self.failed += not passed


def differs(baseline: Tally, suspect: Tally, *, false_claims: float = FALSE_CLAIMS) -> bool | None:
    """Return whether the suspect hits more often than the baseline, or None to ask for more runs.

    It is a sequential likelihood ratio test against the one common rate that fits both best. That
    ratio is bounded by a martingale, so asking after every trial does not raise the error rate.
    """
    clear_gap = suspect.rate > 2 * baseline.rate
    if clear_gap and _evidence(baseline, suspect) >= -log(false_claims):
        return True
    hopeless = (baseline.hits >= 4 and not clear_gap) or (suspect.runs >= 40 and not suspect.hits)
    return False if hopeless or baseline.runs + suspect.runs >= MOST_RUNS else None


def is_higher(low: Tally, high: Tally, false_claims: float) -> bool | None:
    """Apply the same test to any two rates, and give up early on a gap too narrow to prove."""
    evidence = _evidence(low, high)
    if high.rate > low.rate and evidence >= -log(false_claims):
        return True
    runs = min(low.runs, high.runs)
    hopeless = (runs >= 4 and high.rate <= low.rate) or (runs >= 25 and evidence < 0)
    return False if hopeless or runs >= MOST_RUNS // 3 else None


def tail(seen: Tally, known: Tally) -> float:
    """Return the chance of that many hits or more, at the rate that `known` only estimates."""
    chances = (
        comb(seen.runs, hits) * exp(_beta(known.hits + hits, known.misses + seen.runs - hits))
        for hits in range(seen.hits, seen.runs + 1)
    )
    return sum(chances) / exp(_beta(known.hits, known.misses))


def interval(tally: Tally) -> tuple[float, float]:
    """Return Wilson's confidence interval for the true rate."""
    spread = Z**2
    middle, size = tally.hits + spread / 2, tally.runs + spread
    reach = (spread * (tally.hits * (1 - tally.rate) + spread / 4)) ** 0.5
    return max((middle - reach) / size, 0.0), min((middle + reach) / size, 1.0)


def runs_to_find(rate: float) -> int:
    """Return how many runs it takes to hardly ever miss something that happens at that rate."""
    return ceil(log(FALSE_CLEARANCES) / log1p(-rate))


def runs_to_call_broken(may_vary: bool) -> tuple[int, int]:
    """Return the fewest failures in a row that will do, and those wanted if there is time.

    Chance must not give them to a test that passes half the time. One that uses random numbers,
    threads or processes is held to 3 times in 10 and, given time, to 1 in 10.
    """
    rates = (0.3, 0.1) if may_vary else (0.5, 0.5)
    fewest, wanted = (ceil(log(FALSE_CLAIMS) / log1p(-rate)) for rate in rates)
    return fewest, wanted


def tries_to_clear(known: Tally) -> int:
    """Return how many misses in a row clear a candidate, given the record of one that hits."""
    tries, chance = 0, 1.0
    while chance > FALSE_CLEARANCES and tries < MOST_RUNS:
        chance *= (known.misses + tries + 1) / (known.runs + tries + 2)
        tries += 1
    return tries


def rate_ruled_out(runs: int) -> float:
    """Return the lowest rate that would most likely have shown in this many runs."""
    return float(1 - (1 - CONFIDENCE) ** (1 / runs))


def _evidence(low: Tally, high: Tally) -> float:
    """Return the logarithm of the likelihood ratio."""
    apart = _likelihood(low, low.hits == 0, STEADY_BASELINE)
    apart += _likelihood(high, high.misses == 0, STEADY_SUSPECT)
    counts, runs = (low.hits + high.hits, low.misses + high.misses), low.runs + high.runs
    return apart - sum(count * log(count / runs) for count in counts if count)


def _likelihood(tally: Tally, is_steady: bool, steady_chance: float) -> float:
    """Return the log-likelihood, when the rate is either the steady one or else anything at all."""
    anything = _beta(tally.hits, tally.misses) + log1p(-steady_chance)
    return log(steady_chance + exp(anything)) if is_steady else anything


def _beta(hits: int, misses: int) -> float:
    """Return the log of one such sequence's chance, when all rates are equally likely."""
    return lgamma(hits + 1) + lgamma(misses + 1) - lgamma(hits + misses + 2)
