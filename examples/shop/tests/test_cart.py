import pytest
from shop import cart


@pytest.mark.parametrize("quantity", range(12))
def test_total(quantity):
    assert cart.total([(250, quantity)]) == 250 * quantity
