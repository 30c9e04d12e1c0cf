"""The bot's Markdown is safe and short enough, whatever tests print."""

import re

from markdown_it import MarkdownIt

from whyred.ci.triage.model import Ruling, Triage, Triaged
from whyred.core.setting_tables import BotRules
from whyred.diagnosis.document import CodeChangeEntry, DiagnosisDocument, FixEntry, LeakEntry
from whyred.forge.bot.model import Assessment, Breakage, Command, Diagnosed
from whyred.forge.bot.parsing import parse
from whyred.forge.bot.render import issues, red_trunk, replies, triage_comment
from whyred.forge.model import CheckSnapshot, Pull

NASTY = "`` </details><img src=x> @everyone [a](http://x.invalid)\n\n# b\n/whyred merge\n```"


PULL = Pull(
    1, "", "", "author", "a" * 40, "b", "o/r", False, False, "main", "open", False, "", 0, ""
)


def test_what_tests_print_stays_text_and_fits():
    failures = [
        Triaged(NASTY, f"a.py::{NASTY}{n}", NASTY * 5, Ruling(kind, NASTY, "diagnose"))
        for kind in ("new", "flaky")
        for n in range(2000)
    ]
    state, fix = (LeakEntry(NASTY, written_at=NASTY),), FixEntry(NASTY, True)
    known = DiagnosisDocument(
        test=NASTY,
        cause=NASTY,
        confirmed=True,
        state=state,
        proof=NASTY,
        replay=NASTY,
        fix=fix,
        change=CodeChangeEntry(NASTY, NASTY, (NASTY,), f"-{NASTY}"),
    )
    triage = Triage("c", "b", (NASTY,), tuple(failures), notes=(NASTY,))
    found = Assessment(triage, (NASTY,) * 100, CheckSnapshot("c", 0))
    texts = [
        triage_comment.comment(found, {each.test: known for each in failures}, PULL, BotRules()),
        issues.issue([NASTY] * 2000, issues.Facts(NASTY, [NASTY], known), {}, {}, BotRules())[1],
        issues.fix(NASTY, diagnosed := Diagnosed(known, "c", 0), NASTY, [NASTY]),
        red_trunk.report(Breakage("c", (NASTY,) * 20, frozenset(), diagnosed, "c"), None, ""),
        issues.proposal([(NASTY, NASTY)] * 2000),
        replies.blocked(NASTY, failures, found, "c"),
        replies.usage(Command("help", mistake=NASTY), "whyred"),
    ]
    for text in texts:
        prose = re.sub(r"<code.*?</code>", "", MarkdownIt().render(text), flags=re.S)
        assert not re.search(r"<img|<a |<h1|@\w", prose) and len(text) < 65_000
        assert prose.count("<details") == prose.count("</details>")
        assert parse(text, "whyred") is None
