"""The victim fails the same way whatever we vary."""

import os
import re
from contextlib import closing
from itertools import repeat

from whyred.core.ids import file_of
from whyred.core.search.odds import CONFIDENCE, rate_ruled_out, runs_to_call_broken
from whyred.diagnosis import tox
from whyred.diagnosis.engine.case import ALONE, ByChance, Case, Unproved
from whyred.diagnosis.engine.cause import LAST_RESORT, Cause, Claim, Search
from whyred.diagnosis.engine.clues import may_vary_by_itself
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.engine.proof import alone_trial
from whyred.diagnosis.model import Verdict
from whyred.diagnosis.not_installed import missing_module
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial

VARIABLE = re.compile(r"\b[A-Z][A-Z\d_]+\b")


def searches(case: Case) -> list[Search]:
    return [Search(lambda: LAST_RESORT if case.fails_alone else None, lambda: _rule_out_luck(case))]


def _rule_out_luck(case: Case) -> Claim:
    victim, failure, log = case.victim, case.failure, case.log
    assert failure
    if servers := case.executor.servers.used_by.get(victim):
        raise Unproved(
            f"It failed in every trial, but it uses {' and '.join(servers)}, whose contents we "
            "cannot put back. It may fail on what earlier runs have left there."
        )
    if databases := case.executor.servers.originals.get(victim):
        raise Unproved(
            f"It failed in every trial, also without the data that it finds in "
            f"{' and '.join(databases)}. Something that it needs may be missing or changed there."
        )
    if case.doubt:
        raise Unproved(case.doubt)
    if module := missing_module(failure):
        raise Unproved(
            f"It imports {module}, which this Python lacks. Install the project's dependencies, or "
            "pass --python with the interpreter that runs your tests."
        )
    _rule_out_a_missing_variable(case, failure)
    fewest, wanted = runs_to_call_broken(may_vary_by_itself(case.footprint))
    # Forks after collection share what was drawn at import, so these collect anew.
    trials = repeat(
        Trial((victim,), Conditions(files=(file_of(victim),)), "imported"), wanted - log.runs
    )
    with closing(case.run_all(ALONE, case.allowance.in_time(trials, fewest - log.runs))) as results:
        for _, outcome in results:
            if outcome.passed:
                raise ByChance(f"It failed in nearly all of {log.runs} trials, but not in all.")
            if outcome.failure and not fails_like(failure)(outcome):
                case.note("It does not always fail in the same way.")
    if passes := log.all_passes:
        raise Unproved(f"It passed in only {passes} of {log.runs} trials, for no proved reason.")
    proof = (
        f"It passed in none of {log.runs} trials, so with {CONFIDENCE:.0%} confidence it passes by "
        f"chance in less than {rate_ruled_out(log.runs) * 100:.2g}% of runs. {log.summary}"
    )
    return Claim(Verdict(CAUSE.name, failure, proof=proof), alone_trial(case))


def _rule_out_a_missing_variable(case: Case, failure: Failure) -> None:
    """We do not know its value, so no trial can show that the test passes with it."""
    setup = case.executor.setup
    of_tox = tox.unset_variables(setup)
    suspects = of_tox | (set(VARIABLE.findall(failure.message)) - os.environ.keys())
    if not (suspects and "instruments" in case.executor.runner.capabilities):
        return
    for name in (each.name for each in case.reads if each.kind == "unset variable"):
        if name in suspects:
            how = tox.how_to_set_them(setup) if name in of_tox else "set it and ask again"
            raise Unproved(
                f"It failed in every trial, but it reads {name}, which is not set here. If your "
                f"usual runs have that variable, {how}."
            )


CAUSE = Cause(
    "broken",
    "is broken: it {fails} whatever we vary.",
    "debug it as any other failure",
    searches,
    needs=frozenset(),
)
