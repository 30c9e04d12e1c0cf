import pytest
from shop import cart


@pytest.mark.parametrize("percent", range(0, 100, 10))
def test_discount(percent):
    assert cart.total([(100, 1)], percent) == 100 - percent
