"""Render the issues about flaky tests, and the bot's own pull requests."""

import shlex
from collections.abc import Mapping, Sequence

from whyred.ci.quarantine.model import EntryStatus
from whyred.ci.trends.model import Flakiness
from whyred.ci.trends.render import in_words
from whyred.ci.triage.render import LONGEST_NAME
from whyred.core.markdown import code, escaped, link
from whyred.core.setting_tables import BotRules
from whyred.core.text import count, plain
from whyred.diagnosis.document import DiagnosisDocument
from whyred.diagnosis.render import comment

MOST_LISTED = 25


def issue(
    tests: Sequence[str],
    found: DiagnosisDocument | None,
    rates: Mapping[str, Flakiness],
    quarantined: Mapping[str, EntryStatus],
    rules: BotRules,
    cd: str,
) -> tuple[str, str]:
    """Return the title and the body. `cd` is the command that enters the first test's project."""
    others = f" and {count(len(tests) - 1, 'other')}" if len(tests) > 1 else ""
    title = f"Flaky: {plain(tests[0])[:180]}{others}".replace("@", "@\N{WORD JOINER}")
    items = [_item(test, rates.get(test), quarantined.get(test)) for test in tests[:MOST_LISTED]]
    items += _and_more(len(tests) - MOST_LISTED)
    command = code(cd + shlex.join(["whyred", "diagnose", tests[0][:1000], "--fix"]))
    advice = f"It has no diagnosis yet: {command}" if ".py::" in tests[0] else ""
    cause = comment.as_section(found) if found else advice
    page = link("All flaky tests", rules.dashboard and f"{rules.dashboard.rstrip('/')}/tests")
    footer = (
        f"<sub>This issue is kept up to date, and closes on release from quarantine. {page}</sub>"
    )
    return title, "\n\n".join(filter(None, ["\n".join(items), cause, footer]))


def closing(moved_to: str, was_quarantined: bool) -> str:
    if moved_to:
        return f"**Closed:** it has the same cause as {link('another issue', moved_to)}."
    why = "released from quarantine" if was_quarantined else "it no longer flakes"
    return f"**Closed:** {why}."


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
