"""From the user's request to a finished hunt."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from whyred.core import git, origin
from whyred.core.errors import OutOfBudget, UsageError
from whyred.core.ids import function_of
from whyred.diagnosis.hunt import baseline
from whyred.diagnosis.hunt import findings as details
from whyred.diagnosis.hunt.changes import changed_tests
from whyred.diagnosis.hunt.hunter import Hunter
from whyred.diagnosis.hunt.model import Hunt, HuntFinding
from whyred.diagnosis.model import STOPS, Diagnosis, Stop, why_stopped
from whyred.diagnosis.preparation import with_runner
from whyred.diagnosis.spelling import as_the_runner_spells, spelling
from whyred.trials.budget import Budget
from whyred.trials.executor import Progress, TrialExecutor
from whyred.trials.finding import no_tests
from whyred.trials.model.suite import Setup

CLOSING = 2.0  # Seconds of the budget, to end the trials and to report


@dataclass(frozen=True)
class Request:
    seed: int = 0
    fix: bool = False
    changed: str | None = None  # The base; "" to find it
    baseline: Path | None = None
    update_baseline: bool = False


def hunt(
    setup: Setup,
    request: Request,
    progress: Progress,
    announce: Callable[[Diagnosis], None],
    cancel: Event | None = None,
) -> Hunt:
    """Hunt until done or stopped. The next call goes on from where a stop left it."""
    known, path = baseline.Known(), request.baseline
    if request.update_baseline and not path:
        raise UsageError("--update-baseline needs a file", "add --baseline FILE")
    if path and (path.exists() or not request.update_baseline):
        known = baseline.read_baseline(path)
    elif path and not os.access(path.parent, os.W_OK):  # Not only after the whole budget
        raise UsageError(f"cannot write in {path.parent}", "make that folder, or name another file")
    base = origin.base_of_change(setup.project) if request.changed == "" else request.changed
    lines = git.changed_lines(setup.project, base) if base else None
    hunter: Hunter | None = None
    stopped: Stop | None = None
    budget = setup.budget - min(CLOSING, setup.budget / 20)
    setup = replace(with_runner(setup), budget=budget, definitions=True)
    with TrialExecutor(setup, progress, Budget(budget, cancel)) as executor:
        try:
            if not executor.collect().tests:
                raise no_tests(setup.runner)
            focus = None if lines is None else changed_tests(executor, lines)
            hunter = Hunter(executor, request.seed, focus, spelling(announce, executor))
            if focus != ():
                hunter.run(fix=request.fix)
                if not hunter.is_complete:
                    raise OutOfBudget
        except STOPS as stop:
            stopped = why_stopped(stop, executor.budget)
            if stopped == "server":
                executor.notes.append(str(stop))
        if not stopped:  # Whoever asks again wants new trials.
            executor.forget_saved_trials()
    if not hunter:
        raise UsageError("the hunt was stopped before the tests were collected", "raise --budget")
    if path and request.update_baseline:  # A hunt can miss, so nothing is taken out.
        known |= set(map(baseline.key, hunter.findings))
        baseline.write_baseline(path, known)
    return as_the_runner_spells(_summed_up(hunter, known, stopped), executor)


def with_fix_applied(done: Hunt) -> Hunt:
    from whyred.core.code.patching import apply_fix

    return replace(done, fix=done.fix and apply_fix(done.fix))


def _summed_up(hunter: Hunter, known: baseline.Known, stopped: Stop | None) -> Hunt:
    executor, observations, found = hunter.executor, hunter.observations, hunter.findings
    findings = [
        HuntFinding(
            each,
            executor.suite.definitions.get(function_of(each.test)),
            group,
            is_known=baseline.key(each) in known,
            is_fixed=each in hunter.patcher.fixed,
        )
        for each, group in zip(found, details.groups(found), strict=True)
    ]

    def is_open(test: str) -> bool:
        return not observations.found.get(test) and (hunter.focus is None or test in hunter.focus)

    return Hunt(
        tuple(sorted(findings, key=lambda finding: finding.group)),
        tuple(lead for test, lead in observations.leads.items() if is_open(test)),
        tuple(filter(is_open, observations.undiagnosed)),
        tuple(filter(is_open, observations.failing)),
        (git.output(Path(executor.configuration.root), "rev-parse", "--show-prefix") or "").strip(),
        len(executor.suite.tests),
        hunter.focus,
        hunter.coverage if hunter.focus != () else (),
        hunter.patcher.fix,
        hunter.seed,
        (*hunter.notes, *executor.notes),
        stopped,
        executor.trials,
        executor.saved_trials,
        executor.budget.spent,
    )
