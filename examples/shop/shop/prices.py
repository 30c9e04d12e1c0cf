CONFIG = {"currency": "USD", "vat": 0}


def use_currency(code: str) -> None:
    CONFIG["currency"] = code


def label(cents: int) -> str:
    return f"{cents / 100:.2f} {CONFIG['currency']}"
