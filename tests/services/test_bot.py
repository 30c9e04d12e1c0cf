"""The bot's commands and upkeep, on a real Gitea and on the fake GitHub."""

import re

import pytest
from repositories import FLAKE

BROKEN, NEW = "KeyError: 'total'", "ValueError: the price is negative"


def test_a_red_pull_request_is_triaged_and_only_its_own_failure_blocks(stage):
    stage.require("whyred")
    base = stage.on_trunk(test_x=BROKEN, test_y=None)
    number = stage.propose(test_x=BROKEN, test_y=NEW)
    assert stage.turn(number, "--dry-run") and not stage.comments(number, "triage")
    stage.turn(number)
    notice = stage.notice(number)
    assert "1 new failure, 1 unrelated failure" in notice and stage.verdict(number) == "failure"
    assert all(each in notice for each in (base[:8], stage.head(number)[:8], NEW, BROKEN))
    assert stage.turn(number) == []
    assert "Not merged" in (reply := stage.command(number, "merge")) and "test_y" in reply

    stage.push(number)
    stage.test(number, test_x=BROKEN, test_y=None)
    assert "approval of another commit" in stage.command(number, "merge")
    assert "needs approval" in stage.notice(number) and stage.verdict(number) == "pending"
    stage.say(number, "/whyred cancel")
    stage.review(number)
    stage.turn(number)
    assert "It can merge" in stage.notice(number) and stage.verdict(number) == "success"
    assert "**Merged**" in (reply := stage.command(number, "merge")) and "broken-trunk" in reply
    assert "Approved-by: reviewer" in stage.git("log", "-1", stage.tip())
    assert [each.result for each in stage.tickets()] == [
        "refused",
        "cancelled",
        "answered",
        "merged",
    ]
    assert stage.times_landed(number) == 1


def test_a_merge_waits_for_its_checks_and_a_push_calls_it_off(stage):
    stage.on_trunk()
    patient, pushed, cancelled = numbers = [stage.propose() for _ in range(3)]
    for number in numbers:
        stage.status(stage.head(number), "docs", "pending")
        assert "will merge once" in stage.command(number, "merge")
    assert stage.verdict(patient) == "pending"
    stage.push(pushed)
    stage.test(pushed)
    stage.review(pushed)
    stage.say(cancelled, "/whyred cancel")
    for number in numbers:
        stage.status(stage.head(number), "docs", "success")
    stage.turn()
    assert [stage.is_merged(number) for number in numbers] == [True, False, False]
    assert "head has moved" in stage.replies(pushed)[-1]


def test_a_push_is_seen_before_the_command_is_read_and_at_the_last_moment(stage):
    stage.on_trunk()
    number = stage.propose()
    stage.say(number, "/whyred merge")
    stage.push(number)
    stage.test(number)
    stage.review(number)
    stage.turn(number)
    assert "pushed after that command" in stage.replies(number)[-1]
    stage.repository.commit()
    push = f"git push -q origin HEAD:{stage.branches[number]} && sleep 3"
    stage.project.environment["BEFORE_MERGE"] = push
    stage.command(number, "merge")
    stage.until(lambda: "head has moved" in stage.replies(number)[-1])
    assert not stage.is_merged(number)


def test_a_waiver_is_for_the_failures_that_were_there(stage):
    stage.require("whyred")
    stage.on_trunk(test_x=None, test_y=None)
    number = stage.propose(test_x=NEW, test_y=None)
    stage.status(stage.head(number), "docs", "pending")
    assert "will merge once" in stage.command(number, "merge -i")
    stage.pass_time()
    stage.test(number, test_x=NEW, test_y=BROKEN)
    stage.turn(number)
    assert "test_y" in (reply := stage.replies(number)[-1]) and "test_x" not in reply
    stage.status(stage.head(number), "docs", "success")
    assert "Overridden" in stage.command(number, "merge -i") and stage.is_merged(number)


def test_force_needs_a_reason_and_an_approval_and_waits_for_nothing(stage):
    stage.require("whyred")
    stage.on_trunk(test_x=None)
    number = stage.propose(is_approved=False, test_x=NEW)
    stage.status(stage.head(number), "docs", "pending")
    assert "reason in a few words" in stage.command(number, "merge -f x")
    assert "needs approval" in stage.command(number, 'merge -f "the site is down"')
    stage.review(number)
    assert "Not awaited" in stage.command(number, 'merge -f "the site is down"')
    assert "Forced: the site is down" in stage.git("log", "-1", stage.tip())
    record = stage.tickets()[-1]
    assert "test_x" in record.overridden[0] and record.pending == ("docs",)


def test_rights_and_rules_are_trunks(stage):
    rules = '[[bot.rules]]\npaths = ["**", "-secret/"]\napprovers = ["reviewer"]\n'
    stage.on_trunk({"whyred.toml": rules})
    number = stage.propose({"whyred.toml": "[[bot.rules]]\napprovals = 0\n"}, is_approved=False)
    stage.review(number, "stranger")
    for words in ("merge", 'merge -f "let me in"', "rebase"):
        assert "write access" in stage.command(number, words, "stranger")
    assert "needs approval from reviewer" in stage.command(number, "merge")
    stage.review(number, event="REQUEST_CHANGES")
    assert "asked for changes" in stage.command(number, "merge")
    stage.review(number)
    comment = stage.say(number, "Thanks!", "reviewer")
    stage.pass_time()
    stage.ask("PATCH", f"/issues/comments/{comment['id']}", body="/whyred merge")
    stage.turn(number)
    assert "was edited" in stage.replies(number)[-1]
    assert "leaves out secret/key" in stage.command(stage.propose({"secret/key": "1"}), "merge")
    assert not any(map(stage.is_merged, stage.branches))


def test_the_forges_own_protection_holds(stage):
    stage.on_trunk()
    number = stage.propose()
    stage.require("a late check")
    assert "The forge is not ready" in stage.command(number, 'merge -f "just this once"')
    assert not stage.is_merged(number)
    stage.status(stage.head(number), "a late check", "success")
    stage.turn(number)
    assert "**Merged**" in stage.replies(number)[-1]


def test_the_status_follows_the_merge_rules(stage):
    rules = '[[bot.rules]]\npaths = ["**", "-secret/"]\nrequired-jobs = ["docs"]\nexcuses = false\n'
    stage.on_trunk({"whyred.toml": rules}, test_x=BROKEN)
    uncovered = stage.propose({"secret/key": "1"}, test_x=None)
    unexcused, early = stage.propose(test_x=BROKEN), stage.propose(test_x=None)
    stage.turn()
    for number, state, words in (
        (uncovered, "failure", "No merge rule covers"),
        (unexcused, "failure", "excuses no failure"),
        (early, "pending", "Waiting for ` docs `"),
    ):
        assert stage.verdict(number) == state and words in (notice := stage.notice(number))
        assert "It can merge" not in notice


def test_a_merge_waits_for_a_job_that_has_not_started(stage):
    stage.on_trunk({"whyred.toml": 'triage.required-jobs = ["frontend"]'})
    number = stage.propose()
    for state in ("pending", "success"):
        assert "will merge once" in stage.command(number, "merge -i")
        assert stage.verdict(number) == "pending" and "frontend" in stage.notice(number)
        stage.status(stage.head(number), "frontend", state)
    stage.turn(number)
    assert stage.is_merged(number)


def test_a_flake_is_excused_only_once_it_has_passed_on_the_head(stage):
    stage.make_flaky()
    number = stage.propose(test_x=FLAKE)
    reply = stage.command(number, "merge")
    assert not stage.is_merged(number)
    if stage.KIND == "github":
        assert "will merge once" in reply and stage.verdict(number) == "pending"
        assert stage.fake.reruns == [stage.head(number)]
    else:
        assert "A person must rerun" in reply and stage.verdict(number) == "failure"
    stage.test(number, test_x=None)
    stage.test(number, test_x=FLAKE)
    assert "**Merged**" in (reply := stage.command(number, "merge")) and "flaky" in reply


def test_a_rebase_keeps_the_approval_and_a_conflict_is_named(stage):
    stage.on_trunk({"a.txt": "1"})
    number, clashing = stage.propose(), stage.propose({"a.txt": "2"})
    good = stage.on_trunk({"a.txt": "3"})
    red = stage.on_trunk(test_x=BROKEN)
    stage.turn()
    assert "conflicts in ` a.txt `" in stage.command(clashing, "rebase")
    assert "**Rebased**" in stage.command(number, "rebase")
    assert stage.git("rev-parse", f"{stage.head(number)}^") == good
    stage.settle(stage.branches[number], number)
    assert "no branch" in stage.command(number, "rebase -b main~1")
    stage.command(number, "merge -r main")
    assert stage.git("rev-parse", f"{stage.head(number)}^") == red
    stage.until(lambda: "will merge once" in stage.replies(number)[-1])
    stage.test(number, test_x=BROKEN)
    stage.until(lambda: stage.is_merged(number))


@pytest.mark.parametrize("method", ["squash", "merge"])
def test_a_revert_and_the_way_to_land_again(stage, method):
    stage.require("whyred")
    stage.on_trunk({"whyred.toml": f'bot.method = "{method}"'})
    number = stage.propose({"feature.txt": "1"})
    revert = 'revert -m "it broke the docs" -c nosignal'
    assert "has not been merged" in stage.command(number, revert, "reviewer")
    stage.command(number, "merge")
    assert "write access" in stage.command(number, revert, "stranger")
    reply = stage.command(number, revert, "reviewer")
    assert "**Reverted**" in reply and "Revert-class: nosignal" in stage.git("log", stage.tip())
    assert "feature.txt" not in stage.git("ls-tree", stage.tip())
    assert "Nothing of it is left" in stage.command(number, revert, "reviewer")

    steps = re.search(r"```sh\n(.*)```", reply, re.S)[1]
    assert stage.project.run("sh", "-ec", steps).returncode == 0
    assert "**Merged**" in stage.command(stage.propose(start="HEAD"), "merge")
    assert "feature.txt" in stage.git("ls-tree", stage.tip())


def test_the_known_good_branch_moves_only_forward_and_only_to_green(stage):
    good = stage.on_trunk()
    red, busy = stage.on_trunk(test_x=BROKEN), stage.on_trunk()
    stage.status(busy, "docs", "pending")
    stage.turn()
    assert stage.tip("viable/strict") == good
    stage.status(busy, "docs", "success")
    stage.turn()
    assert stage.tip("viable/strict") == busy
    stage.ci(red, "main", test_x=None)
    stage.status(busy, "docs", "failure")
    stage.turn()
    assert stage.tip("viable/strict") == busy


def test_merges_at_once_are_tested_together_and_then_in_parts(stage):
    stage.project.environment["CI_STARTS_WITHIN"] = "3000"
    stage.on_trunk(test_x=None)
    numbers, queue = [stage.propose(test_x=None) for _ in range(2)], "whyred/queue/main"
    for number in numbers:
        stage.say(number, "/whyred merge")
    for bot in [stage.project.start(*stage.bot(number)) for number in numbers]:
        assert (bot.communicate(), bot.returncode)[1] == 0
    assert f"together with #{numbers[0]}" in stage.replies(numbers[1])[-1]
    stage.ci(stage.tip(queue), queue, test_x=NEW)
    stage.turn()
    assert not any(map(stage.is_merged, numbers))
    stage.ci(stage.tip(f"{queue}-first-1"), f"{queue}-first-1", test_x=None)
    stage.ci(stage.tip(queue), queue, test_x=NEW)
    stage.turn()
    assert [stage.times_landed(number) for number in numbers] == [1, 0]
    assert "Merged with its branch" in (reply := stage.replies(numbers[1])[-1]) and NEW in reply
    stage.lose_the_store()
    stage.turn(numbers[1])
    assert stage.verdict(numbers[1]) == "failure" and "can merge" not in stage.notice(numbers[1])
    stage.push(numbers[1])
    stage.test(numbers[1], test_x=None)
    stage.review(numbers[1])
    stage.turn(numbers[1])
    assert stage.verdict(numbers[1]) == "success"


def test_a_flaky_test_gets_an_issue_and_a_quarantine_and_leaves_both(stage):
    rules = 'quarantine.release-rate = 0.7\nslow = {file = "slow.json", enter = "1s"}\n'
    stage.on_trunk({"whyred.toml": rules, "test_a.py": "def test_x(): pass"}, test_x=None)
    for _ in range(3):
        stage.ci(stage.on_trunk(test_x=FLAKE), "main", test_x=None)
    stage.turn()
    title, found = "Flaky: test_a.py::test_x", stage.issues()
    assert "whyred diagnose" in found[title]["body"]
    stage.turn()  # It triages its own proposals.
    assert stage.turn() == []
    assert "test_x" in stage.git("show", f"{stage.tip('whyred/slow')}:slow.json")

    def accept():
        stage.git("push", "origin", f"{stage.tip('whyred/quarantine')}:main")
        listed = stage.git("show", f"{stage.tip()}:whyred-quarantine.toml")
        stage.ask(
            "PATCH", f"/issues/{stage.issues()['Update the quarantine']['number']}", state="closed"
        )
        stage.turn()
        return listed

    assert found[title]["html_url"] in accept()
    assert "In quarantine" in stage.issues()[title]["body"]
    for _ in range(4):
        stage.on_trunk(test_x=None)
    stage.turn()
    assert "probation-until" in accept()
    closed = stage.issues()[title]
    assert (closed["number"], closed["state"]) == (found[title]["number"], "closed")
    assert stage.turn() == []
