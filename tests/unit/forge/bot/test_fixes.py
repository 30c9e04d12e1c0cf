"""Which patches become pull requests, and when an issue closes. The diagnoses here are made up."""

import json

import pytest
from repositories import FLAKE

REPLAY = {"command": "python -m pytest", "folder": ".", "document": {"format": 1}}
TESTS = "test_x", "test_y"
FILES = {"test_a.py": "def test_x(): pass\ndef test_y(): pass\n", "a.py": "1\n", "ci.yml": "1\n"}


@pytest.fixture
def stage(in_memory):
    settings = {"whyred.toml": "bot = {open-fixes = 1, proposals = false}"}
    for files in (FILES, settings):
        commit = in_memory.on_trunk(files, **dict.fromkeys(TESTS, FLAKE))
        in_memory.ci(commit, "main", **dict.fromkeys(TESTS))
    return in_memory


def diagnose(stage, test="test_x", path="a.py", old="1", *, is_verified=True, **more):
    diff = f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{test}\n"
    fields = {"fix": {"diff": diff, "verified": is_verified}, "portable_replay": REPLAY} | more
    stage.add_diagnosis(stage.tip(), test, cause="polluted", **fields)


def requests(stage):
    return json.loads(stage.git("show", f"{stage.tip('whyred/requests')}:requests.json"))


def test_few_are_open_at_once_and_a_declined_one_does_not_return(stage):
    stage.turn()
    assert requests(stage)["diagnose"] == [f"test_a.py::{test}" for test in TESTS]
    for test in TESTS:
        diagnose(stage, test)
    stage.turn()
    (first,) = stage.own("Fix")
    assert requests(stage)["diagnose"] == []
    stage.forge.edit_issue(first, first.title, first.body, is_open=False)
    for _ in range(2):
        stage.turn()
    assert [each.title[-6:] for each in stage.own("Fix")] == list(TESTS)
    assert "was declined" in stage.own("Flaky")[0].body


def test_only_a_verified_edit_of_python_files_that_fits_is_proposed(stage):
    for fields in ({"path": "ci.yml"}, {"path": "../a.py"}, {"old": "2"}, {"is_verified": False}):
        diagnose(stage, **fields)
        stage.turn()
        assert not stage.own("Fix")


def test_the_issue_is_closed_only_while_the_fix_holds(stage):
    diagnose(stage, replayed="passed")
    stage.turn()
    stage.forge.merge(stage.forge.pull(stage.own("Fix")[0].number), "squash", "Fix", "")
    for replayed, words in ((None, "closes once the replay"), ("failed", "replay still fails")):
        diagnose(stage, replayed=replayed)
        stage.turn()
        assert words in (issue := stage.own("Flaky")[0]).body and not issue.closed
        assert [each["test"] for each in requests(stage)["replay"]] == ["test_a.py::test_x"]
    diagnose(stage, replayed="passed")
    stage.turn()
    assert stage.own("Flaky")[0].closed and not requests(stage)["replay"]
    stage.forge.clock.tick(3700)
    stage.ci(stage.on_trunk(test_x=FLAKE), "main", test_x=None)
    stage.turn()
    assert not stage.own("Flaky")[0].closed and len(stage.own("Fix")) == 1
    assert "test_a.py::test_x" in requests(stage)["diagnose"]
