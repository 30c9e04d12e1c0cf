"""Lengths of time in flags and settings."""

import pytest

from whyred.core.errors import UsageError
from whyred.core.settings import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1,5m", 90), ("1h30m", 5400), (2.5, 2.5)]
)
def test_lengths_of_time(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5s", "1,500s", "5 days"])
def test_other_text_is_no_length_of_time(text):
    with pytest.raises(UsageError):
        parse_duration(text)
