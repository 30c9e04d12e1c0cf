"""What a session's header says."""

import pytest

from whyred.reports.console.header import read_arguments


@pytest.mark.parametrize(("source", "expected"), [("option", ("--ds=a.b",)), ("ini", ())])
def test_djangos_settings_come_from_the_header(source, expected):
    assert read_arguments([f"django: version: 5.2, settings: a.b (from {source})"]) == expected
