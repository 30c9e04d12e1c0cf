"""Amounts of memory, as flags and settings give them."""

import pytest

from whyred.core.errors import UsageError
from whyred.core.settings import parse_size

MIB = 1 << 20


@pytest.mark.parametrize("text", ["1.5G", "1,5 GB", "1536Mi", "1536 MiB"])
def test_sizes(text):
    assert parse_size(text) == 1536 * MIB


@pytest.mark.parametrize("text", ["512", "0G", "lots", "1,000M", ""])
def test_sizes_that_are_refused(text):
    with pytest.raises(UsageError, match="not an amount of memory"):
        parse_size(text)
