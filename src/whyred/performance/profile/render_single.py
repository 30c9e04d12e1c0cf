"""One test's time and memory, as rows of a report and as JSON."""

from typing import Any

import msgspec

from whyred.core.text import Row, count, duration, wrapped
from whyred.performance.profile import curve
from whyred.trials.model.conditions import Line, size_in_words
from whyred.trials.model.costs import Iteration, Loop, TestCosts, Whole

MOST_SLOWEST, MOST_HOLDERS = 3, 3
ENDINGS = {
    "stopped": "was stopped",
    "out-of-memory": "ran out of memory",
    "hang": "timed out",
    "crash": "crashed",
}


def headline(costs: TestCosts) -> str:
    whole = costs.projected or costs.measured
    takes = "would take about" if costs.projected else "takes"
    takes = "takes at least" if costs.ending in ENDINGS and not costs.projected else takes
    cases = costs.loop and costs.loop.total
    loop = f", in a loop of {cases:,} cases" if cases else ""
    return f"{takes} {duration(whole.seconds)} and {size_in_words(whole.peak)}{loop}."


def rows(costs: TestCosts) -> list[Row]:
    loop, measured = costs.loop, costs.measured
    ran = f"{ENDINGS.get(costs.ending, costs.ending)} after {duration(measured.seconds)}"
    ran += f" and {count(loop.seen, 'iteration')}" if loop and costs.ending != "passed" else ""
    memory = (
        f"{size_in_words(costs.start)} at its start, {size_in_words(measured.peak)} at the peak"
    )
    holders = [
        f"{holder.name}   putting it back freed {size_in_words(holder.freed)} in a sample"
        for holder in costs.growth.holders[:MOST_HOLDERS]
    ]
    return [
        ("Run", [f"{ran}; {memory}"]),
        *(_loop_rows(loop, costs.grows) if loop else []),
        ("Held by", holders),
        ("Added at", [f"{line}   {line.code}" for line, _ in _lines(costs)]),
        ("Split", [_split(costs.split)] if costs.split else []),
        *(("Advice", wrapped(text)) for text in advice(costs)),
    ]


def advice(costs: TestCosts) -> list[str]:
    holder = next((each.name for each in costs.growth.holders), None)
    more_than = "more than " if costs.is_lower_bound else ""
    words = {
        "split": "Split it: that lowers the peak, since each case's memory is freed after it."
        if costs.is_lowered_by_split
        else f"{'Still, split' if 'empty' in costs.advice else 'Split'} it, so that its cases "
        "can be timed, retried and sharded one by one.",
        "empty": ("Splitting will not lower the peak. " if costs.split else "")
        + (
            f"Empty {holder} after each {'case' if costs.loop else 'test'}, or bound it."
            if holder
            else "No Python object that we can reach holds the growth, so spread the cases over "
            "several processes."
        ),
        "runner": f"As it is, it needs a runner with {more_than}"
        f"{size_in_words(costs.runner)} of memory.",
    }
    nothing = "Nothing here is worth changing."
    if costs.ending == "failed":
        nothing = "It fails, so these figures cover only a part of it; `whyred diagnose` says why."
    elif costs.loop and not costs.split:
        nothing += " We did not see its cases pass apart; `whyred split` says whether they can."
    return [words[each] for each in costs.advice] or [nothing]


def as_document(costs: TestCosts) -> dict[str, Any]:
    loop = costs.loop
    return {
        "test": costs.test,
        "ending": costs.ending,
        "start": costs.start,
        **msgspec.to_builtins(costs.measured),
        "projected": msgspec.to_builtins(costs.projected),
        "loop": loop
        and {
            "at": str(loop.line),
            "cases": loop.total,
            "growth": round(loop.slope) if costs.grows else 0,
            "iterations": list(map(_iteration_document, loop.iterations)),
        },
        "holders": [{"name": h.name, "freed": h.freed} for h in costs.growth.holders],
        "lines": [
            {"at": str(line), "code": line.code, "added": added} for line, added in _lines(costs)
        ],
        "split": costs.split
        and {**msgspec.to_builtins(costs.split), "lowers_peak": costs.is_lowered_by_split},
        "runner": costs.runner,
        "advice": [
            {"do": kind, "text": text}
            for kind, text in zip(costs.advice, advice(costs), strict=False)
        ],
    }


def _lines(costs: TestCosts) -> list[tuple[Line, int]]:
    """Return the lines that add at least a fifth as much memory as the top one."""
    lines = costs.growth.lines
    return [(line, added) for line, added in lines if added > 0 and added >= lines[0][1] / 5]


def _iteration_document(iteration: Iteration) -> dict[str, Any]:
    figures = {key: getattr(iteration, key) for key in ("count", "seconds", "memory", "peak")}
    return {"values": iteration.values, **figures}


def _loop_rows(loop: Loop, grows: bool) -> list[Row]:
    def each(iteration: Iteration) -> float:
        return iteration.seconds / iteration.count

    mean = sum(iteration.seconds for iteration in loop.iterations) / loop.seen
    adds = f"adds {size_in_words(loop.slope)}" if grows else "leaves no memory behind"
    slowest = sorted(loop.iterations, key=each, reverse=True)[:MOST_SLOWEST]
    return [
        ("Loop", [f"{loop.line}   {loop.line.code}"]),
        ("Each", [f"takes {duration(mean)} on average, and {adds}"]),
        ("Slowest", [f"{duration(each(i))}   {i.values}" for i in slowest]),
        ("Memory", curve.draw(loop, lambda i: i.peak, loop.slope, size_in_words) if grows else []),
        ("Time", [] if grows else curve.draw(loop, each, 0, duration)),
    ]


def _split(split: Whole) -> str:
    longest, peak = duration(split.seconds), size_in_words(split.peak)
    return f"as separate tests, the longest would take {longest}, and the peak would be {peak}"
