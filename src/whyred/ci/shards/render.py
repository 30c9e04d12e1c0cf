"""Render a shard plan with its slow list and warnings."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from whyred.ci.render import more_line
from whyred.ci.shards.model import MemoryWarning, Plan
from whyred.core.text import Row, count, duration, styled, table, wrapped
from whyred.trials.model.conditions import size_in_words

MOST_SHOWN = 15


def as_text(
    plan: Plan,
    path: str,
    slow: Mapping[str, float | None],
    memory_warnings: Sequence[MemoryWarning],
    notes: Sequence[str],
    job: str | None = None,
) -> str:
    flags = shlex.join(["--plan", path, *(["--job", job] if job else [])])
    longest, total = max(shard.seconds for shard in plan.shards), len(plan.shards)
    bound = duration(plan.lower_bound)
    times = f" The longest should take {duration(longest)}; no plan can beat {bound}."
    heading = styled(f"  {'Shard':>9}  {'Time':>8}  {'Memory':>9}  {'Tests':>8}", bold=True)
    lines = [
        f"  {f'{n}/{total}':>9}  {duration(shard.seconds):>8}"
        f"  {size_in_words(shard.memory) if shard.memory else 'unknown':>9}  {shard.tests:>8,}"
        for n, shard in enumerate(plan.shards, 1)
    ]
    slowest = sorted(slow, key=lambda test: -(slow[test] or 0))
    timed = [f"{t}   {duration(s)}" if (s := slow[t]) else t for t in slowest]
    jobs = dict.fromkeys(each.job for each in memory_warnings)
    rows: list[Row] = [
        ("Slow", _some(timed)),
        *(("Warning", _some(_warning_lines(job, memory_warnings))) for job in jobs),
        *(("Note", wrapped(note)) for note in notes),
        ("Next", [f"whyred run --shard 1/{total} {flags}, and so on"]),
    ]
    title = f"{count(total, 'shard')}."
    parts = [title + times, "\n".join([heading, *lines])] if longest else [title]
    return "\n\n".join([*parts, table(rows)])


def as_document(
    plan: Plan, path: str, memory_warnings: Sequence[MemoryWarning], notes: Sequence[str]
) -> dict[str, Any]:
    more = {"path": path, "warnings": msgspec.to_builtins(memory_warnings), "notes": notes}
    return {**msgspec.to_builtins(plan), **more}


def _warning_lines(job: str, memory_warnings: Sequence[MemoryWarning]) -> list[str]:
    own = [each for each in memory_warnings if each.job == job]
    tests = (f"{m.test}   {size_in_words(m.memory)}, measured in {m.measured_in}" for m in own)
    return [f"The job {job!r} has {size_in_words(own[0].size)}, and will not fit:", *tests]


def _some(lines: list[str]) -> list[str]:
    return lines[:MOST_SHOWN] + more_line(len(lines) - MOST_SHOWN)
