"""Errors as people paste them."""

import pytest

from whyred.ci.history.searching import error_in
from whyred.core.secrets import masking
from whyred.reports.signatures import of_python
from whyred.reports.tracebacks import parse_failure

ERROR = "OperationalError: no such table: users"


@pytest.mark.parametrize(
    "pasted",
    [
        f"sqlite3.{ERROR}",
        f"\ufeff\x1b[1m\x1b[31mE       sqlite3.{ERROR}\x1b[0m\r\n",
        f"2026-01-02T03:04:05.678Z E   {ERROR}",
        f"FAILED tests/test_a.py::test_x[a b] - sqlite3.{ERROR}...",
        f"E   {ERROR} E   [SQL: select 1]",
        f'Traceback (most recent call last):\n  File "a", line 1, in f\n    f()\nsqlite3.{ERROR}',
        f">       f()\nE       sqlite3.{ERROR}\n\na.py:3: OperationalError",
    ],
)
def test_an_error_is_found_in_what_surrounds_it(pasted):
    assert error_in(pasted) == ERROR


@pytest.mark.parametrize("text", ["shop.prices", "E501 too long", "first line", ""])
def test_other_text_is_taken_as_it_is(text):
    assert error_in(text) == text


def test_further_lines_are_kept_without_secrets_or_locals():
    lines = [
        "E   ValueError: bad login",
        "E   with hunter2-abc-77",
        "password = 'hunter2-abc-77'",
        "name = 'a local'",
    ]
    found = of_python(parse_failure(lines))
    assert (found.message, found.more) == ("bad login", "with ***")


def test_each_line_of_a_secret_is_masked(monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "k9x2f7q1z8\nw3e4r5t6y7")
    masking.inherited.cache_clear()
    found = of_python(parse_failure(["E   ValueError: k9x2f7q1z8", "E   w3e4r5t6y7"]))
    masking.inherited.cache_clear()
    assert (found.message, found.more) == ("***", "***")


@pytest.mark.parametrize("before", ["", "bad key ", "x " * 900, "bad key\nE   "])
def test_a_secret_of_several_lines_is_not_among_the_further_lines(before):
    text = f"E   OSError: {before}-----BEGIN PRIVATE KEY-----\nE   HUSHbody\nE   HUSHmore"
    assert "HUSH" not in repr(of_python(parse_failure(text.split("\n"))))
