"""Rerun a saved order and its conditions, on the code as it now is."""

from pathlib import Path
from threading import Event

from msgspec.structs import replace

from whyred.core.errors import RESET_HINT, OutOfBudget, UsageError
from whyred.core.ids import is_file
from whyred.core.secrets.aliases import AliasResolver
from whyred.core.secrets.arguments import restored
from whyred.diagnosis.spelling import as_the_runner_spells
from whyred.reports.model import Shuffle
from whyred.trials.budget import Budget
from whyred.trials.executor import Progress, TrialExecutor
from whyred.trials.model.replay import Replay
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Outcome, Trial
from whyred.trials.replays import parse_replay, read_replay


def replay(
    setup: Setup, source: str, progress: Progress, cancel: Event | None = None
) -> tuple[str, Outcome]:
    """Run a file or JSON. Return the victim, and what became of it in a fresh process."""
    if source.startswith("{"):
        return run_named_replay(setup, parse_replay(source), "that replay", progress, cancel)
    return run_named_replay(setup, read_replay(Path(source)), source, progress, cancel)


def run_replay(
    setup: Setup, saved: Replay, name: str, progress: Progress, cancel: Event | None = None
) -> Outcome:
    return run_named_replay(setup, saved, name, progress, cancel)[1]


def run_named_replay(
    setup: Setup, saved: Replay, name: str, progress: Progress, cancel: Event | None
) -> tuple[str, Outcome]:
    victim = saved.order[-1]
    setup = replace(
        setup,
        arguments=restored(saved.pytest_args, setup.arguments, name),
        shuffle=Shuffle(saved.randomly_seed),
        memory_limit=saved.memory_limit,
        fork=False,
        runner=saved.runner,
    )
    with TrialExecutor(setup, progress, Budget(setup.budget, cancel)) as executor:
        try:
            local = AliasResolver(executor.collect(whole=False).tests)
            found = {test: local.find(test) for test in saved.order}
            ids = {test: cases[0] for test, cases in found.items() if len(cases) == 1}
            order = tuple(ids.get(test, test) for test in saved.order)
            if not is_file(victim):
                executor.require_collected(order)
            executor.runner.addresses |= {
                test: (test, *place) for test, place in saved.places.items()
            }
            if saved.seconds is not None:
                executor.runner.limits.measured(order[-1], saved.seconds)
            progress("replaying")
            outcome = executor.run(Trial(order, saved.conditions, "fresh", proof=True))
        except OutOfBudget:
            reason = "cancelled" if executor.budget.cancel.is_set() else "the budget ran out"
            outcome = Outcome("not-run", reason=reason, blocker=victim)
    if outcome.refused:
        what = Trial(saved.order, saved.conditions).alteration
        raise UsageError(
            f"{name} runs with {what}, so it may not reach {outcome.refused}", RESET_HINT
        )
    if outcome.status == "not-run" and not outcome.blocker:
        hint = "run this where the file was made, or diagnose the test again"
        raise UsageError(f"cannot replay {name}: {outcome.reason}", hint)
    return as_the_runner_spells((victim, outcome), executor)
