"""The bot's main paths, on the in-memory forge. tests/services runs more of them on real APIs."""

from contextlib import suppress

import pytest
from repositories import FLAKE

BROKEN, NEW = "KeyError: 'total'", "ValueError: the price is negative"


@pytest.fixture
def stage(in_memory):
    in_memory.require("whyred")
    return in_memory


def test_one_triage_comment_is_kept_up_to_date(stage):
    stage.on_trunk(test_x=BROKEN, test_y=None)
    number = stage.propose(test_x=BROKEN, test_y=NEW)
    assert stage.turn(number, "--dry-run") == ["set the status to failure", "post the triage"]
    assert not stage.bodies(number)
    stage.turn(number)
    assert "1 new failure, 1 unrelated failure" in stage.notice(number)
    assert NEW in stage.notice(number) and stage.verdict(number) == "failure"
    assert stage.turn(number) == []
    stage.push(number)
    stage.test(number, test_x=BROKEN, test_y=None)
    assert stage.turn(number) == ["set the status to pending", "update the triage"]
    assert "needs approval" in stage.notice(number)


def test_a_merge_is_refused_without_rights_or_with_a_new_failure(stage):
    stage.on_trunk(test_x=None)
    number = stage.propose(test_x=NEW)
    stage.say(number, "/whyred merge -i", "stranger")
    stage.say(number, "/whyred merge")
    stage.turn(number)
    to_stranger, to_author = stage.replies(number)
    assert "write access" in to_stranger
    assert "Not merged" in to_author and "test_x" in to_author
    assert not stage.is_merged(number)


def test_a_merge_waits_for_the_rerun_of_a_flaky_test(stage):
    for _ in range(3):
        stage.ci(stage.on_trunk(test_x=FLAKE), "main", test_x=None)
    number = stage.propose(test_x=FLAKE)
    stage.say(number, "/whyred merge")
    stage.turn()
    assert "will merge once" in stage.replies(number)[-1]
    assert stage.forge.builds.reruns == [stage.head(number)]
    stage.test(number, test_x=None)
    stage.turn(number)
    assert "**Merged**" in stage.replies(number)[-1]
    assert "Approved-by: reviewer" in stage.git("log", "-1", stage.tip())


def test_a_revert_waits_for_branch_protection_and_then_lands(stage):
    stage.command(number := stage.propose({"feature.txt": "1"}), "merge")
    stage.require("docs")
    stage.command(number, 'revert -m "it broke the docs" -c nosignal', "reviewer")
    ticket = stage.tickets()[-1]
    stage.status(ticket.candidate, "docs", "failure")
    stage.turn(number)
    assert not stage.tickets()[-1].result
    stage.status(ticket.candidate, "docs", "success")
    stage.turn(number)
    assert "**Reverted**" in stage.replies(number)[-1]
    assert "feature.txt" not in stage.git("ls-tree", stage.tip())


class Killed(BaseException):
    pass


def test_a_merge_survives_a_kill_and_a_lost_store_after_each_action(stage):
    stage.on_trunk({"whyred.toml": "bot.test-merge = false"})
    stage.say(number := stage.propose(), "/whyred merge")
    actions = []

    def kill(action):
        actions.append(action.what.split()[0])
        raise Killed

    for _ in range(4):
        with suppress(Killed):
            stage.turn(number, on_action=kill)
        stage.lose_the_store()
    assert actions == ["post", "set", "merge", "post"]
    assert stage.turn(number) == []
    progress, answer = stage.replies(number)
    assert "Merging" in progress and "**Merged**" in answer and stage.times_landed(number) == 1
