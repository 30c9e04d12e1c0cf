"""How often a test must fail before `run` stops trying it."""

from whyred.core.search import odds
from whyred.reports.run_record import Precedent

MOST_RETRIES = 30  # For a known flake, unless the user asks for more
FEWEST_REPEATS, MOST_REPEATS = 3, 10  # Each of them can take as long as the run itself.


def retries(asked: int, known: Precedent) -> int:
    """Return how often to run a failing test alone. A known flake gets more than was asked."""
    if not known.failed or known.is_broken:
        return asked
    return max(asked, _to_rule_out_chance(known, MOST_RETRIES) or MOST_RETRIES)


def repeats(known: Precedent) -> int:
    """Return how often a test that passes alone must fail again in its own order."""
    if known.is_broken:
        return 1
    needed = _to_rule_out_chance(known, MOST_REPEATS) if known.failed else None
    return max(FEWEST_REPEATS, needed or 0)


def _to_rule_out_chance(known: Precedent, most: int) -> int | None:
    """Return the failures that must follow the first, or None if `most` would prove nothing."""
    rate = odds.Tally(known.failed, known.runs)
    chances = (
        (more, odds.tail(odds.Tally(more + 1, more + 1), rate)) for more in range(1, most + 1)
    )
    return next((more for more, chance in chances if chance < odds.FALSE_CLAIMS), None)
