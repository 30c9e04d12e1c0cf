"""Turn culprits that forks point to into a proof: rule out chance, then confirm afresh."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from msgspec.structs import replace

from whyred.core.ids import Order, files_of, function_of
from whyred.core.search.odds import Tally, tries_to_clear
from whyred.diagnosis.engine.case import ALONE, ALONE_FRESH, ForksMislead, Inquiry
from whyred.diagnosis.engine.order_search import Chase, Hit
from whyred.diagnosis.engine.ranking import draws_random_numbers
from whyred.diagnosis.model import Effect
from whyred.trials.executor import Lab, Pending
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Outcome, Trial
from whyred.trials.runners.pytest.commands import plain_arguments

AFTER = "after the culprits"
MOST_IDS = 12  # More make a command that nobody wants to read.


class Proof(NamedTuple):
    culprits: Order
    without: Tally
    after: Tally
    trial: Trial  # The one that hit in a fresh process
    outcome: Outcome
    control: Trial | None  # The same without the culprits, unless fresh runs have proved it already

    def effect(self, failure: Failure) -> Effect:
        tries, is_steady = tries_to_clear(self.after), not self.after.misses
        return Effect(self.culprits, self.trial, failure, tries, is_steady, self.control)


def plain_trial(lab: Lab, trial: Trial, ids: Order | None = None) -> Trial:
    """The trial as a pytest command that a user could type."""
    arguments = plain_arguments(ids or trial.order, trial.conditions.files or (), lab.configuration)
    return replace(trial, plain=arguments, start="fresh", proof=True)


def prove(chase: Chase, culprits: Order, experiment: str = AFTER, *, minimal: bool = True) -> Proof:
    """Raises Unproved or ForksMislead."""
    inquiry, lab = chase.inquiry, chase.inquiry.lab
    early = lab.submit(plain_trial(lab, chase.trial_of(culprits)))
    try:
        without, after = chase.compare(culprits, experiment, head_start=1)
        if minimal and culprits[1:] and (fewer := chase.narrow_again(culprits, after)) != culprits:
            early.cancel()
            return prove(chase, fewer, experiment)
        contradictions = inquiry.contradictions
        trial, outcome = confirm(
            inquiry, chase.trial_of(culprits), chase.hit, experiment, tries_for(after), early
        )
    finally:
        early.cancel()
    _confirm_baseline(chase)
    if lab.forks_after_collection and draws_random_numbers(inquiry.footprint):
        # Forks inherit the state of the user's own generators, so they are not independent.
        without, after = chase.compare(culprits, experiment, "imported")
    control: Trial | None = chase.trial_of(())
    if lab.engine.start == "fresh":
        control = None
    elif control and inquiry.contradictions > contradictions and not after.misses:
        # We took the best of several fresh runs, which chance alone can supply.
        without, after = compare_afresh(chase, trial, control, experiment)
        control = None
    _end_without_culprits(chase, culprits, experiment, without)
    return Proof(culprits, without, after, trial, outcome, control)


def compare_afresh(
    chase: Chase, confirmed: Trial, control: Trial, experiment: str = AFTER
) -> tuple[Tally, Tally]:
    """Rule out chance by fresh processes alone, alike on both sides. Raises Unproved."""
    conditions = confirmed.conditions
    files = conditions.files or (files_of(confirmed.order) if confirmed.plain else None)
    alike = replace(conditions, files=files, hash_seed=chase.inquiry.lab.hash_seed)
    after = replace(confirmed, plain=None, conditions=alike)
    alike = replace(alike, files=control.conditions.files or files, after_itself=False)
    without = replace(after, order=control.order, conditions=alike)
    return chase.weigh(without, after, f"{experiment}, in a fresh process")


def _end_without_culprits(chase: Chase, culprits: Order, experiment: str, record: Tally) -> None:
    """Had something drifted during the proof, this last run would hit too."""
    inquiry, (without, _) = chase.inquiry, chase.sides(culprits)
    outcome = inquiry.run(ALONE, without)
    if chase.hit(outcome) and not record.hits:
        inquiry.baseline += [outcome] if without == Trial((inquiry.victim,)) else []
        chase.compare(culprits, experiment)
    record.add(chase.hit(outcome))


def tries_for(record: Tally) -> int:
    return tries_to_clear(record) if record.misses else 2


def confirm(
    inquiry: Inquiry,
    trial: Trial,
    hit: Hit,
    experiment: str,
    tries: int = 1,
    early: Pending | None = None,
) -> tuple[Trial, Outcome]:
    """The plainest form of the trial that hits in a fresh process."""
    experiment += ", in a fresh process"
    for form in _forms(inquiry.lab, trial):
        for attempt in repeat(form, tries):
            if early and early.trial == attempt:
                inquiry.lab.progress(experiment)
                outcome, early = inquiry.count(experiment, early.outcome()), None
            else:
                outcome = inquiry.run(experiment, attempt)
            if hit(outcome):
                return form, outcome
            if outcome.status == "not-run":
                break
            inquiry.contradictions += 1
    raise ForksMislead


def _forms(lab: Lab, trial: Trial) -> Iterator[Trial]:
    if len(trial.order) > MOST_IDS:
        yield from ordered_forms(lab, trial)
        return
    plain = plain_trial(lab, trial)
    yield plain
    bare = tuple(function_of(test) if lab.is_only_case(test) else test for test in trial.order)
    if bare != trial.order:  # An id may change at each collection.
        plain = plain_trial(lab, trial, (*bare[:-1], trial.order[-1]))
        yield plain
        yield plain_trial(lab, trial, bare)
    if lab.varies_hash_seed:
        seed = trial.conditions.hash_seed or lab.hash_seed
        yield replace(plain, conditions=replace(trial.conditions, hash_seed=seed))
    yield from ordered_forms(lab, trial)


def ordered_forms(lab: Lab, trial: Trial) -> Iterator[Trial]:
    """In a fresh process where the probe picks the order: with few files collected, then all."""
    seeded = replace(trial.conditions, hash_seed=trial.conditions.hash_seed or lab.hash_seed)
    ordered = replace(trial, start="fresh", proof=True, conditions=seeded, plain=None)
    if seeded.files is None:
        files = files_of(trial.order)
        in_sequence = tuple(file for file in lab.suite.files if file in files)
        yield replace(ordered, conditions=replace(seeded, files=in_sequence or files))
    yield ordered


def _confirm_baseline(chase: Chase) -> None:
    """Without the culprits, a fresh process must not hit."""
    inquiry = chase.inquiry
    if _is_clear(chase.hit, inquiry.alone):
        return
    inquiry.contradictions += chase.hit(inquiry.alone)
    without = chase.trial_of(())
    conditions = Conditions(without.conditions.files, inquiry.lab.hash_seed)
    for _ in range(3):  # The comparison has shown that it hits far less often, if ever.
        trial = replace(without, conditions=conditions, start="fresh", proof=True)
        if _is_clear(chase.hit, inquiry.run(ALONE_FRESH, trial)):
            return
    raise ForksMislead


def _is_clear(hit: Hit, outcome: Outcome) -> bool:
    return outcome.status in ("passed", "failed") and not hit(outcome)


def in_words(proof: Proof, otherwise: str, then: str) -> str:
    """Such as "alone: passes 6 of 6. After the culprit: fails 5 of 5."."""
    without, after = proof.without, proof.after
    return f"{otherwise} {without.misses} of {without.runs}. {then} {after.hits} of {after.runs}."


def the_culprits(culprits: Order) -> str:
    return "the culprit" if len(culprits) == 1 else "the culprits"
