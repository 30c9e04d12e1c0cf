"""Masking secrets in a test's error message."""

import pytest

from whyred.core.secrets.masking import mask


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("{'api_key': 'abc', 'n': 1}", "{'api_key': ***, 'n': 1}"),
        ("assert 'ghp_0123456789abcdefgh' == ''", "assert '***' == ''"),
        ("KeyError: 'monkey' at tokenizer=3", "KeyError: 'monkey' at tokenizer=3"),
    ],
)
def test_masking(text, masked):
    assert mask(text) == masked
