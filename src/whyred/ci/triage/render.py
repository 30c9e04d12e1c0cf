"""Render a triage as text, as JSON, and as Markdown for a pull request or job summary."""

import shlex
from collections import Counter
from collections.abc import Callable
from itertools import groupby
from typing import Any

from whyred.ci.render import more_line
from whyred.ci.triage.model import Class, Ruling, Step, Triage, Triaged, short
from whyred.core.markdown import code, escaped
from whyred.core.text import Row, count, plain, styled, table, wrapped

MOST_SHOWN = 30  # Failures of one class, in a terminal
LONGEST_MARKDOWN, LONGEST_NAME = 60_000, 300  # A comment on GitHub holds 65,536 characters.
TITLES: dict[Class, str] = {
    "new": "New: not seen without this change",
    "unknown": "Unknown: not enough evidence",
    "cancelled": "Cancelled",
    "infra": "Infrastructure",
    "broken-trunk": "Already broken on trunk",
    "flaky": "Flaky on trunk",
    "quarantined": "Quarantined",
    "unstable": "In an unstable job",
}
NOUNS: dict[Class, str] = {
    "new": "new failure",
    "unknown": "unknown failure",
    "cancelled": "cancelled job",
    "infra": "infrastructure failure",
}
ADVICE: dict[Step, str] = {
    "diagnose": "look into the failure",
    "fix": "fix the change",
    "rebase": "rebase",
    "await": "fix trunk, or wait until it is fixed",
    "retry": "retry the job, and ingest its reports",
    "rerun": "retry the job, or run it on the base",
    "fetch": "fetch trunk's history, or pass --base",
    "ingest": "ingest the job's reports, or run it",
    "restore": "find out why they did not run; a file may have failed to load",
    "none": "",
}


def headline(done: Triage) -> str:
    if not done.jobs:
        return "No job has reported."
    told = ", ".join(tally(done))
    if done.blocks:
        return f"{told}."
    return f"Nothing blocks: {told}." if told else f"No failures in {count(len(done.jobs), 'job')}."


def tally(done: Triage) -> list[str]:
    nouns = Counter(_noun(each.ruling) for each in done.failures)
    return [count(number, noun) for noun, number in nouns.items()]


def _noun(ruling: Ruling) -> str:
    if ruling.kind == "quarantined" and ruling.step == "diagnose":
        return "new but quarantined failure"
    return NOUNS.get(ruling.kind, "unrelated failure")


def command(failure: Triaged) -> str | None:
    """Return the command to run next, if any. Only pytest's tests can be diagnosed or rerun."""
    if not (failure.test and ".py::" in failure.test):
        return None
    if failure.ruling.step == "rerun":
        return f"{failure.cd}whyred triage --rerun"
    source = failure.source if "!" not in failure.source.replace("standard input", "!") else ""
    test = f"./{failure.test}" if failure.test.startswith("-") else failure.test
    words = ["whyred", "diagnose", test, *(["--from", source] if source else [])]
    return failure.cd + shlex.join(words) if failure.ruling.step == "diagnose" else None


def next_step(failure: Triaged) -> str:
    return command(failure) or ADVICE[failure.ruling.step]


def as_text(done: Triage) -> str:
    base = f", base {short(done.base)}" if done.base else ""
    colour = "red" if done.blocks else "green"
    parts = [
        f"{styled(headline(done), colour=colour, bold=True)} "
        + plain(f"Commit {short(done.commit)}{base}.")
    ]
    for kind, failures in _by_class(done):
        parts.append(styled(TITLES[kind], bold=True))
        parts += [
            f"{plain(_subject(each))}\n{table(_rows(each))}" for each in failures[:MOST_SHOWN]
        ]
        parts += more_line(len(failures) - MOST_SHOWN, "And {} more; --json lists all.")
    retried = [f"{each.test}   in {each.job}{_novelty(each)}" for each in done.retried[:MOST_SHOWN]]
    notes = [line for note in done.notes for line in wrapped(note)]
    return "\n\n".join(filter(None, [*parts, table([("Retried", retried), ("Note", notes)])]))


def as_document(done: Triage) -> dict[str, Any]:
    return {
        "format": 1,
        "commit": done.commit,
        "base": done.base,
        "blocks": done.blocks,
        "jobs": done.jobs,
        "failures": [_document(each) | {"blocks": each.blocks} for each in done.failures],
        "retried": [_document(each) for each in done.retried],
        "notes": done.notes,
    }


def as_markdown(done: Triage) -> str:
    base = f", base {code(short(done.base))}" if done.base else ""
    icon = "\N{CROSS MARK}" if done.blocks else "\N{WHITE HEAVY CHECK MARK}"
    parts = [f"## {icon} {headline(done)}", f"Commit {code(short(done.commit))}{base}."]
    parts += map(escaped, done.notes[:MOST_SHOWN])
    return "\n\n".join([*parts, *sections(done, sum(map(len, parts)))]) + "\n"


def sections(
    done: Triage, taken: int, more: Callable[[Triaged], list[str]] = lambda _: []
) -> list[str]:
    """Render the failures, blocking ones first so they are cut last. `more` adds lines to each."""
    groups = [(TITLES[kind], some, some[0].blocks) for kind, some in _by_class(done)]
    groups += [("Passed on a retry", list(done.retried), False)] if done.retried else []
    parts, room = [], LONGEST_MARKDOWN - taken
    for title, failures, is_open in groups:
        items: list[str] = []
        for item in (_item(each, more(each)) for each in failures):
            if (room := room - len(item) - 1) < 0:
                items.append(f"- And {len(failures) - len(items):,} more.")
                break
            items.append(item)
        tag = "<details open>" if is_open else "<details>"
        summary = f"{tag}<summary><b>{title}</b> ({len(failures):,})</summary>"
        parts += [summary, "\n".join(items), "</details>"]
    return parts


def _by_class(done: Triage) -> list[tuple[Class, list[Triaged]]]:
    return [(kind, list(some)) for kind, some in groupby(done.failures, lambda f: f.ruling.kind)]


def _subject(failure: Triaged) -> str:
    if failure.test:
        return f"{failure.test}   in {failure.job}"
    return f"The job {failure.job}" if failure.job else "All jobs"


def _rows(failure: Triaged) -> list[Row]:
    return [
        ("Error", wrapped(failure.error)),
        ("Log", [failure.source] if failure.source and not failure.test else []),
        ("Evidence", wrapped(failure.ruling.evidence)),
        ("Next", [step] if (step := next_step(failure)) else []),
    ]


def _novelty(failure: Triaged) -> str:
    return "" if failure.ruling.kind == "flaky" else " (not known to be flaky on trunk)"


def _document(failure: Triaged) -> dict[str, Any]:
    return {
        "test": failure.test,
        "job": failure.job,
        "class": failure.ruling.kind,
        "error": failure.error,
        "evidence": failure.ruling.evidence,
        "commits": failure.ruling.commits,
        "source": failure.source or None,
        "next": next_step(failure) or None,
    }


def _item(failure: Triaged, more: list[str]) -> str:
    names = (code(name[:LONGEST_NAME]) for name in (failure.test, failure.job) if name)
    typed, advice = command(failure), ADVICE[failure.ruling.step]
    step = code(typed) if typed and len(typed) < 2 * LONGEST_NAME else escaped(advice)
    lines = [
        " in ".join(names),
        failure.error and code(failure.error),
        escaped(failure.ruling.evidence) + (f" Next: {step}" if step else ""),
        *more,
    ]
    return "- " + "\\\n  ".join(filter(None, lines))
