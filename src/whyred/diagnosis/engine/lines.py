"""Find the user's line that reads the condition with which the victim flips."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.sweep import Flip
from whyred.trials.model.conditions import Conditions, Line
from whyred.trials.model.records import Step, Switch
from whyred.trials.model.trial import Trial

EXPERIMENT = "finding the line"
MOST_STEPS = 30_000  # That the probe records


def by_switching(case: Case, flip: Flip, cures: Sequence[Conditions] = ()) -> None:
    """Name the last line before which a change to the passing value still cures the victim.

    A seed that passes from the start need not do so from the middle, so there can be more `cures`.
    """
    steps = _steps(case, flip.failing) or _steps(case, flip.passing)

    def is_too_late(step: int) -> bool:
        switches = (Switch(step, cure) for cure in (flip.passing.conditions, *cures))
        trials = (replace(flip.failing, switch=switch) for switch in switches)
        with closing(case.run_all(EXPERIMENT, trials)) as results:
            return not any(outcome.passed for _, outcome in results)

    # From the end, since an early switch can be undone, as by a plugin that reseeds.
    late, reach = len(steps), 1
    while late and is_too_late(early := max(late - reach, 0)):
        late, reach = early, reach * 2
    if not late:
        return
    late = bisect_left(range(late), True, lo=early + 1, key=is_too_late)
    _used_at(case, steps[late - 1] if late < MOST_STEPS else None)


def by_comparing(case: Case, flip: Flip) -> None:
    """Name the line after which the two runs stay apart, for what is set only at the start."""
    failing, passing, again = (
        _steps(case, replace(trial, conditions=replace(trial.conditions, random_seed=0)))
        for trial in (flip.failing, flip.passing, flip.passing)
    )
    found = None
    for ours, theirs, repeated in zip(failing, passing, again, strict=False):
        if theirs != repeated:  # From here on it differs by itself.
            break
        if (ours.path, ours.line) != (theirs.path, theirs.line):
            break
        is_apart = ours.values != theirs.values
        found = (found if found and found[1] else (ours, True)) if is_apart else (ours, False)
    _used_at(case, found[0] if found and (found[1] or passing == again) else None)


def _steps(case: Case, trial: Trial) -> tuple[Step, ...]:
    return case.run(EXPERIMENT, replace(trial, record="steps")).steps


def _used_at(case: Case, step: Step | None) -> None:
    """Add the line to the lead's factors."""
    if step:
        line = Line(step.path, step.line, case.source(step.path, step.line))
        factors = tuple(replace(factor, used_at=line) for factor in case.lead.factors)
        case.amend(factors=factors)
