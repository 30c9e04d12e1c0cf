"""How much a number of trials proves."""

from dataclasses import dataclass
from math import exp, lgamma, log, log1p

FALSE_CLAIMS = 0.001  # How often chance alone may pass `differs`, however long we look
FALSE_CLEARANCES = 0.01  # How often an order that does reproduce may miss in all its tries
CONFIDENCE = 0.95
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
    def rate(self) -> float:
        return self.hits / self.runs if self.runs else 0.0


def differs(baseline: Tally, suspect: Tally) -> bool | None:
    """Whether the suspect shows it more often than the baseline. None: more trials are needed.

    A sequential likelihood ratio test against the one common rate that fits both best. That ratio
    is bounded by a martingale, so asking after every trial does not raise the error rate.
    """
    apart = _likelihood(baseline, baseline.hits == 0, STEADY_BASELINE)
    apart += _likelihood(suspect, suspect.misses == 0, STEADY_SUSPECT)
    both = Tally(baseline.hits + suspect.hits, baseline.runs + suspect.runs)
    together = sum(count * log(count / both.runs) for count in (both.hits, both.misses) if count)
    clear_gap = suspect.rate > 2 * baseline.rate
    if clear_gap and apart - together >= -log(FALSE_CLAIMS):
        return True
    hopeless = (baseline.hits >= 4 and not clear_gap) or (suspect.runs >= 40 and not suspect.hits)
    return False if hopeless or both.runs >= MOST_RUNS else None


def tries_to_clear(known: Tally) -> int:
    """How many misses in a row clear a candidate, given the record of an order that reproduces."""
    tries, chance = 0, 1.0
    while chance > FALSE_CLEARANCES and tries < MOST_RUNS:
        chance *= (known.misses + tries + 1) / (known.runs + tries + 2)
        tries += 1
    return tries


def rate_ruled_out(runs: int) -> float:
    """The lowest rate that would most likely have shown in this many runs."""
    return float(1 - (1 - CONFIDENCE) ** (1 / runs))


def _likelihood(tally: Tally, is_steady: bool, steady_chance: float) -> float:
    """Its logarithm, when the rate is either the steady one or else anything at all."""
    anything = lgamma(tally.hits + 1) + lgamma(tally.misses + 1) - lgamma(tally.runs + 2)
    anything += log1p(-steady_chance)
    return log(steady_chance + exp(anything)) if is_steady else anything
