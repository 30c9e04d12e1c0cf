from shop import cart, prices


def test_invoice_for_boston():
    assert prices.label(cart.total([(500, 2)])).startswith("10.00")


def test_invoice_for_berlin():
    prices.use_currency("EUR")
    assert prices.label(cart.total([(500, 2)])) == "10.00 EUR"


def test_empty_invoice():
    assert cart.total([]) == 0
