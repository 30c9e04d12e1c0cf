"""One test's time and memory, for people and as JSON."""

from typing import Any

import msgspec

from whyred.core.text import Row, count, duration, wrapped
from whyred.performance.profile import curve
from whyred.trials.model.conditions import size_in_words
from whyred.trials.model.costs import Iteration, Loop, TestCosts, Whole

MOST_SLOWEST, MOST_HOLDERS = 3, 3
ENDINGS = {
    "stopped": "was stopped",
    "out-of-memory": "ran out of memory",
    "hang": "timed out",
    "crash": "crashed",
}


def headline(account: TestCosts) -> str:
    whole = account.projected or account.measured
    takes = "would take about" if account.projected else "takes"
    takes = "takes at least" if account.ending in ENDINGS and not account.projected else takes
    cases = account.loop and account.loop.total
    loop = f", in a loop of {cases:,} cases" if cases else ""
    return f"{takes} {duration(whole.seconds)} and {size_in_words(whole.peak)}{loop}."


def rows(account: TestCosts) -> list[Row]:
    loop, measured = account.loop, account.measured
    ran = f"{ENDINGS.get(account.ending, account.ending)} after {duration(measured.seconds)}"
    ran += f" and {count(loop.seen, 'iteration')}" if loop and account.ending != "passed" else ""
    memory = (
        f"{size_in_words(account.start)} at its start, {size_in_words(measured.peak)} at the peak"
    )
    holders = [
        f"{holder.name}   putting it back freed {size_in_words(holder.freed)} in a sample"
        for holder in account.growth.holders[:MOST_HOLDERS]
    ]
    return [
        ("Run", [f"{ran}; {memory}"]),
        *(_loop_rows(loop, account.grows) if loop else []),
        ("Held by", holders),
        ("Added at", [f"{line}   {line.code}" for line, _ in _lines(account)]),
        ("Split", [_split(account.split)] if account.split else []),
        *(("Advice", wrapped(text)) for text in advice(account)),
    ]


def advice(account: TestCosts) -> list[str]:
    holder = next((each.name for each in account.growth.holders), None)
    words = {
        "split": "Split it: that lowers the peak, since each case's memory is let go after it."
        if account.is_lowered_by_split
        else f"{'Still, split' if 'empty' in account.advice else 'Split'} it, so that its cases "
        "can be timed, retried and sharded one by one.",
        "empty": ("Splitting will not lower the peak. " if account.split else "")
        + (
            f"Empty {holder} after each {'case' if account.loop else 'test'}, or bound it."
            if holder
            else "No Python object that we can reach holds the growth, so spread the cases over "
            "several processes."
        ),
        "runner": f"As it is, it needs a runner with {'more than ' * account.is_lower_bound}"
        f"{size_in_words(account.runner)} of memory.",
    }
    nothing = "Nothing here is worth changing."
    if account.ending == "failed":
        nothing = "It fails, so these figures cover only a part of it; `whyred diagnose` says why."
    elif account.loop and not account.split:
        nothing += " We did not see its cases pass apart; `whyred split` says whether they can."
    return [words[each] for each in account.advice] or [nothing]


def as_document(account: TestCosts) -> dict[str, Any]:
    loop = account.loop
    return {
        "test": account.test,
        "ending": account.ending,
        "start": account.start,
        **msgspec.to_builtins(account.measured),
        "projected": msgspec.to_builtins(account.projected),
        "loop": loop
        and {
            "at": str(loop.line),
            "cases": loop.total,
            "growth": round(loop.slope) if account.grows else 0,
            "iterations": list(map(_iteration_document, loop.iterations)),
        },
        "holders": [{"name": h.name, "freed": h.freed} for h in account.growth.holders],
        "lines": [
            {"at": str(line), "code": line.code, "added": added} for line, added in _lines(account)
        ],
        "split": account.split
        and {**msgspec.to_builtins(account.split), "lowers_peak": account.is_lowered_by_split},
        "runner": account.runner,
        "advice": [
            {"do": kind, "text": text}
            for kind, text in zip(account.advice, advice(account), strict=False)
        ],
    }


def _lines(account: TestCosts) -> list[Any]:
    """Those that add a telling share."""
    lines = account.growth.lines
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
