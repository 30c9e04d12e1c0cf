"""The measure of a test's flakiness."""

from records import FLAKE, TRUNK, flaked, ran

from whyred.ci.trends import rules
from whyred.ci.trends.model import TrunkHistory


def test_the_rate_counts_no_pass_whose_failure_it_would_not_count():
    trunk = flaked(*TRUNK.before[:15])
    changes = [ran(f"pull {n}", x=FLAKE if n % 2 else None) for n in range(30)]
    found = rules.measure("x", [*trunk, *changes], TrunkHistory(TRUNK.before))
    assert (found.failed, found.runs) == (15, 30)
