from itertools import islice

import pytest

from whyred.core.search.turns import in_turns


@pytest.mark.parametrize("period", range(2, 9))
def test_no_periodic_failure_falls_on_one_side(period):
    sides = list(islice(in_turns("red", "green"), 64))
    assert sides.count("red") == 32 and sides[13] == "green"
    assert all(set(sides[start::period]) == {"red", "green"} for start in range(period))
