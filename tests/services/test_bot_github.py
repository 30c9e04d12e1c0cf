"""The bot, where GitHub differs from Gitea: reruns, its merge queue, and its defaults."""

import pytest
from repositories import FLAKE

pytestmark = pytest.mark.github
NEW = "ValueError: the price is negative"


def test_a_flake_that_never_passes_is_rerun_three_times_and_not_merged(on_github):
    stage = on_github
    stage.make_flaky()
    number = stage.propose(test_x=FLAKE)
    stage.say(number, "/whyred merge")
    for _ in range(3):
        assert "rerun CI / test" in stage.turn(number)
        stage.test(number, test_x=FLAKE)
    stage.turn(number)
    assert len(stage.fake.reruns) == 3 and stage.verdict(number) == "failure"
    assert "A person must rerun" in stage.replies(number)[-1] and not stage.is_merged(number)
    assert "Overridden" in stage.command(number, "merge -i") and stage.is_merged(number)


def test_a_token_that_may_not_rerun_leaves_it_to_a_person(on_github):
    on_github.make_flaky()
    number = on_github.propose(test_x=FLAKE)
    run = on_github.fake.lists["/actions/runs"][0]
    on_github.fake.failures[f"/actions/runs/{run['id']}/rerun-failed-jobs"] = [(403, {})]
    on_github.turn(number)
    assert "A person must rerun" in on_github.notice(number)
    assert on_github.verdict(number) == "failure"


def test_an_excused_failure_does_not_excuse_the_job_that_it_held_back(on_github):
    stage, fake = on_github, on_github.fake
    stage.on_trunk({"whyred.toml": 'triage.required-jobs = ["CI / frontend"]'}, test_x=NEW)
    number = stage.propose(test_x=NEW)
    jobs = fake.lists[f"/actions/runs/{fake.lists['/actions/runs'][0]['id']}/jobs"]
    jobs.append(jobs[0] | {"id": next(fake.ids), "name": "frontend", "conclusion": "skipped"})
    assert "unknown: CI / frontend" in stage.command(number, "merge")
    assert "**Merged**" in stage.command(number, "merge -i")


@pytest.fixture
def queued(on_github):
    on_github.require("whyred")
    on_github.fake.has_queue = True
    on_github.on_trunk(test_x=None)
    return on_github


def run_queue(stage, number, **tests):
    """Let CI end on that entry, and GitHub act on the status that the bot then sets."""
    commit = stage.tip(branch := stage.fake.queue[number])
    stage.turn(number)
    assert stage.verdict_on(commit) == "pending"
    stage.ci(commit, branch, **tests)
    stage.turn(number)
    stage.fake.move_queue()
    stage.turn(number)


def test_an_entry_that_a_person_queued_gets_the_status(queued):
    queued.fake.enqueue(number := queued.propose(test_x=None))
    run_queue(queued, number, test_x=None)
    assert queued.is_merged(number)


def test_a_merge_goes_through_the_queue_with_its_waivers(queued):
    number = queued.propose(test_x=NEW)
    assert "in the forge's merge queue" in queued.command(number, "merge -i")
    assert queued.verdict(number) == "success"
    run_queue(queued, number, test_x=NEW)
    assert "**Merged**" in queued.replies(number)[-1] and queued.times_landed(number) == 1

    queued.command(number, 'revert -m "it broke" -c weird')
    queued.turn()
    queued.fake.move_queue()
    queued.turn(number)
    assert "**Reverted**" in queued.replies(number)[-1]


def test_what_the_queue_rejects_is_not_green_and_a_cancel_leaves_it(queued):
    number = queued.propose(test_x=None)
    queued.command(number, "merge")
    run_queue(queued, number, test_x=NEW)
    assert "taken out of" in queued.replies(number)[-1] and queued.verdict(number) == "failure"
    queued.command(number, "merge")
    assert number in queued.fake.queue
    queued.command(number, "cancel")
    assert not queued.fake.queue and not queued.is_merged(number)


def test_a_required_check_that_has_failed_ends_the_merge(on_github):
    number = on_github.propose()
    on_github.require("other")
    on_github.status(on_github.head(number), "other", "failure")
    assert "The forge refused" in on_github.command(number, 'merge -f "just this once"')
    assert on_github.verdict(number) == "failure"


@pytest.mark.parametrize("shows_activity", [True, False])
def test_an_approval_does_not_follow_update_branch(on_github, shows_activity):
    number, on_github.fake.shows_activity = on_github.propose(), shows_activity
    on_github.on_trunk()
    on_github.fake.update_branch(number)
    on_github.test(number)
    merge = f"merge --head {on_github.head(number)}"
    assert "approval of another commit" in on_github.command(number, merge)
    on_github.review(number)
    assert "**Merged**" in on_github.command(number, merge)


def test_an_approval_does_not_follow_an_automatic_change_of_target(on_github):
    number = on_github.propose()
    on_github.fake.retarget(number, "main", "automatic_base_change_succeeded")
    assert "for another branch" in on_github.command(number, "merge")


def test_without_the_right_to_open_pull_requests_it_links_to_its_branch(on_github):
    stage = on_github
    stage.on_trunk({"test_a.py": "def test_x(): pass"})
    stage.command(number := stage.propose(), "merge")
    stage.fake.may_open_pulls = False
    stage.make_flaky()
    proposal = stage.issues()["Update the quarantine"]
    assert "/compare/main...whyred/quarantine" in proposal["body"]
    assert stage.turn() == []
    reply = stage.command(number, 'revert -m "it broke" -c weird')
    assert "/compare/main...whyred/revert-" in reply
