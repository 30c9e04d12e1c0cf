"""Find how the victim's processes end, and where they hang."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import repeat

from msgspec.structs import replace

from whyred.core.errors import OutOfBudget
from whyred.diagnosis.engine.case import ALONE, Case
from whyred.diagnosis.model import Verdict
from whyred.trials.model.processes import Descendant, Ending
from whyred.trials.model.trial import Outcome, Trial

FOLLOWED = "with its processes followed"
RUNS_FOR_RATES, MOST_TRIES = 20, 8
SLOW = 1.0  # Seconds
_VOLATILE = re.compile(r"\S*[/\\]\S*|\d{4,}")  # Temporary paths, ports and process ids


def follow_processes(case: Case) -> None:
    """Add `processes` and `endings` to `case.lead`. The verdict survives the budget's end."""
    recall_processes(case)
    with suppress(OutOfBudget):
        if "instruments" in case.executor.runner.capabilities and _has_processes(case):
            _count_endings(case)
            _follow(case)
            _look_closer(case)
    recall_processes(case)


def recall_processes(case: Case) -> None:
    """Add the same from `case.baseline`, without a further trial."""
    lead = case.lead
    showing = (o.processes for o in case.baseline if o.processes and _shows(lead, o))
    processes = lead.processes or next(showing, ())
    case.amend(processes=processes, endings=_endings(_sample(case)))


def announce_processes(case: Case, runs: Iterable[Outcome]) -> None:
    """The search for a slow test's cause takes minutes, so tell what its first runs have shown."""
    failing = next((run for run in runs if run.processes and case.is_the_logged_failure(run)), None)
    if failing and case.allowance.seconds_alone > SLOW:
        lead = case.lead
        case.lead = Verdict("inconclusive", failing.failure, processes=failing.processes)
        case.announce()
        case.lead = lead


def _has_processes(case: Case) -> bool:
    failure = case.lead.failure
    if failure and (failure.exit_code is not None or failure.symptom == "hang"):
        return True
    if any(outcome.processes for outcome in case.baseline):
        return True
    return "process" in case.footprint.started


def _count_endings(case: Case) -> None:
    """More runs are worth their time only for a test that has ended in several ways."""
    if len({outcome.ending for outcome in case.baseline}) < 2 and not case.lead.endings:
        return
    missing = RUNS_FOR_RATES - len(_sample(case))
    trials = repeat(Trial((case.victim,), family="exact"), missing)
    for _, outcome in case.run_all(ALONE, case.allowance.in_time(trials)):
        case.baseline.append(outcome)
    recall_processes(case)


def _follow(case: Case) -> None:
    is_to_be_seen = case.lead.failure or any(outcome.passed for outcome in case.baseline)
    if is_to_be_seen and not case.lead.processes:
        _take(case, repeat(replace(_trial(case), family="exact"), MOST_TRIES))


def _look_closer(case: Case) -> None:
    """py-spy cannot attach to what we trace, so native frames take a run of their own."""
    if case.quick or not any(process.opaque for process in case.lead.processes):
        return
    from whyred.trials.processes.tracked import find_py_spy  # psutil is slow to import.

    if find_py_spy(case.executor.setup.python):
        _take(case, [replace(_trial(case), family="native")])


def _trial(case: Case) -> Trial:
    """With no time of the victim's to go by, only a proof waits for its hang to set in."""
    trial = case.lead.failing
    if not trial or trial.conditions.overlap or trial.conditions.in_worker:  # We follow no worker.
        trial = Trial((case.victim,))
    is_timed = any(outcome.passed for outcome in case.baseline)
    return replace(trial, proof=not is_timed, pause=False, resume=False)


def _take(case: Case, trials: Iterable[Trial]) -> None:
    """Take the processes of the first run that shows the verdict and all known hangs."""
    known = _hangs(case.lead.processes)
    with closing(case.run_all(FOLLOWED, case.allowance.in_time(trials))) as results:
        for _, outcome in results:
            if _shows(case.lead, outcome) and _hangs(outcome.processes) >= known:
                case.amend(processes=outcome.processes)
                return


def _hangs(processes: tuple[Descendant, ...]) -> Counter[object]:
    hung = [process for process in processes if process.hung]
    lines = [process.places[0].lines[:1] for process in hung if process.stack and process.places]
    return Counter([*(["hung"] * len(hung)), *lines])


def _shows(verdict: Verdict, outcome: Outcome) -> bool:
    if not verdict.failure:
        return outcome.passed
    return bool(outcome.failure and outcome.failure.signature == verdict.failure.signature)


def _sample(case: Case) -> list[Outcome]:
    """Where the victim has children, a run that lists none was not followed."""
    runs = [outcome for outcome in case.baseline if outcome.status in ("passed", "failed")]
    if any(not process.is_pytest for outcome in runs for process in outcome.processes):
        return [outcome for outcome in runs if outcome.processes]
    return runs if any(outcome.processes for outcome in runs) else []


def _endings(runs: list[Outcome]) -> tuple[Ending, ...]:
    """Return the ways in which the runs ended, the commonest first, unless all are alike."""
    groups: dict[object, list[tuple[str, Descendant | None]]] = defaultdict(list)
    for outcome in runs:
        process = _decisive(outcome.processes)
        how = process and (_VOLATILE.sub("", process.command), process.hung or process.exit_code)
        groups[outcome.ending, how].append((outcome.ending, process))
    ranked = sorted(groups.values(), key=len, reverse=True) if len(groups) > 1 else []
    return tuple(Ending(group[0][0], len(group), len(runs), group[0][1]) for group in ranked)


def _decisive(processes: tuple[Descendant, ...]) -> Descendant | None:
    """Return the first child that died or hung. How later ones end only follows from it."""
    children = [process for process in processes if not process.is_pytest]
    return next((p for p in children if p.died), None) or next(
        (p for p in children if p.hung), None
    )
