from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from whyred.diagnosis.hunt.pairs import tuscan_row, tuscan_rows


@given(st.integers(2, 40))
@settings(derandomize=True, database=None)
def test_the_square_puts_each_test_directly_after_each_other(size):
    tests = tuple(map(str, range(size)))
    rows = [tuscan_row(tests, number) for number in range(tuscan_rows(tests))]
    assert all(sorted(row) == sorted(tests) for row in rows)
    assert len({pair for row in rows for pair in pairwise(row)}) == size * (size - 1)
