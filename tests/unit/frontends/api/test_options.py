"""Merging options with the settings."""

import sys

import pytest

from whyred.frontends.api.options import make_setup, project_settings

SETTINGS = """
budget = "1m"
jobs = 3
memory-limit = "1G"
reset = "make db"
pytest-args = ["-x"]
db = "sqlite:///theirs.db"
"""


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    (tmp_path / "whyred.toml").write_text(SETTINGS)
    monkeypatch.chdir(tmp_path)


def merged(**options):
    setup = make_setup({"python": sys.executable, **options})
    return setup.budget, setup.jobs, setup.memory_limit, setup.reset, setup.arguments, setup.fork


def test_settings_fill_in_what_is_left_out_or_none():
    expected = 60, 3, 2**30, "make db", ("-x",), True
    assert merged() == expected
    assert merged(budget=None, jobs=None, memory_limit=None, reset=None) == expected
    assert project_settings()[1].db == "sqlite:///theirs.db"


def test_options_override_settings():
    found = merged(
        budget="5s", jobs=1, memory_limit="1M", reset="", pytest_args=("-q",), no_fork=True
    )
    assert found == (5, 1, 2**20, "", ("-q",), False)
    assert project_settings("ours.db")[1].db == "ours.db"
