"""The bot's queue, on the in-memory forge, whose CI here judges the files of each commit."""

from contextlib import suppress

import pytest

from whyred.forge.bot.queue import branches, testing

CLASH, QUEUE = "ImportError: cannot import name 'total'", "whyred/queue/main"


@pytest.fixture
def stage(in_memory, monkeypatch):
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", 300)
    in_memory.on_trunk(test_x=None)
    return in_memory


def ask(stage, *names):
    numbers = [stage.propose({name: "1"}, test_x=None) for name in names]
    for number in numbers:
        stage.say(number, "/whyred merge")
    stage.turn(numbers[0])
    return numbers


def run_ci(stage, error=None, only=""):
    """Test each new commit of the queue and trunk. `a` and `b` break each other."""
    stage.tip()
    form, count = "--format=%(refname:lstrip=3) %(objectname)", 0
    listed = stage.git(
        "for-each-ref", form, "refs/remotes/origin/main", "refs/remotes/origin/whyred"
    )
    for branch, commit in map(str.split, listed.splitlines()):
        if not stage.forge.builds.on_commit(commit) and only in ("", branch):
            clashes = {"a", "b"} <= set(stage.git("ls-tree", "--name-only", commit).split())
            assert not (clashes and branch == "main")
            is_queue = branch != "main"
            stage.ci(commit, branch, test_x=CLASH if clashes else error if is_queue else None)
            count += is_queue
    stage.turn(1)
    return count


def test_two_that_break_together_do_not_both_merge_by_default(stage):
    first, other, second, last = numbers = ask(stage, "a", "c", "b", "d")
    assert f"together with #{other}, #{second}, #{last}" in stage.replies(first)[-1]
    assert run_ci(stage) == 1 and not any(map(stage.is_merged, numbers))
    stage.lose_the_store()
    assert run_ci(stage) == 4
    assert "Not merged" in (reply := stage.replies(second)[-1]) and CLASH in reply
    assert run_ci(stage) == 1
    assert [stage.times_landed(number) for number in numbers] == [1, 1, 0, 1]
    assert "not tested" not in stage.replies(last)[-1] and not stage.tip(f"{QUEUE}-first-1")


@pytest.mark.parametrize("names", ["a", "ac"])
def test_a_flake_that_was_never_seen_before_ejects_nobody(stage, names):
    numbers = ask(stage, *names)
    run_ci(stage, "TimeoutError: no reply")
    run_ci(stage)
    assert all(map(stage.is_merged, numbers))


def test_a_cancel_or_a_push_to_trunk_makes_a_new_batch(stage):
    first, second = ask(stage, "a", "c")
    for disturb in (
        lambda: stage.say(first, "/whyred cancel"),
        lambda: stage.on_trunk(test_x=None),
    ):
        stage.ci(tested := stage.tip(QUEUE), QUEUE, test_x=None)
        disturb()
        stage.turn(first)
        assert stage.tip(QUEUE) != tested and not stage.is_merged(second)
    run_ci(stage)
    assert [stage.is_merged(first), stage.is_merged(second)] == [False, True]


def test_where_ci_does_not_run_the_reply_says_so_until_it_does(stage, monkeypatch):
    (first,) = ask(stage, "a")
    assert not stage.is_merged(first)
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", -60)
    stage.turn(first)
    assert "was not tested" in (reply := stage.replies(first)[-1]) and "whyred/queue/**" in reply
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", 300)
    assert stage.is_merged(*ask(stage, "c"))
    run_ci(stage)
    assert not stage.is_merged(*ask(stage, "d"))


def test_a_job_that_does_not_run_on_the_queues_branch_is_named(stage, monkeypatch):
    stage.status(stage.tip(), "docs", "success")
    stage.status(stage.head(number := stage.propose(test_x=None)), "docs", "success")
    stage.command(number, "merge")
    run_ci(stage)
    assert not stage.is_merged(number)
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", -60)
    stage.turn(number)
    assert "not tested by ` docs `" in stage.replies(number)[-1]


def test_a_batch_that_has_failed_never_passes_by_silence(stage, monkeypatch):
    numbers = ask(stage, "a", "b")
    run_ci(stage)
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", -60)
    monkeypatch.setattr(testing, "LONGEST_SILENCE", -60)
    stage.turn(numbers[0])
    assert not any(map(stage.is_merged, numbers))


def test_silence_passes_only_the_files_that_the_pull_requests_own_jobs_saw(stage, monkeypatch):
    ask(stage, "c")
    run_ci(stage)
    run_ci(stage)
    numbers = ask(stage, "a", "b")
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", -60)
    monkeypatch.setattr(testing, "LONGEST_SILENCE", -60)
    for number in numbers:
        stage.turn(number)
    assert list(map(stage.is_merged, numbers)) == [True, False]
    assert "CI started no job" in stage.replies(numbers[1])[-1]


def test_a_stacked_pull_request_is_tested_as_it_will_land(stage):
    first = stage.propose({"a": "1", "c": "1"}, test_x=None)
    stage.git("rm", "a")
    second = stage.propose({"b": "1"}, start="HEAD", test_x=None)
    for number in (first, second):
        stage.say(number, "/whyred merge")
    stage.turn(first)
    for _ in range(3):
        run_ci(stage)
    assert [each.result for each in stage.tickets()] == ["merged", "refused"]


def test_one_that_the_forge_delays_does_not_hold_up_the_others(stage, monkeypatch):
    stage.require("a late check")
    first, second = ask(stage, "a", "c")
    stage.status(stage.head(second), "a late check", "success")
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", -60)
    monkeypatch.setattr(testing, "LONGEST_DELAY", -60)
    run_ci(stage)
    run_ci(stage)
    run_ci(stage)
    assert "holding up the queue" in stage.replies(first)[-1] and stage.is_merged(second)


def test_the_setting_waits_for_ci_however_long(stage, monkeypatch):
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", -60)
    monkeypatch.setattr(testing, "LONGEST_SILENCE", -60)
    stage.on_trunk({"whyred.toml": "bot.test-merge = true"}, test_x=None)
    assert not stage.is_merged(*ask(stage, "a"))


def test_ci_that_runs_only_on_the_whole_batch(stage, monkeypatch):
    stage.on_trunk({"whyred.toml": "bot.test-merge = true"}, test_x=None)
    monkeypatch.setattr(branches, "CI_STARTS_WITHIN", -60)
    numbers = ask(stage, "a", "b")
    for _ in range(4):
        stage.ci(stage.tip(), "main", test_x=None)
        run_ci(stage, only=QUEUE)
    assert [each.result for each in stage.tickets()] == ["merged", "refused"]
    assert CLASH in stage.replies(numbers[1])[-1]


def test_a_merge_before_approval_waits_for_it(stage):
    number = stage.propose(is_approved=False, test_x=None)
    assert "will merge once it is approved" in stage.command(number, "merge")
    assert not stage.tip(QUEUE)
    stage.review(number)
    stage.turn(number)
    run_ci(stage)
    assert "**Merged**" in stage.replies(number)[-1]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("every", [4, 7])
def test_kills_during_a_split_lose_nobody_and_break_nothing(stage, every):
    numbers, turn, actions = ask(stage, "a", "b"), stage.turn, []

    def kill(action):
        actions.append(action)
        if not len(actions) % every:
            raise Killed

    def killed_turn(number):
        with suppress(Killed):
            turn(number, on_action=kill)
        turn(number)

    stage.turn = killed_turn
    while not all(each.result for each in stage.tickets()):
        assert len(actions) < 50
        run_ci(stage)
    assert [stage.times_landed(number) for number in numbers] == [1, 0]
