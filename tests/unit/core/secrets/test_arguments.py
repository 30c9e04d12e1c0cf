"""Masked arguments of pytest are supplied again by the user."""

import pytest

from whyred.core.errors import UsageError
from whyred.core.secrets.arguments import restored


@pytest.mark.parametrize(
    ("stored", "given", "expected"),
    [
        ("-l --token=***", "--token=x", "-l --token=x"),
        ("--token *** -k a", "--token=x", "--token=x -k a"),
        ("-o password=*** -l", "-o password=x", "-o password=x -l"),
        ("-l --token=***", "-q --token x", "-q --token x"),
        ("-l t.py::test[password=***]", "", "-l t.py::test"),
        ("-l", "-q", "-q"),
    ],
)
def test_arguments_are_restored(stored, given, expected):
    assert restored(stored.split(), given.split(), "it") == tuple(expected.split())


@pytest.mark.parametrize("given", ["", "-q", "--token=***"])
def test_a_masked_argument_must_be_supplied(given):
    with pytest.raises(UsageError, match=r"argument --token \*\*\*"):
        restored(["-l", "--token", "***"], given.split(), "it")
