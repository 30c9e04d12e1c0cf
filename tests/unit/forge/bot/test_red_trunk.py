"""When the bot reverts by itself, and when it must not. The diagnoses here are made up."""

import pytest

ERROR = "AssertionError: assert 5 == 0"


@pytest.fixture
def stage(in_memory):
    in_memory.on_trunk({"whyred.toml": 'bot.reverts = "merge"', "a.py": "1"}, test_x=None)
    return in_memory


def land(stage, files):
    """Merge a pull request, on whose commit trunk's CI does not run."""
    number = stage.propose(files, test_x=None)
    stage.forge.merge(stage.forge.pull(number), "squash", "Change", "")
    return number, stage.tip()


def blame(stage, commit, **changes):
    change = {"commit": commit, "lines": ["a.py:1"], "undo": "-2\n+1\n"}
    stage.add_diagnosis(stage.tip(), "test_x", **{"cause": "change", "change": change} | changes)


def break_trunk(stage):
    number, commit = land(stage, {"a.py": "2"})
    stage.on_trunk(test_x=ERROR)
    blame(stage, commit)
    return number


def run_ci_on(stage, revert, error=None):
    pull = stage.forge.pull(revert.number)
    stage.ci(pull.head, pull.branch, pull.number, test_x=error)
    stage.turn()


def test_by_default_it_is_opened_once_and_left_for_a_person(stage):
    stage.on_trunk({"whyred.toml": ""}, test_x=None)
    number = break_trunk(stage)
    stage.turn()
    (revert,) = stage.own("Revert")
    run_ci_on(stage, revert)
    assert not stage.is_merged(revert.number)
    stage.forge.edit_issue(revert, revert.title, revert.body, is_open=False)
    stage.turn()
    assert len(stage.own("Revert")) == len(stage.comments(number, "broke")) == 1


def test_a_command_takes_over_the_open_revert(stage):
    number = break_trunk(stage)
    stage.turn()
    assert "**Reverted**" in stage.command(number, 'revert -m "it broke" -c nosignal')
    stage.turn()
    (revert,) = stage.own("Revert")
    assert stage.is_merged(revert.number)


def test_it_is_not_merged_unless_it_helps_and_trunk_still_needs_it(stage):
    break_trunk(stage)
    stage.turn()
    (revert,) = stage.own("Revert")
    run_ci_on(stage, revert, ERROR)
    assert not stage.is_merged(revert.number)
    _, mend = land(stage, {"elsewhere.py": "1"})
    run_ci_on(stage, revert)
    assert not stage.is_merged(revert.number)
    stage.ci(mend, "main", test_x=None)
    stage.turn()
    (revert,) = stage.own("Revert")
    assert revert.closed and "mended" in revert.body and not stage.is_merged(revert.number)


def test_a_later_edit_of_the_same_file_is_tested_first(stage):
    number = break_trunk(stage)
    _, later = land(stage, {"a.py": "3"})
    stage.turn()
    assert "may have mended" in stage.comments(number, "broke")[0]
    stage.ci(later, "main", test_x=ERROR)
    stage.turn()
    assert "conflicts in ` a.py `" in stage.comments(number, "broke")[0] and not stage.own("Revert")


def test_it_goes_before_other_merges_and_is_tested_on_the_tip(stage):
    break_trunk(stage)
    stage.turn()
    (revert,) = stage.own("Revert")
    assert "its revert goes first" in stage.command(stage.propose(test_x=ERROR), "merge")
    tip = stage.on_trunk(test_x=ERROR)
    run_ci_on(stage, revert)
    assert not stage.is_merged(revert.number)
    run_ci_on(stage, revert)
    assert stage.git("rev-parse", f"{stage.tip()}^") == tip and stage.is_merged(revert.number)


def test_a_run_without_the_test_neither_clears_a_commit_nor_keeps_its_revert_open(stage):
    _, commit = land(stage, {"a.py": "2"})
    stage.ci(commit, "main")
    stage.on_trunk(test_x=ERROR)
    blame(stage, commit)
    stage.turn()
    assert not stage.own("Revert")[0].closed
    stage.on_trunk()
    stage.turn()
    assert stage.own("Revert")[0].closed


def test_a_revert_is_never_reverted(stage):
    tip = stage.on_trunk({"a.py": "2"}, test_x=None)
    stage.git("revert", "--no-edit", "HEAD")
    revert = stage.git("rev-parse", "HEAD")
    stage.git("switch", "--detach", tip)
    stage.git("merge", "--no-ff", "-m", "Merge it", revert)
    stage.git("push", "origin", "HEAD:main")
    stage.ci(stage.tip(), "main", test_x=ERROR)
    blame(stage, stage.tip())
    for _ in range(2):
        stage.turn()
    (issue,) = stage.own("Commit")
    assert "is a revert itself" in issue.body and not stage.own("Revert")


@pytest.mark.parametrize(
    "doubt", ["passed since", "passed on a retry", "flaky", "package", "later"]
)
def test_nobody_is_blamed_unless_ci_agrees_with_the_experiment(stage, doubt):
    number, commit = land(stage, {"a.py": "2"})
    if doubt == "passed since":
        stage.on_trunk(test_x=None)
    red = stage.on_trunk(test_x=ERROR)
    if doubt == "passed on a retry":
        stage.ci(red, "main", test_x=None)
    if doubt == "later":
        commit = stage.on_trunk({"b.py": ""}, test_x=ERROR)
    changes = {"flaky": {"change": {"commit": commit}}, "package": {"cause": "dependency"}}
    blame(stage, commit, **changes.get(doubt, {}))
    stage.turn()
    assert not (stage.own("Revert") or stage.own("Commit") or stage.comments(number, "broke"))


def test_a_diagnosis_from_a_pull_request_blames_nobody(stage):
    _, commit = land(stage, {"a.py": "2"})
    stage.on_trunk(test_x=ERROR)
    change = {"commit": commit, "undo": "-2\n+1\n"}
    stage.add_diagnosis(stage.head(stage.propose()), "test_x", cause="change", change=change)
    stage.turn()
    assert not stage.own("Revert")
