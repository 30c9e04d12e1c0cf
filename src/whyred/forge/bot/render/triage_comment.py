"""Render the triage comment on a pull request, and the text of its status."""

from collections.abc import Mapping

from msgspec.structs import replace

from whyred.ci.triage import render
from whyred.ci.triage.model import Triaged, short
from whyred.core.markdown import code, escaped, link
from whyred.core.setting_tables import BotRules
from whyred.core.text import count
from whyred.diagnosis.document import DiagnosisDocument
from whyred.diagnosis.render.comment import as_lines
from whyred.forge.bot.model import Assessment
from whyred.forge.model import Pull

ICONS = {
    "failure": "\N{CROSS MARK}",
    "pending": "\N{HOURGLASS WITH FLOWING SAND}",
    "success": "\N{WHITE HEAVY CHECK MARK}",
}
MOST_PENDING, MOST_NOTES = 20, 5


def headline(found: Assessment) -> str:
    counts = list(render.tally(found.triage))
    if found.waiting:
        counts.append(count(len(found.waiting), "pending job"))
    if found.state == "success":
        return f"It can merge: {', '.join(counts) or 'no failures'}."
    return f"{', '.join(counts) or 'No failures'}."


def summary(found: Assessment) -> str:
    """Return the text of the status."""
    return f"{headline(found)} {found.remark}".strip()


def comment(
    found: Assessment, diagnoses: Mapping[str, DiagnosisDocument], pull: Pull, rules: BotRules
) -> str:
    done, links = found.triage, {each.name: each.link for each in found.snapshot.checks}

    def more(failure: Triaged) -> list[str]:
        known = diagnoses.get(failure.test or "")
        return [*(as_lines(known) if known else ()), link("Its log", links.get(failure.job, ""))]

    base = f", base {code(short(done.base))}" if done.base else ""
    page = link("Details", dashboard_link(pull, rules))
    waiting = [code(name[: render.LONGEST_NAME]) for name in found.waiting[:MOST_PENDING]]
    if more_jobs := len(found.waiting[MOST_PENDING:]):
        waiting.append(f"and {more_jobs:,} more")
    parts = [
        f"## {ICONS[found.state]} {headline(found)}",
        f"Head {code(short(done.commit))}{base}. {page}".strip(),
        escaped(found.remark[:1000]),
        f"Waiting for {', '.join(waiting)}." if waiting else "",
        *(escaped(note[:1000]) for note in done.notes[:MOST_NOTES]),
    ]
    # The files that triage has read are not on the reader's machine.
    failures, retried = (
        tuple(replace(f, source="") for f in some) for some in (done.failures, done.retried)
    )
    parts += render.sections(
        replace(done, failures=failures, retried=retried), sum(map(len, parts)), more
    )
    ask = code(f"/{rules.name} help")
    footer = f"<sub>This comment is kept up to date. For commands, comment {ask}.</sub>"
    return "\n\n".join(filter(None, [*parts, footer]))


def dashboard_link(pull: Pull, rules: BotRules) -> str:
    return rules.dashboard and f"{rules.dashboard.rstrip('/')}/pull/{pull.number}"
