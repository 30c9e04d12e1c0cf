"""Suggestions for a mistyped test id."""

import pytest

from whyred.core.suggestions import nearest


@pytest.mark.parametrize(
    ("wanted", "best"),
    [
        ("shop/test_cart.py::TestCart::test_totl", "shop/test_cart.py::TestCart::test_total"),
        ("test_total", "shop/test_cart.py::TestCart::test_total"),
        ("shop/test_cart.py::test_total", "shop/test_cart.py::TestCart::test_total"),
        ("shop/test_tax.py::test_rate", "shop/test_tax.py::test_rate[de]"),
        ("shop/test_tax.py", "shop/test_tax.py::test_rate[de]"),
        ("zebra", None),
    ],
)
def test_nearest(wanted, best):
    collected = [f"shop/test_cart.py::test_total_of_{n}" for n in range(500)]
    collected += ["shop/test_cart.py::TestCart::test_total", "shop/test_tax.py::test_rate[de]"]
    assert next(iter(nearest(wanted, collected)), None) == best
