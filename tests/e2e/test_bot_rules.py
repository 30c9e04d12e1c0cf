"""What the bot understands, decides and writes, without a forge."""

import re

import pytest
from markdown_it import MarkdownIt

from whyred.ci.triage.model import Ruling, Triage, Triaged
from whyred.core.setting_tables import BotRules, MergeRule, TriageRules
from whyred.diagnosis.document import DiagnosisDocument, FixEntry, LeakEntry
from whyred.forge.bot.assessment import assess, is_green
from whyred.forge.bot.merge_rules import Approval, covers, decide, waiver
from whyred.forge.bot.model import Assessment, Command
from whyred.forge.bot.parsing import parse
from whyred.forge.bot.render import issues, replies, triage_comment
from whyred.forge.model import Check, CheckSnapshot, Pull, Review

NASTY = "`` </details><img src=x> @everyone [a](http://x.invalid)\n\n# b\n/whyred merge\n```"
PULL = Pull(
    1, "", "", "author", "a" * 40, "b", "o/r", False, False, "main", "open", False, "", 0, ""
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Thanks!\r\n\r\n@Whyred merge -i\r\n", Command("merge", ignores=True)),
        ("/whyred merge -f \u201cit is down\u201d", Command("merge", "it is down")),
        ("/whyred merge -r", Command("merge", rebases=True)),
        ("/whyred rebase -b main", Command("rebase", onto="main")),
        ("/whyred revert -m 'why' -c weird", Command("revert", "why", kind="weird")),
        ("/whyred", Command("help")),
        *(
            (text, None)
            for text in (
                "> /whyred merge",
                "```\n/whyred merge\n```",
                "    /whyred merge",
                "<!--\n/whyred merge\n-->",
                "Try /whyred merge",
                "/whyred-two merge",
            )
        ),
    ],
)
def test_commands(text, expected):
    assert parse(text, "whyred") == expected


@pytest.mark.parametrize(
    "words",
    [
        "marge",
        'merge -f ""',
        "merge -i -f 'a b'",
        "revert -m a",
        "merge '",
        "merge later",
        "merge -f--",
        "merge --head=--",
    ],
)
def test_a_mistake_gets_help(words):
    found = parse(f"/whyred {words}", "whyred")
    assert found.verb == "help" and found.mistake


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


def test_what_tests_print_stays_text_and_fits():
    failures = [
        Triaged(NASTY, f"a.py::{NASTY}{n}", NASTY * 5, Ruling(kind, NASTY, "diagnose"))
        for kind in ("new", "flaky")
        for n in range(2000)
    ]
    state, fix = (LeakEntry(NASTY, written_at=NASTY),), FixEntry(NASTY, True)
    known = DiagnosisDocument(
        test=NASTY, cause=NASTY, confirmed=True, state=state, proof=NASTY, replay=NASTY, fix=fix
    )
    triage = Triage("c", "b", (NASTY,), tuple(failures), notes=(NASTY,))
    found = Assessment(triage, (NASTY,) * 100, snapshot())
    texts = [
        triage_comment.comment(found, {each.test: known for each in failures}, PULL, BotRules()),
        issues.issue([NASTY] * 2000, known, {}, {}, BotRules(), "")[1],
        issues.proposal([(NASTY, NASTY)] * 2000),
        replies.blocked(NASTY, failures, found, "c"),
        replies.usage(Command("help", mistake=NASTY), "whyred"),
    ]
    for text in texts:
        prose = re.sub(r"<code.*?</code>", "", MarkdownIt().render(text), flags=re.S)
        assert not re.search(r"<img|<a |<h1|@\w", prose) and len(text) < 65_000
        assert prose.count("<details") == prose.count("</details>")
        assert parse(text, "whyred") is None
