"""The file behind an argument of `sqlite3.connect`, which must be backed up."""

import pytest

from whyred.probe.audit import sqlite_file


@pytest.mark.parametrize(
    ("given", "file"),
    [
        ("my%20shop.db", "my%20shop.db"),
        ("file:my%20shop.db?mode=rw", "my shop.db"),
        ("file://localhost/data/shop.db#part", "/data/shop.db"),
        ("file:shop?mode=memory", ""),
        ("file::memory:", ""),
    ],
)
def test_names_and_uris(given, file):
    assert sqlite_file(given) == file
