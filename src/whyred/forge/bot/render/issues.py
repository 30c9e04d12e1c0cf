"""Render the issues about flaky tests, and the bot's own pull requests."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from whyred.ci.quarantine.model import EntryStatus
from whyred.ci.trends.model import Flakiness
from whyred.ci.trends.render import in_words
from whyred.ci.triage.model import short
from whyred.ci.triage.render import LONGEST_NAME
from whyred.core.ids import function_of
from whyred.core.markdown import code, escaped, link
from whyred.core.setting_tables import BotRules
from whyred.core.text import count, plain
from whyred.diagnosis.document import DiagnosisDocument
from whyred.diagnosis.render import comment
from whyred.forge.bot.model import Diagnosed, FixStatus

MOST_LISTED = 25
FIX_STATES = {
    "open": "A fix awaits your review in #{}.",
    "declined": "The fix in #{} was declined.",
    "merged": "The fix in #{} has merged. This issue closes once the replay passes on trunk.",
    "disproved": "The fix in #{} has merged, but the replay still fails.",
    "proved": "#{} has fixed it, and the replay passes on trunk.",
}


class Facts(NamedTuple):
    """What is known of an issue's first test."""

    error: str = ""
    owners: Sequence[str] = ()
    diagnosis: DiagnosisDocument | None = None
    fix: FixStatus | None = None
    cd: str = ""  # The command that enters its project


def issue(
    tests: Sequence[str],
    facts: Facts,
    rates: Mapping[str, Flakiness],
    quarantined: Mapping[str, EntryStatus],
    rules: BotRules,
) -> tuple[str, str]:
    """Return the title and the body."""
    others = f" and {count(len(tests) - 1, 'other')}" if len(tests) > 1 else ""
    items = [_item(test, rates.get(test), quarantined.get(test)) for test in tests[:MOST_LISTED]]
    items += _and_more(len(tests) - MOST_LISTED)
    command = code(facts.cd + shlex.join(["whyred", "diagnose", tests[0][:1000], "--fix"]))
    advice = f"It has no diagnosis yet: {command}" if ".py::" in tests[0] else ""
    page = link("All flaky tests", rules.dashboard and f"{rules.dashboard.rstrip('/')}/tests")
    parts = [
        "\n".join(items),
        facts.error and f"Error: {code(facts.error[:600])}",
        _owners(facts.owners),
        FIX_STATES[facts.fix.state].format(facts.fix.pull) if facts.fix else "",
        comment.as_section(facts.diagnosis) if facts.diagnosis else advice,
        f"<sub>It is kept up to date, and closes once the test is fixed or released. {page}</sub>",
    ]
    return f"Flaky: {_in_title(tests[0])}{others}", "\n\n".join(filter(None, parts))


def closing(moved_to: str, was_quarantined: bool, fix: int | None) -> str:
    if fix:
        return f"**Closed:** {FIX_STATES['proved'].format(fix)}"
    if moved_to:
        return f"**Closed:** it has the same cause as {link('another issue', moved_to)}."
    why = "released from quarantine" if was_quarantined else "it no longer flakes"
    return f"**Closed:** {why}."


def fix_title(test: str) -> str:
    # It becomes a commit's subject, where "fix #1" in a test's name would close that issue.
    return f"Fix the flaky test {_in_title(function_of(test))}"


def fix(test: str, found: Diagnosed, issue_link: str, owners: Sequence[str]) -> str:
    see = f" See {link('its issue', issue_link)}." if issue_link else ""
    parts = [
        f"The flaky test {code(test[:LONGEST_NAME])} was diagnosed on {short(found.commit)}.{see}",
        _owners(owners),
        comment.as_section(found.document),
        "The bot will not merge this unasked. Close it to decline this patch for good.",
    ]
    return "\n\n".join(filter(None, parts))


def _in_title(test: str) -> str:
    return plain(test)[:180].replace("@", "@\N{WORD JOINER}")


def _owners(owners: Sequence[str]) -> str:
    named = (o if re.fullmatch(r"@[\w./-]+", o) else code(o[:100]) for o in owners[:MOST_LISTED])
    return f"Owner: {', '.join(named)}" if owners else ""


def proposal(changes: Sequence[tuple[str, str]]) -> str:
    most = 3 * MOST_LISTED
    items = [
        f"- {escaped(what[:100])}: {code(test[:LONGEST_NAME])}" for what, test in changes[:most]
    ]
    items += _and_more(len(changes) - most)
    listed = "\n".join(items) or "Nothing is left to change."
    return f"From the history of trunk:\n\n{listed}\n\nClose it to decline these for 30 days."


def invitation(url: str) -> str:
    opening = link("Open the pull request", url) or "Open the pull request"
    return (
        f"{opening} to accept them. The bot will open the next one itself if you turn on "
        '"Allow GitHub Actions to create and approve pull requests", or give it an App.'
    )


def _and_more(left: int) -> list[str]:
    return [f"- And {left:,} more."] if left > 0 else []


def _item(test: str, rate: Flakiness | None, status: EntryStatus | None) -> str:
    lines = [code(test[:LONGEST_NAME]), *([in_words(rate)] if rate else [])]
    if status:
        passes = f"{min(status.passes, status.needed):,} of the {status.needed:,} passes"
        state = "Its quarantine has expired" if status.state == "expired" else "In quarantine"
        lines.append(f"{state}, with {passes} for a release: {escaped(status.entry.reason[:200])}")
        if status.passes >= status.needed:
            lines.append(
                f"If no pull request proposes it, run {code('whyred quarantine release --apply')}."
            )
    return "- " + "\\\n  ".join(lines)
