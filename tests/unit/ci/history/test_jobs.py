"""Patterns of job names."""

from whyred.ci.history import jobs


def test_job_patterns_take_brackets_as_text():
    assert jobs.matches("test [gpu] (2)", ["test [gpu]*"])
    assert not jobs.matches("test g", ["test [gpu]*"])
