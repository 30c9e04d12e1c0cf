"""A profile as a terminal report, and as a JSON document."""

from collections.abc import Callable
from shlex import quote
from typing import Any

from whyred.core.text import Row, count, duration, plain, styled, table, wrapped
from whyred.performance.profile import render_single
from whyred.trials.model.conditions import size_in_words
from whyred.trials.model.costs import Cost, Profile, SuiteProfile, TestCosts

MOST_LISTED, SMALLEST = 5, 1 << 20
STOPPED = {"budget": "The budget ran out.", "interrupt": "It was interrupted."}


def as_text(profile: Profile) -> str:
    result = profile.result
    if isinstance(result, TestCosts):
        title = f"{styled(plain(result.test), bold=True)} {render_single.headline(result)}"
        step = [f"whyred split {quote(result.test)}"] if "split" in result.advice else []
        rows = [*render_single.rows(result), ("Next", step)]
    elif result:
        seconds = sum(c.seconds for c in (*result.tests, *result.fixtures) if c.scope != "function")
        peak = size_in_words(max((cost.peak for cost in result.tests), default=0))
        title = f"{count(len(result.tests), 'test')} took {duration(seconds)} and {peak}."
        rows = _suite_rows(result)
    else:
        title, rows = "Nothing was measured.", []
    notes = [*filter(None, [STOPPED.get(profile.stopped or "")]), *profile.notes]
    return f"\n{title}\n\n{table([*rows, *(('Note', wrapped(note)) for note in notes)])}"


def as_document(profile: Profile) -> dict[str, Any]:
    result, found = profile.result, dict[str, Any]()
    if isinstance(result, TestCosts):
        found = render_single.as_document(result)
    elif result:
        found = {
            "tests": [
                {"test": cost.name, **_figures(cost), "cut_short": result.cut_short.get(cost.name)}
                for cost in _by(result.tests, _seconds)
            ],
            "fixtures": [
                {"fixture": cost.name, "scope": cost.scope, "uses": cost.uses, **_figures(cost)}
                for cost in _by(result.fixtures, _seconds)
            ],
            "loops": [{"test": h.test, "at": str(h.line), "cases": h.cases} for h in result.loops],
            "not_run": result.not_run,
        }
    return {"format": 1, **found, "notes": profile.notes, "stopped": profile.stopped}


def _figures(cost: Cost) -> dict[str, Any]:
    return {"seconds": cost.seconds, "peak": cost.peak, "rise": cost.rise, "kept": cost.kept}


def _seconds(cost: Cost) -> float:
    return cost.seconds


def _by(costs: tuple[Cost, ...], figure: Callable[[Cost], float]) -> list[Cost]:
    return sorted(costs, key=figure, reverse=True)


def _suite_rows(suite: SuiteProfile) -> list[Row]:
    def ranked(
        figure: Callable[[Cost], float], label: Callable[[float], str], least: float
    ) -> list[str]:
        top = [
            c for c in _by(suite.tests + suite.fixtures, figure)[:MOST_LISTED] if figure(c) >= least
        ]
        return [f"{label(figure(cost)):>9}   {_name(cost)}" for cost in top]

    loops = [f"{f'{h.cases:,}':>9}   {h.test}   at {h.line}" for h in suite.loops[:MOST_LISTED]]
    slowest = suite.loops[0].test if suite.loops else None
    slowest = slowest or next((cost.name for cost in _by(suite.tests, _seconds)), None)
    others = [f"{count(suite.failed, 'test')} failed."] if suite.failed else []
    others += [f"The budget left {count(suite.not_run, 'test')} out."] if suite.not_run else []
    return [
        ("Time", ranked(_seconds, duration, 0)),
        ("Peak", ranked(lambda cost: cost.rise, lambda size: f"+{size_in_words(size)}", SMALLEST)),
        ("Kept", ranked(lambda cost: cost.kept, lambda size: f"+{size_in_words(size)}", SMALLEST)),
        ("Cases", loops),
        ("Ended", [f"{test}   {how}" for test, how in suite.cut_short.items()]),
        ("Note", wrapped(" ".join(others))),
        ("Next", [f"whyred profile {quote(slowest)}"] if slowest else []),
    ]


def _name(cost: Cost) -> str:
    if not cost.scope:
        return cost.name
    return f"fixture {cost.name} ({cost.scope} scope, {count(cost.uses, 'set-up')})"
