"""Vary all conditions at once on a victim that has never passed.

If it fails in just the same way each time, a few trials have ruled out all of those causes.
"""

import re
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import asdict, replace

from whyred.core.ids import file_of
from whyred.diagnosis.engine.case import Case, Screening
from whyred.diagnosis.engine.cause import LIKELY, Cause, Dimension, Estimate, Search, ValueRequest
from whyred.diagnosis.engine.order_search import fails_like
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial

EXPERIMENT = "with other seeds, dates, zones and locales at once"
FEWEST, MOST = 8, 20
LEFT_FOR_OTHERS = 4  # Trials
_RUN_SPECIFIC = re.compile(r"0x\w+|\w+>|pytest-\d+")  # Addresses, and the folder of `tmp_path`


def is_due(case: Case) -> bool:
    return case.fails_alone and not case.log.passes and not case.screening


def search(case: Case, causes: Sequence[Cause]) -> Search:
    dimensions = [c.dimension for c in causes if c.dimension and c.dimension.is_screened]

    def run() -> None:
        case.screening = _screen(case, dimensions)

    return Search(
        lambda: Estimate(LIKELY, 2, "fresh") if dimensions and is_due(case) else None, run
    )


def says_the_same(one: Failure, other: Failure) -> bool:
    """Unlike signatures, this also compares the values that the messages show."""
    first, second = (_RUN_SPECIFIC.sub("", each.message) for each in (one, other))
    return one.signature == other.signature and (first == second or one.symptom != "failure")


def _screen(case: Case, dimensions: list[Dimension]) -> Screening:
    assert case.failure
    request = ValueRequest(case.executor, [case.footprint], range(1, MOST + 1), is_failing=True)
    columns = {each: values for each in dimensions if (values := each.values(request))}
    wanted = max((len(v) for d, v in columns.items() if d.is_used(case.footprint)), default=0)
    count = max(FEWEST, min(wanted, case.allowance.spare_trials - LEFT_FOR_OTHERS))
    rows = ([values[n % len(values)] for values in columns.values()] for n in range(count))
    trials = (Trial((case.victim,), _combined(case, row), "imported") for row in rows)
    result: Screening = "no change"
    with closing(case.run_all(EXPERIMENT, case.allowance.in_time(trials, 3))) as results:
        for _, outcome in results:
            if outcome.passed:
                return "passed"
            if not (outcome.failure and fails_like(case.failure)(outcome)):
                return "other outcome"
            if not says_the_same(case.failure, outcome.failure):
                result = "other message"
    return result


def _combined(case: Case, row: list[Conditions]) -> Conditions:
    usual = asdict(Conditions())
    fields = {name: v for each in row for name, v in asdict(each).items() if v != usual[name]}
    return replace(Conditions(files=(file_of(case.victim),)), **fields)
