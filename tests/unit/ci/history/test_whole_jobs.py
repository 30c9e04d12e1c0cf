"""A job's name without its shard."""

import pytest

from whyred.ci.history import jobs


@pytest.mark.parametrize(
    ("job", "whole"),
    [
        ("unit 2/8", "unit"),
        ("test (slow, 2, 8, gpu)", "test (slow)"),
        ("test (3.12, shard 1 of 4)", "test (3.12)"),
        ("test (1/4)", "test"),
        ("test (node 18)", "test (node 18)"),
    ],
)
def test_only_shards_share_a_column(job, whole):
    assert jobs.whole(job) == whole
