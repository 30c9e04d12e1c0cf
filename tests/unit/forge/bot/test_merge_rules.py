"""What the merge rules decide, and which commits are known good."""

from whyred.ci.triage.model import Ruling, Triage, Triaged
from whyred.core.setting_tables import MergeRule, TriageRules
from whyred.forge.bot.assessment import assess, is_green
from whyred.forge.bot.merge_rules import Approval, covers, decide, waiver
from whyred.forge.model import Check, CheckSnapshot, Review


def failure(kind="new", job="test", test="a.py::t", error="KeyError: 'total'"):
    return Triaged(job, test, error, Ruling(kind, "Evidence.", "diagnose"))


def snapshot(**states):
    return CheckSnapshot(
        "c", 0, tuple(Check(1, name, state, 1, 2) for name, state in states.items())
    )


def assessed(*failures, **states):
    return assess(Triage("c", "b", ("test",), failures), snapshot(**states), TriageRules())


def answer(found, rule=None, reviews=(("reviewer", "approval"),), waived=()):
    given = [Review(user, kind, "c", 1) for user, kind in reviews]
    approval = Approval(given, "c", {"c"}, 0, "author", lambda user, _: user != "stranger")
    return decide([rule or MergeRule()], ["a.py"], approval, found, waived, is_forced=False).answer


def test_what_a_merge_waits_for_and_what_stops_it():
    green, flaky = assessed(test="passed"), assessed(failure("flaky"), test="failed")
    assert (answer(green), answer(flaky)) == ("go", "go")
    assert answer(flaky, MergeRule(excuses=False)) == "refuse"
    assert answer(green, MergeRule(required_jobs=("docs",))) == "wait"
    assert answer(assessed(failure(), test="pending")) == "wait"
    assert answer(assessed(test="passed", lint="failed")) == "refuse"
    for reviews in (
        [("author", "approval"), ("stranger", "approval")],
        [("reviewer", "approval"), ("reviewer", "dismissed")],
        [("reviewer", "approval"), ("other", "objection")],
    ):
        assert answer(green, reviews=reviews) == "refuse"


def test_a_waiver_follows_the_failure_and_not_the_job():
    waived = {waiver(failure())}
    assert answer(assessed(failure(job="test 2/2")), waived=waived) == "go"
    for other in (failure(test="a.py::u"), failure(error="OSError: full")):
        assert answer(assessed(other), waived=waived) == "refuse"


def test_paths_of_a_rule():
    rule = MergeRule(paths=("docs/", "**/*.md", "*.py", "-docs/conf.py"))
    paths = "docs/a/b.png", "a/b.md", "b.md", "a.py", "a/b.py", "docs/conf.py", "docs2/a"
    assert [covers(rule, path) for path in paths] == [True] * 4 + [False] * 3


def test_known_good_needs_a_pass_of_each_required_job():
    assert is_green(snapshot(test="passed", docs="failed"), ["test"], TriageRules())
    assert not is_green(snapshot(test="passed"), ["test", "docs"], TriageRules())
    assert not is_green(snapshot(test="passed", docs="skipped"), ["test", "docs"], TriageRules())
    for states in ({}, {"test": "skipped"}, {"test 1/2": "passed"}):
        assert not is_green(snapshot(**states), [], TriageRules())
