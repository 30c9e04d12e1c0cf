from shop import prices


def test_receipt_total():
    assert prices.label(1999) == "19.99 USD"
