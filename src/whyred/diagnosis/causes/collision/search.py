"""Run the victim beside each test that uses the same files or sockets."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.core.search.flips import Unsteady, find_flip, repeats
from whyred.diagnosis.causes.collision.sharing import closeness, overlaps, rivals
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import EXPECTED, Claim, Estimate, Search
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions, Overlap
from whyred.trials.model.records import Touch
from whyred.trials.model.state import Change, Frame, Leak, Write
from whyred.trials.model.trial import Outcome, Trial

SURVEY, EXPERIMENT = "recording files and sockets", "beside another test, in two workers"
FIRST_BATCH, MOST_RIVALS, MOST_STRANGERS = 30, 12, 4
IN_TURN = Overlap("culprit")


def searches(case: Case) -> list[Search]:
    def estimate() -> Estimate | None:
        is_possible = case.is_parallel and case.passes_alone and not case.failing_order
        return Estimate(EXPECTED, 4, "fresh") if is_possible else None

    return [Search(estimate, lambda: _search(case))]


def _search(case: Case) -> Claim | None:
    configuration = case.executor.configuration
    if configuration.runner != "django" and "xdist" not in (configuration.toolchain.plugins or {}):
        case.note("The log's run used xdist. Install it here, so that we can try collisions.")
        return None
    ours = _touches(case, (case.victim,))
    strangers: dict[str, list[Touch]] = {}
    for batch in case.allowance.in_time(_batches(case.ranked(case.others))):
        sharing, unrelated = rivals(ours, _touches(case, batch))
        strangers |= unrelated
        for culprit, theirs in case.allowance.in_time(islice(sharing.items(), MOST_RIVALS)):
            if claim := _try(case, culprit, ours, theirs):
                return claim
    # Asking whether a file exists, for one, leaves no record.
    for culprit, theirs in case.allowance.in_time(islice(strangers.items(), MOST_STRANGERS)):
        if claim := _try(case, culprit, ours, theirs):
            return claim
    return None


def _batches(tests: Order) -> Iterator[Order]:
    start, size = 0, FIRST_BATCH
    while batch := tests[start : start + size]:
        yield batch
        start, size = start + size, size * 4


def _touches(case: Case, tests: Order) -> tuple[Touch, ...]:
    """A crash loses the record, so that test is left out."""
    case.executor.progress(SURVEY)
    outcome = case.executor.run(Trial(tests, record="touches"))
    is_lost = outcome.failure and outcome.failure.symptom != "failure" and not outcome.touches
    if (died := tests[-1] if is_lost else outcome.blocker) and len(tests) > 1:
        return _touches(case, tuple(test for test in tests if test != died))
    return outcome.touches


def _try(case: Case, culprit: str, ours: tuple[Touch, ...], theirs: list[Touch]) -> Claim | None:
    outcomes: dict[Overlap, Outcome] = {}

    def trial_of(overlap: Overlap) -> Trial:
        conditions = Conditions(hash_seed=case.executor.hash_seed, overlap=overlap)
        return Trial((culprit, case.victim), conditions, "fresh", proof=True)

    def runs(values: Iterable[Overlap]) -> Generator[tuple[Overlap, bool | None], None, None]:
        with closing(case.run_all(EXPERIMENT, map(trial_of, values))) as results:
            for trial, outcome in results:
                overlap = trial.conditions.overlap
                assert overlap
                outcomes[overlap] = outcome
                hit = case.is_the_logged_failure(outcome)
                yield overlap, hit or (False if outcome.passed else None)

    patience = max(1.0, 3 * case.allowance.seconds_of((culprit,)), 3 * case.allowance.seconds_alone)
    stops = overlaps(ours, theirs, round(patience, 1))
    # If it fails after the culprit as well, that is pollution.
    if not (stops and case.run(EXPERIMENT, trial_of(IN_TURN)).passed):
        return None
    found = None
    with suppress(Unsteady):
        found = find_flip(stops, runs, case.allowance.risk, passing=IN_TURN)
    if not found:
        return None
    overlap, outcome = found[0], outcomes[found[0]]
    stopped_alone = trial_of(replace(overlap, in_vain=True))
    if overlap.first == "victim" and not case.run(EXPERIMENT, stopped_alone).passed:
        return None  # The stop alone makes it fail.
    waits, other = ("it", "the culprit") if overlap.first == "victim" else ("the culprit", "it")
    times = repeats(case.allowance.risk)
    verdict = Verdict(
        "collision",
        outcome.failure,
        (culprit,),
        among=f"{len(case.others):,} other tests",
        proof=f"In two workers, one after the other: passes {times} of {times}. When "
        f"{waits} stops after {overlap.stops_after} while {other} runs: "
        f"fails {times} of {times}.",
        failing=trial_of(overlap),
        leaks=_shared(case.victim, culprit, overlap, outcome.touches),
    )
    return Claim(verdict, trial_of(overlap))


def _shared(
    victim: str, culprit: str, overlap: Overlap, seen: tuple[Touch, ...]
) -> tuple[Leak, ...]:
    """Return what the first of them had last touched when it stopped, in that very run."""
    first = victim if overlap.first == "victim" else culprit
    own, others = ([t for t in seen if (t.test == first) is side] for side in (True, False))
    places = [(touch.line, touch.ordinal) for touch in own]
    if (place := (overlap.stops_after, overlap.touch)) not in places:
        return ()
    held = [touch for touch in own[: places.index(place) + 1] if touch.verb != "sleeps"]
    stop = max(reversed(held), key=lambda t: any(closeness(t, o) for o in others), default=None)
    if not stop:
        return ()
    near = [touch for touch in others if closeness(stop, touch)]
    other = max(near, key=lambda touch: closeness(stop, touch), default=None)
    ours, theirs = (stop, other) if first == victim else (other, stop)
    change = Change(stop.name, "shared", before=_in_words(ours), after=_in_words(theirs))
    line = (theirs or stop).line
    return (Leak(change, culprit, Write((Frame(line.path, line.number),)), line.code),)


def _in_words(touch: Touch | None) -> str:
    return f"{touch.verb} it at {touch.line}" if touch else "depends on it"
