"""The sample project's commits and tests, and when each test fails."""

from random import Random

from whyred.reports.contents import Entry, Signature, Status

COMMITS, HOURS_APART, SHARDS = 120, 5.5, 2
BROKEN_FOR = 5  # How many of trunk's newest commits are red
JOBS = ("linux 3.11", "linux 3.13", "macos", "windows", "postgres", "browser")
AREAS = ("cart", "checkout", "coupons", "invoices", "offers", "orders", "search", "shipping")
CASES = ("totals", "rounding", "empty", "unicode", "paging", "permissions", "export", "limits")
SUBJECTS = (
    *("Speed up {}", "Validate the input of {}", "Add tests for {}", "Log slow queries in {}"),
    *("Translate {} into Dutch", "Drop the old API of {}", "Cache {} for a minute"),
    *("Document {}", "Handle empty {}", "Add type hints to {}", "Page the list of {}"),
)
RECEIPT = "tests/test_receipts.py::test_receipt_total"
BERLIN = "tests/test_invoices.py::test_invoice_for_berlin"
PAYMENT = "tests/test_checkout.py::test_card_payment"
UPLOAD = "tests/test_images.py::test_upload_then_delete"
REFUND = "tests/test_orders.py::test_partial_refund"
REINDEX = "tests/test_search.py::test_reindex_all"
TESTS = (
    *(RECEIPT, BERLIN, PAYMENT, UPLOAD, REFUND, REINDEX),
    *(f"tests/test_{area}.py::test_{case}" for area in AREAS for case in CASES),
)
FLAKES = {  # By test: the job in which it flakes, how often, and its error
    RECEIPT: ("linux 3.13", 0.16, Signature("AssertionError", "assert '19.99 EUR' == '19.99 USD'")),
    PAYMENT: ("browser", 0.1, Signature("TimeoutError", "the button #pay never became enabled")),
    UPLOAD: ("windows", 0.05, Signature("PermissionError", "[WinError 32] logo.png is in use")),
}
BUG = Signature("IntegrityError", 'null value in column "refunded_at"', "shop/orders.py")
QUARANTINE = f"""\

[[test]]
id = "{UPLOAD}"
reason = "The thumbnailer still holds the file."
owner = "storefront"
platforms = ["windows"]
"""
SETTINGS = "quarantine.release-rate = 0.05\n"
LOG = """Collecting psycopg==3.2.3
  Downloading psycopg-3.2.3-py3-none-any.whl (197 kB)
ERROR: Could not install packages due to an OSError: [Errno 28] No space left on device
##[error]Process completed with exit code 1.
"""


def subject(age: int) -> str:
    if age == BROKEN_FOR - 1:
        return "Store the date of each refund"
    return SUBJECTS[age % len(SUBJECTS)].format(AREAS[age * 3 % len(AREAS)])


def entry(test: str, job: str, age: int, rng: Random) -> Entry:
    """Make up a test's result on the commit that is `age` commits behind trunk's newest."""
    seconds = Random(test).lognormvariate(0, 1.1) * rng.uniform(0.9, 1.15)
    memory = int(Random(test).uniform(60, 140) * rng.uniform(0.98, 1.02) * 2**20)
    if test == REINDEX:  # It grows with the catalogue.
        seconds, memory = seconds + 75 - age / 3, memory + (700 - 4 * age) * 2**20
    where, rate, flake = FLAKES.get(test, ("", 0, BUG))
    if test == REFUND and job == "postgres" and (age < BROKEN_FOR or age in (37, 38, 39, 81, 82)):
        return Entry(test, Status.FAILED, seconds, 1, True, (BUG,), memory)
    if job == where and rng.random() < rate:
        return Entry(test, Status.FLAKY, 2 * seconds, 2, True, (flake,), memory)
    return Entry(test, Status.PASSED, seconds, 1, True, (), memory)
