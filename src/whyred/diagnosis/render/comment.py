"""A stored diagnosis in Markdown, short enough for a comment or an issue."""

import re
from collections.abc import Callable, Iterator

from whyred.core.markdown import block, code, escaped
from whyred.core.text import printable
from whyred.diagnosis.document import CodeChangeEntry, DiagnosisDocument
from whyred.diagnosis.registry import BY_NAME
from whyred.diagnosis.render.report import VERBS

MOST, LONGEST, LONGEST_BLOCK = 5, 300, 10_000
LONGEST_REPLAY = 4000  # A longer one is left out, because a part of a command is useless.


def headline(found: DiagnosisDocument) -> str:
    """Return the rest of a sentence that starts with the test's name."""
    text = cause.headline if (cause := BY_NAME.get(found.cause)) else "{fails}."
    return text.format(fails=VERBS.get(found.symptom or "", "fails"))


def as_lines(found: DiagnosisDocument) -> list[str]:
    def named(text: str | None) -> str:
        return code((text or "")[:LONGEST])

    def at(verb: str, place: str | None) -> str:
        return f", {verb} at {named(place)}" if place else ""

    replay = found.replay_anywhere
    return [
        f"**Diagnosis:** it {headline(found)}",
        *(f"Culprit: {named(test)}" for test in found.culprits[:MOST]),
        *(f"State: {named(p.name)}{at('written', p.written_at)}" for p in found.state[:MOST]),
        *(
            f"Fails with {named(f'{each.name} {each.fails}')}{at('used', each.used_at)}"
            + (f"; passes with {named(each.passes)}" if each.passes else "")
            for each in found.factors[:MOST]
        ),
        *(_change_lines(found.change, named) if found.change else ()),
        *([f"Replay: {code(replay)}"] if 0 < len(replay) < LONGEST_REPLAY else []),
    ]


def _change_lines(change: CodeChangeEntry, named: Callable[[str], str]) -> Iterator[str]:
    commit = f"{named((change.commit or '')[:7])} {named(change.subject)}"
    yield f"Since: commit {commit}" if change.commit else "Since: uncommitted work"
    if change.lines:
        title = "This line of it" if len(change.lines) == 1 else "These lines of it"
        yield f"{title}: {', '.join(map(named, change.lines[:MOST]))}"
    # What the undo removes is what the commit wrote.
    written = re.findall(r"^-(?!-- )[ \t]*(\S.*?)\r?$", change.undo or "", re.M)
    yield from (f"Code: {named(line)}" for line in written[:MOST])


def as_section(found: DiagnosisDocument) -> str:
    parts = ["\\\n".join(as_lines(found)), escaped((found.proof or "")[:LONGEST_BLOCK])]
    if found.fix and found.fix.verified:
        parts += _diff("This patch is verified:", found.fix.diff)
    elif found.change and found.change.undo:
        parts += _diff("It passes with this undone:", found.change.undo)
    return "\n\n".join(filter(None, parts))


def _diff(title: str, diff: str) -> list[str]:
    lines = ("\t".join(map(printable, line.split("\t"))) for line in diff.splitlines())
    return [title, block("\n".join(lines), "diff")] if len(diff) < LONGEST_BLOCK else []
