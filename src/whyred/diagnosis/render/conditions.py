"""The report's rows for factors, failure rates and contributors."""

from whyred.core.text import Row, count
from whyred.diagnosis.document import ContributorEntry, DiagnosisDocument, FactorEntry, RateEntry
from whyred.diagnosis.model import Factor
from whyred.trials.model.conditions import amount_in_words

MOST_CONTRIBUTORS = 6


def factor_entry(factor: Factor) -> FactorEntry:
    line = factor.used_at
    place, code = (str(line), line.code) if line else (None, None)
    return FactorEntry(factor.name, factor.fails, factor.passes, place, code)


def rows(document: DiagnosisDocument) -> list[Row]:
    factors = () if document.rates else document.factors
    lines = [f"{each.used_at}   {each.code}" for each in document.factors if each.used_at]
    return [
        ("Fails", [f"{factor.name}: {factor.fails}" for factor in factors]),
        ("Passes", [f"{factor.name}: {factor.passes}" for factor in factors]),
        ("Rates", _rates(document.rates)),
        ("Lines" if document.rates else "Used at", list(dict.fromkeys(lines))),
        ("Leaking", _contributors(document.contributors)),
    ]


def _rates(rates: tuple[RateEntry, ...]) -> list[str]:
    counts = [f"fails {rate.failed} of {rate.runs}" for rate in rates]
    bounds = [f"({rate.low:.0%} to {rate.high:.0%})" for rate in rates]
    widths = [max(map(len, column), default=0) for column in (counts, bounds)]
    return [
        f"{failed:{widths[0]}} {bound:{widths[1]}}   {rate.experiment}"
        for failed, bound, rate in zip(counts, bounds, rates, strict=True)
    ]


def _contributors(contributors: tuple[ContributorEntry, ...]) -> list[str]:
    shown, rest = contributors[:MOST_CONTRIBUTORS], contributors[MOST_CONTRIBUTORS:]
    lines = [f"{each.test}   +{amount_in_words(each.resource, each.amount)}" for each in shown]
    if rest:
        amount = amount_in_words(rest[0].resource, sum(each.amount for each in rest))
        lines.append(f"and {count(len(rest), 'more test')}   +{amount} in all")
    return lines
