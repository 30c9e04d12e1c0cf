"""Report on a victim that never failed: what we tried, and what we could not vary."""

from itertools import islice

from whyred.core.search.odds import CONFIDENCE, rate_ruled_out
from whyred.diagnosis import tox
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.model import Verdict

MOST_HOSTS, FEWEST_RUNS = 3, 5
SAMPLED = {"with other hash seeds": "hash seeds", "with other random seeds": "random seeds"}


def verdict(case: Case) -> Verdict:
    bounds = []
    for experiment, what in {case.order_name: f"runs of {case.order_name}", **SAMPLED}.items():
        runs = sum(row.runs for row in case.log.rows if row.experiment.startswith(experiment))
        if runs >= FEWEST_RUNS:
            bounds.append(f"{rate_ruled_out(runs) * 100:.2g}% of {what}")
    proof = case.log.summary
    if bounds:
        proof += f" With {CONFIDENCE:.0%} confidence, it fails in less than {', '.join(bounds)}."
    return Verdict("not-reproduced", proof=proof)


def withdraw_if_it_failed(case: Case) -> None:
    """A search that is cut short may have seen failures that it had not yet looked into."""
    seen = ((name, each) for name, some in case.log.failures.items() for each in some)
    if case.lead.cause == "not-reproduced" and not case.findings:
        for experiment, failure in islice(seen, 1):
            case.suspect(failure, (), f"It failed {experiment}, for no reason proved yet.")


def note_the_uncontrolled(case: Case, verdict: Verdict) -> None:
    """Note what may decide the outcome, though no trial could vary it."""
    is_explained = verdict.confirmed and verdict.cause != "broken"
    for text in () if is_explained else case.untried:
        case.note(text)
    if not is_explained and tox.unset_variables(setup := case.executor.setup):
        case.note(f"Trials ran without tox's setenv. For that, {tox.how_to_set_them(setup)}.")
    if is_explained or not (footprint := case.known_footprint):
        return
    if hosts := footprint.hosts:
        named = ", ".join([*hosts[:MOST_HOSTS], "..."] if hosts[MOST_HOSTS:] else hosts)
        case.note(f"It uses the network ({named}), which we cannot vary.")
    if "other program" in footprint.calls and verdict.cause == "not-reproduced":
        case.note("It starts a program whose clock and random numbers we cannot vary.")
    if any(call.startswith(("torch.cuda.", "cupy.")) for call in footprint.calls):
        case.note("It uses CUDA, whose timing and arithmetic we cannot vary.")
