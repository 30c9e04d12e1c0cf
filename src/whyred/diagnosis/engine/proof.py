"""Prove what forks point to: rule out chance, then see it again in fresh processes."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from msgspec.structs import replace

from whyred.core.ids import Order, files_of, function_of
from whyred.core.search.odds import Tally, tries_to_clear
from whyred.diagnosis.engine.case import ALONE, ALONE_FRESH, ByChance, Case, ForksMislead
from whyred.diagnosis.engine.cause import Claim
from whyred.diagnosis.engine.clues import uses
from whyred.diagnosis.engine.order_search import Hit, OrderSearch, fails_like
from whyred.diagnosis.engine.ranking import draws_random_numbers
from whyred.diagnosis.model import Effect, Verdict
from whyred.trials.executor import Pending, TrialExecutor
from whyred.trials.model.conditions import Conditions, Ordering
from whyred.trials.model.trial import Failure, Outcome, Trial
from whyred.trials.replays import portable_replay, replay_command

AFTER = "after the culprits"
ADDRESSES, SET_ORDERS = "alone, with the order of sets fixed", 10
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

    def claim(
        self,
        case: Case,
        cause: str,
        failure: Failure,
        otherwise: str,
        then: str,
        among: str = "",
        *,
        order: Order | None = None,
        red: Trial | None = None,
    ) -> Claim:
        """`otherwise` and `then` introduce the two tallies, as in "alone: passes 6 of 6".

        `red` is the failing trial, where the one with the culprits passes.
        """
        without, after = self.without, self.after
        verdict = Verdict(
            cause,
            failure if red else self.outcome.failure,
            self.culprits,
            effects=(self.effect(failure),),
            order=case.before if order is None else order,
            among=among,
            proof=f"{otherwise} {without.misses} of {without.runs}. "
            f"{then} {after.hits} of {after.runs}.",
            failing=None if red else self.trial,
        )
        return Claim(verdict, red or self.trial)


def confirm(case: Case, claim: Claim) -> None:
    """Make the claim the verdict, once its failure has been seen in a fresh process.

    Nothing else confirms a verdict. Raises ForksMislead.
    """
    red, failure = claim.red, claim.verdict.failure
    assert failure
    is_seen = red == alone_trial(case) and fails_like(failure)(case.alone)
    if not (is_seen or case.log.failed_afresh(red, failure)):
        red, _ = reproduce(case, red, fails_like(failure), ALONE, claim.tries)
    replay, portable = replay_command(case.executor, red), portable_replay(case.executor, red)
    case.lead = replace(claim.verdict, confirmed=True, replay=replay, portable_replay=portable)


def alone_trial(case: Case) -> Trial:
    return plain_trial(case.executor, Trial((case.victim,)))


def plain_trial(executor: TrialExecutor, trial: Trial, ids: Order | None = None) -> Trial:
    """Return the trial as a pytest command that a user could type."""
    arguments = executor.runner.plain_arguments(ids or trial.order, trial.conditions.files or ())
    return replace(trial, plain=arguments, start="fresh", proof=True)


def prove(
    search: OrderSearch, culprits: Order, experiment: str = AFTER, *, minimal: bool = True
) -> Proof:
    """Compare the victim with and without the culprits. Raises Unproved or ForksMislead."""
    case, executor = search.case, search.case.executor
    early = executor.submit(next(_forms(executor, search.trial_of(culprits))))
    if not (case.quick or case.set_orders) and uses(case.footprint, "sets"):
        case.begin_early(_with_set_orders(search)[0])
    try:
        without, after = search.compare(culprits, experiment, head_start=1)
        if minimal and culprits[1:] and (fewer := search.narrow_again(culprits, after)) != culprits:
            early.cancel()
            return prove(search, fewer, experiment)
        contradictions = case.contradictions
        trial, outcome = reproduce(
            case, search.trial_of(culprits), search.hit, experiment, tries_for(after), early
        )
    finally:
        early.cancel()
    _confirm_baseline(search)
    is_unsteady = after.misses or without.hits or search.tries > 1
    if (is_unsteady or not case.quick) and uses(case.footprint, "sets"):
        _rule_out_addresses(search)
    if executor.forks_after_collection and draws_random_numbers(case.footprint):
        # Forks inherit the state of the user's own generators, so they are not independent.
        without, after = search.compare(culprits, experiment, "imported")
    control: Trial | None = search.trial_of(())
    if executor.runner.start == "fresh":
        control = None
    elif control and case.contradictions > contradictions and not after.misses:
        # We took the best of several fresh runs, which chance alone can supply.
        without, after = compare_afresh(search, trial, control, experiment)
        control = None
    _end_without_culprits(search, culprits, experiment, without)
    return Proof(culprits, without, after, trial, outcome, control)


def _with_set_orders(search: OrderSearch) -> list[Trial]:
    alone = search.trial_of(())
    conditions = replace(alone.conditions, files=alone.conditions.files or files_of(alone.order))
    return [
        replace(alone, conditions=replace(conditions, ordering=order), start="imported", proof=True)
        for order in (Ordering("set", number) for number in range(SET_ORDERS))
    ]


def _rule_out_addresses(search: OrderSearch) -> None:
    """Any test shifts the addresses of later objects, and so the odds of a set's order."""
    case, trials = search.case, _with_set_orders(search)
    known = case.set_orders
    if trials[0] not in known:
        known[trials[0]] = case.run(ADDRESSES, trials[0])
    if not known[trials[0]].asks:  # Nothing is hashed by address.
        return
    known.update(case.run_all(ADDRESSES, [trial for trial in trials if trial not in known]))
    for trial in (trial for trial in trials if search.hit(known[trial])):
        if all(search.hit(case.run(ADDRESSES, trial)) for _ in range(3)):
            raise ByChance("Its outcome depends on the addresses of its objects.")


def compare_afresh(
    search: OrderSearch, confirmed: Trial, control: Trial, experiment: str = AFTER
) -> tuple[Tally, Tally]:
    """Rule out chance by fresh processes alone, alike on both sides. Raises Unproved."""
    conditions = confirmed.conditions
    files = conditions.files or (files_of(confirmed.order) if confirmed.plain else None)
    alike = replace(conditions, files=files, hash_seed=search.case.executor.hash_seed)
    after = replace(confirmed, plain=None, conditions=alike)
    alike = replace(alike, files=control.conditions.files or files, after_itself=False)
    without = replace(after, order=control.order, conditions=alike)
    return search.weigh(without, after, f"{experiment}, in a fresh process")


def _end_without_culprits(
    search: OrderSearch, culprits: Order, experiment: str, record: Tally
) -> None:
    """Had something drifted during the proof, this last run would hit too."""
    case, (without, _) = search.case, search.sides(culprits)
    outcome = case.run(ALONE, without)
    if search.hit(outcome):
        case.baseline += [outcome] if without == Trial((case.victim,)) else []
        search.compare(culprits, experiment)
    record.add(search.hit(outcome))


def tries_for(record: Tally) -> int:
    return tries_to_clear(record) if record.misses else 2


def reproduce(
    case: Case,
    trial: Trial,
    hit: Hit,
    experiment: str,
    tries: int = 1,
    early: Pending | None = None,
) -> tuple[Trial, Outcome]:
    """Return the plainest form of the trial that hits in a fresh process."""
    experiment += ", in a fresh process"
    for form in _forms(case.executor, trial):
        for attempt in repeat(form, tries):
            if early and early.trial == attempt:
                case.executor.progress(experiment)
                outcome, early = case.wait(experiment, early), None
            else:
                outcome = case.run(experiment, attempt)
            if hit(outcome):
                return form, outcome
            if outcome.status == "not-run":
                break
            case.contradictions += 1
    raise ForksMislead


def _forms(executor: TrialExecutor, trial: Trial) -> Iterator[Trial]:
    has_repeats = len({*trial.order}) < len(trial.order)  # pytest runs an id only once.
    if len(trial.order) > MOST_IDS or (has_repeats and executor.setup.runner == "pytest"):
        yield from ordered_forms(executor, trial)
        return
    plain = plain_trial(executor, trial)
    yield plain
    bare = tuple(function_of(test) if executor.is_only_case(test) else test for test in trial.order)
    if bare != trial.order:  # An id may change at each collection.
        plain = plain_trial(executor, trial, (*bare[:-1], trial.order[-1]))
        yield plain
        yield plain_trial(executor, trial, bare)
    if executor.varies_hash_seed:
        seed = trial.conditions.hash_seed or executor.hash_seed
        yield replace(plain, conditions=replace(trial.conditions, hash_seed=seed))
    yield from ordered_forms(executor, trial)


def ordered_forms(executor: TrialExecutor, trial: Trial) -> Iterator[Trial]:
    """Yield fresh trials in which the probe picks the order: with few files, then with all."""
    seeded = replace(trial.conditions, hash_seed=trial.conditions.hash_seed or executor.hash_seed)
    ordered = replace(trial, start="fresh", proof=True, conditions=seeded, plain=None)
    if seeded.files is None:
        files = files_of(trial.order)
        in_sequence = tuple(file for file in executor.suite.files if file in files)
        yield replace(ordered, conditions=replace(seeded, files=in_sequence or files))
    yield ordered


def _confirm_baseline(search: OrderSearch) -> None:
    """Without the culprits, a fresh process must not hit."""
    case = search.case
    if _is_clear(search.hit, case.alone):
        return
    case.contradictions += search.hit(case.alone)
    without = search.trial_of(())
    conditions = Conditions(without.conditions.files, case.executor.hash_seed)
    for _ in range(3):  # The comparison has shown that it hits far less often, if ever.
        trial = replace(without, conditions=conditions, start="fresh", proof=True)
        if _is_clear(search.hit, case.run(ALONE_FRESH, trial)):
            return
    raise ForksMislead


def _is_clear(hit: Hit, outcome: Outcome) -> bool:
    return outcome.status in ("passed", "failed") and not hit(outcome)


def the_culprits(culprits: Order) -> str:
    return "the culprit" if len(culprits) == 1 else "the culprits"
