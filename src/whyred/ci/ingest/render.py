"""Render what `ingest` and `sync` stored and refused."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from whyred.ci.history.model import Ingested, RefusedFile
from whyred.ci.triage.model import short
from whyred.core.text import count, plain
from whyred.reports.contents import ENDINGS, Run, Summary


def line(done: Ingested) -> str:
    summary, parts = done.summary, []
    if done.diagnoses:
        parts.append(f"{done.diagnoses:,} {'diagnosis' if done.diagnoses == 1 else 'diagnoses'}")
    elif summary.counts.cases or not summary.ending:
        numbers = msgspec.structs.asdict(summary.counts).items()
        told = ", ".join(f"{number:,} {word}" for word, number in numbers if number)
        parts.append(count(summary.counts.cases, "test") + (f" ({told})" if told else ""))
    parts += [f"it {summary.gap}"] if summary.gap else []
    parts += [] if done.is_new else ["stored already"]
    lines = [f"{summary.path}: {'; '.join(parts) or 'no test ran'}"]
    if (ending := summary.ending) and ending.kind not in _accounted_for(summary):
        lines.append(f"  {ENDINGS[ending.kind]}. Line {ending.number:,}: {ending.line}")
    return "\n".join(map(plain, lines))


def totals(outcomes: Sequence[Ingested | RefusedFile]) -> str:
    stored = Counter(each.run for each in outcomes if isinstance(each, Ingested) and each.is_new)
    return "\n".join(f"Stored {count(n, 'file')} for {_where(run)}." for run, n in stored.items())


def _where(run: Run) -> str:
    branch = f" on {run.branch}" if run.branch else ""
    return plain(f"{short(run.commit)}{branch}, job {run.job!r}, attempt {run.attempt}")


def as_document(outcomes: Sequence[Ingested | RefusedFile]) -> dict[str, Any]:
    return {
        "format": 1,
        "files": [_file(each) for each in outcomes if isinstance(each, Ingested)],
        "refused": [
            {"path": each.path, "message": each.message}
            for each in outcomes
            if isinstance(each, RefusedFile)
        ],
    }


def _file(done: Ingested) -> dict[str, Any]:
    summary, ending = done.summary, done.summary.ending
    return {
        "path": summary.path,
        "type": summary.format,
        "cases": summary.counts.cases,
        **msgspec.structs.asdict(summary.counts),
        "complete": summary.is_complete,
        "gap": summary.gap or None,
        "ending": ending and {"kind": ending.kind, "line": ending.number, "text": ending.line},
        "run": {key: value for key, value in msgspec.to_builtins(done.run).items() if key != "at"},
        "diagnoses": done.diagnoses,
        "new": done.is_new,
    }


def _accounted_for(summary: Summary) -> tuple[str, ...]:
    return ("test", "exit") if summary.counts.failed or summary.counts.error else ()
