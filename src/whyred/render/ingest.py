"""What `ingest` stored and refused."""

from collections.abc import Sequence
from typing import Any

import msgspec

from whyred.model.history import Ingested, Refusal, Run, Summary
from whyred.model.triage import short
from whyred.render.text import count, plain


def line(done: Ingested) -> str:
    summary, parts = done.summary, []
    if summary.counts.cases or not summary.ending:
        numbers = msgspec.structs.asdict(summary.counts).items()
        told = ", ".join(f"{number:,} {word}" for word, number in numbers if number)
        parts.append(count(summary.counts.cases, "test") + f" ({told})" * bool(told))
    parts += [f"it {summary.gap}"] * bool(summary.gap)
    parts += ["stored already"] * (not done.is_new)
    lines = [f"{summary.path}: {'; '.join(parts) or 'no test ran'}"]
    if (ending := summary.ending) and ending.kind not in _accounted_for(summary):
        lines.append(f"  {ending.kind}, at line {ending.number:,}: {ending.line}")
    return "\n".join(map(plain, lines))


def closing(run: Run, outcomes: Sequence[Ingested | Refusal]) -> str:
    new = sum(isinstance(each, Ingested) and each.is_new for each in outcomes)
    branch = f" on {run.branch}" * bool(run.branch)
    where = f"{short(run.commit)}{branch}, job {run.job!r}, attempt {run.attempt}"
    return plain(f"Stored {count(new, 'file')} for {where}.")


def as_document(run: Run, outcomes: Sequence[Ingested | Refusal]) -> dict[str, Any]:
    return {
        "format": 1,
        "run": msgspec.to_builtins(run),
        "files": [_file(each) for each in outcomes if isinstance(each, Ingested)],
        "refused": [
            {"path": each.path, "message": each.message}
            for each in outcomes
            if isinstance(each, Refusal)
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
        "new": done.is_new,
    }


def _accounted_for(summary: Summary) -> tuple[str, ...]:
    return ("test", "exit") if summary.counts.failed or summary.counts.error else ()
