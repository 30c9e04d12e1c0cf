"""Factors, failure rates and contributors, for people and as JSON."""

from typing import Any

import msgspec

from whyred.core.text import Row, count
from whyred.diagnosis.model import Contributor, Rate, Verdict
from whyred.trials.model.conditions import Line, amount_in_words

MOST_CONTRIBUTORS = 6


def as_document(verdict: Verdict) -> dict[str, Any]:
    factors = [
        {
            "name": factor.name,
            "fails": factor.fails,
            "passes": factor.passes,
            "used_at": factor.used_at and str(factor.used_at),
            "code": factor.used_at and factor.used_at.code,
        }
        for factor in verdict.factors
    ]
    return {
        "factors": factors,
        "rates": msgspec.to_builtins(verdict.rates),
        "contributors": msgspec.to_builtins(verdict.contributors),
    }


def rows(verdict: Verdict) -> list[Row]:
    factors = [] if verdict.rates else verdict.factors
    lines = dict.fromkeys(filter(None, (factor.used_at for factor in verdict.factors)))
    return [
        ("Fails", [f"{factor.name}: {factor.fails}" for factor in factors]),
        ("Passes", [f"{factor.name}: {factor.passes}" for factor in factors]),
        ("Rates", _rates(verdict.rates)),
        ("Lines" if verdict.rates else "Used at", list(map(_line, lines))),
        ("Leaking", _contributors(verdict.contributors)),
    ]


def _line(line: Line) -> str:
    return f"{line}   {line.code}"


def _rates(rates: tuple[Rate, ...]) -> list[str]:
    counts = [f"fails {rate.failed} of {rate.runs}" for rate in rates]
    bounds = [f"({rate.low:.0%} to {rate.high:.0%})" for rate in rates]
    widths = [max(map(len, column), default=0) for column in (counts, bounds)]
    return [
        f"{failed:{widths[0]}} {bound:{widths[1]}}   {rate.experiment}"
        for failed, bound, rate in zip(counts, bounds, rates, strict=True)
    ]


def _contributors(contributors: tuple[Contributor, ...]) -> list[str]:
    shown, rest = contributors[:MOST_CONTRIBUTORS], contributors[MOST_CONTRIBUTORS:]
    lines = [f"{each.test}   +{amount_in_words(each.resource, each.amount)}" for each in shown]
    if rest:
        amount = amount_in_words(rest[0].resource, sum(each.amount for each in rest))
        lines.append(f"and {count(len(rest), 'more test')}   +{amount} in all")
    return lines
