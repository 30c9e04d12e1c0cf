"""Markdown and GitHub annotations, in which a test's name or message stays text."""

import re
from urllib.parse import quote

from whyred.model.diagnosis import Diagnosis
from whyred.model.hunts import Finding, Hunt
from whyred.render import diagnosis, hunt
from whyred.render.text import Row, plain

MOST_GROUPS = 50


def of_hunt(done: Hunt) -> str:
    parts = ["## whyred hunt", hunt.headline(done)]
    groups = hunt.grouped(done.new)
    for first, *others in groups[:MOST_GROUPS]:
        also = ("Also", hunt.listed(tuple(each.diagnosis.test for each in others)))
        parts.append(of_diagnosis(first.diagnosis, also))
    parts += [f"And {len(groups) - MOST_GROUPS:,} more causes."] * (len(groups) > MOST_GROUPS)
    parts += ["### Patch", block(done.fix.diff.rstrip("\n"), "diff")] if done.fix else []
    return "\n\n".join([*parts, "### The search", block(_rows(hunt.summary(done)), "text")]) + "\n"


def of_diagnosis(found: Diagnosis, *more: Row) -> str:
    parts = [
        f"### {code(found.test)} {diagnosis.headline(found.verdict)}",
        block(_rows([*diagnosis.rows(found), *more]), "text"),
        found.verdict.replay and block(plain(found.verdict.replay), "sh"),
    ]
    return "\n\n".join(filter(None, parts))


def annotations(done: Hunt) -> list[str]:
    return [_annotation(finding, done.folder) for finding in done.new]


def code(text: str) -> str:
    fence = _fence(text, 1)
    return f"{fence} {plain(text)} {fence}"


def escaped(text: str) -> str:
    """Prose that may quote a name. It can hold no markup, link or mention."""
    text = re.sub(r"[\\`*_\[\]<>~|$&!]|^[#+=-]", r"\\\g<0>", plain(text))
    return re.sub(r"[@#:](?=\S)|(?<=www)\.", "\\g<0>\N{WORD JOINER}", text)


def link(text: str, url: str) -> str:
    """Nothing, unless it leads to a web page."""
    is_web = url.startswith(("https://", "http://")) and len(url) < 1000
    return f"[{text}]({quote(url, safe=':/?#&=%+,;', errors='replace')})" if is_web else ""


def block(text: str, language: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _rows(rows: list[Row]) -> str:
    return "\n".join(
        f"{'' if index else label:9}{plain(value)}"
        for label, values in rows
        for index, value in enumerate(values)
    )


def _annotation(finding: Finding, folder: str) -> str:
    found, place = finding.diagnosis, finding.definition
    fields = {
        "file": folder + (place.path if place else found.test.partition("::")[0]),
        "line": str(place.line if place else 1),
        "title": f"Flaky test: {found.verdict.cause}",
    }
    rows = [*diagnosis.rows(found), ("Replay", [found.verdict.replay or ""])]
    message = f"{plain(found.test)} {diagnosis.headline(found.verdict)}\n{_rows(rows)}"
    listed = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in fields.items())
    return f"::error {listed}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text)
