"""The victim never failed: what we tried, what that rules out, and what we could not vary."""

from itertools import islice

from whyred.core.search.odds import CONFIDENCE, rate_ruled_out
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.model import Verdict

MOST_HOSTS, FEWEST_RUNS = 3, 5
SWEEPS = {"with other hash seeds": "hash seeds", "with other random seeds": "random seeds"}
UNEXPLAINED = ("broken", "not-reproduced", "inconclusive")


def explain(case: Case) -> Verdict:
    name = case.order_name
    runs = {"runs of " + name: _runs(case, name)}
    runs |= {what: _runs(case, experiment) for experiment, what in SWEEPS.items()}
    bounds = [
        f"{rate_ruled_out(n) * 100:.2g}% of {what}" for what, n in runs.items() if n >= FEWEST_RUNS
    ]
    ruled_out = f" With {CONFIDENCE:.0%} confidence, it fails in less than {', '.join(bounds)}."
    return Verdict("not-reproduced", proof=case.varied + ruled_out * bool(bounds))


def withdraw_if_it_failed(case: Case) -> None:
    """A search that is cut short may have seen failures that it had not yet looked into."""
    seen = ((name, each) for name, some in case.failures.items() for each in some)
    if case.lead.cause == "not-reproduced" and not case.findings:
        for experiment, failure in islice(seen, 1):
            case.suspect(failure, (), f"It failed {experiment}, for no reason proved yet.")


def note_the_uncontrolled(case: Case, verdict: Verdict) -> None:
    """What may decide the outcome, though no trial could vary it."""
    if verdict.cause not in UNEXPLAINED or not (footprint := case.known_footprint):
        return
    if hosts := footprint.hosts:
        named = ", ".join(hosts[:MOST_HOSTS]) + ", ..." * (len(hosts) > MOST_HOSTS)
        case.note(f"It uses the network ({named}), which we cannot vary.")
    if "process" in footprint.started and verdict.cause == "not-reproduced":
        case.note("Its child processes keep the real clock and their own random numbers.")
    if listing := {"posix.listdir", "posix.scandir", "glob.glob", "os.walk"} & footprint.calls:
        call = min(listing).replace("posix.", "os.")
        case.note(f"It calls {call}, whose order differs between file systems.")
    if any(call.startswith(("torch.cuda.", "cupy.")) for call in footprint.calls):
        case.note("It uses CUDA, whose timing and arithmetic we cannot vary.")


def _runs(case: Case, experiment: str) -> int:
    return sum(e.runs for e in case.evidence if e.experiment.startswith(experiment))
