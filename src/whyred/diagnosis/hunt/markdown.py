"""A hunt as Markdown and as GitHub annotations."""

import re

from whyred.core.markdown import block
from whyred.core.text import plain
from whyred.diagnosis.hunt import render
from whyred.diagnosis.hunt.model import Hunt, HuntFinding
from whyred.diagnosis.render import report
from whyred.diagnosis.render.markdown import _rows, of_diagnosis

MOST_GROUPS = 50


def of_hunt(done: Hunt) -> str:
    parts = ["## whyred hunt", render.headline(done)]
    groups = render.grouped(done.new)
    for first, *others in groups[:MOST_GROUPS]:
        also = ("Also", render.listed(tuple(each.diagnosis.test for each in others)))
        parts.append(of_diagnosis(first.diagnosis, also))
    if len(groups) > MOST_GROUPS:
        parts.append(f"And {len(groups) - MOST_GROUPS:,} more causes.")
    parts += ["### Patch", block(done.fix.diff.rstrip("\n"), "diff")] if done.fix else []
    return (
        "\n\n".join([*parts, "### The search", block(_rows(render.summary(done)), "text")]) + "\n"
    )


def annotations(done: Hunt) -> list[str]:
    return [_annotation(finding, done.folder) for finding in done.new]


def _annotation(finding: HuntFinding, folder: str) -> str:
    found, place = finding.diagnosis, finding.definition
    fields = {
        "file": folder + (place.path if place else found.test.partition("::")[0]),
        "line": str(place.line if place else 1),
        "title": f"Flaky test: {found.verdict.cause}",
    }
    rows = [*report.rows(found), ("Replay", [found.verdict.replay_anywhere])]
    message = f"{plain(found.test)} {report.headline(found.verdict)}\n{_rows(rows)}"
    listed = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in fields.items())
    return f"::error {listed}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text)
