import contextlib
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyred.core.search.flips import Unsteady, find_flip
from whyred.core.search.odds import (
    Risk,
    Tally,
    differs,
    interval,
    rate_ruled_out,
    runs_to_call_broken,
    runs_to_find,
    tries_to_clear,
)
from whyred.core.search.shrinking import isolate, shrink
from whyred.diagnosis.engine.ranking import rank
from whyred.diagnosis.engine.rates import RateSearch
from whyred.trials.model.records import Footprint
from whyred.trials.model.suite import Mentions
from whyred.trials.model.trial import Failure

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
TESTS = [f"t{n}" for n in range(64)]


class Question:
    def __init__(self, reproduces):
        self.reproduces, self.asked = reproduces, 0

    def __call__(self, candidates):
        for candidate in candidates:
            self.asked += 1
            if self.reproduces(candidate):
                return candidate
        return None


@seeded
@given(st.permutations(TESTS))
def test_one_culprit_takes_few_trials(order):
    question = Question(lambda candidate: "t7" in candidate)
    assert shrink(tuple(order), question) == ("t7",)
    assert question.asked <= 12


@seeded
@given(st.sets(st.sampled_from(TESTS), min_size=1, max_size=4), st.integers(0, 63))
def test_culprits_needed_together_are_found_in_their_order(culprits, cut):
    wanted = tuple(test for test in TESTS if test in culprits)
    cut = min(cut, TESTS.index(wanted[-1]))
    question = Question(lambda candidate: culprits <= set(candidate))
    assert isolate(tuple(TESTS[:cut]), tuple(TESTS[cut:]), question) == wanted


def test_a_culprit_that_was_cleaned_up_is_not_the_one_blamed():
    def reproduces(order):
        writers = [test for test in order if test in ("t3", "t20", "t50")]
        return bool(writers) and writers[-1] != "t20"

    assert shrink(tuple(TESTS), Question(reproduces)) == ("t50",)


def decide(generator, baseline_rate, suspect_rate):
    baseline, suspect = Tally(), Tally()
    while (verdict := differs(baseline, suspect)) is None:
        if baseline.runs <= suspect.runs * 1.15:
            baseline.add(generator.random() < baseline_rate)
        else:
            suspect.add(generator.random() < suspect_rate)
    return verdict, baseline.runs + suspect.runs


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5, 0.7])
def test_chance_passes_for_a_cause_at_most_once_in_a_thousand(rate):
    generator = random.Random(1)
    assert sum(decide(generator, rate, rate)[0] for _ in range(4000)) <= 4


@pytest.mark.parametrize(("rate", "most_runs"), [(1.0, 11), (0.5, 45), (0.25, 110)])
def test_a_real_effect_is_shown_in_few_runs(rate, most_runs):
    generator = random.Random(2)
    results = [decide(generator, 0, rate) for _ in range(300)]
    assert sum(verdict for verdict, _ in results) >= 297
    assert sum(runs for _, runs in results) / 300 <= most_runs


def oracle(generator, rate_of):
    def runs(values):
        for value in values:
            yield value, generator.random() < rate_of(value)

    return runs


@pytest.mark.parametrize("rate", [0.3, 0.5])
def test_chance_is_pinned_on_one_of_five_factors_at_most_once_in_a_thousand(rate):
    runs, claims = oracle(random.Random(3), lambda _: rate), 0
    for _ in range(10_000):
        risk = Risk()
        for _ in range(5):
            with contextlib.suppress(Unsteady):
                claims += find_flip(range(100), runs, risk) is not None
    assert claims <= 10


def test_any_number_of_comparisons_share_one_risk():
    risk, spent = Risk(), 0
    for _ in range(1000):
        spent += risk.level
        risk.record(False)
    assert 0.00099 < spent <= 0.001


def test_a_factor_that_fails_once_in_a_hundred_is_hardly_ever_missed():
    generator, found = random.Random(4), 0
    for _ in range(500):
        rates = [generator.random() < 0.01 for _ in range(runs_to_find(0.01))]
        flip = find_flip(range(len(rates)), oracle(generator, rates.__getitem__), Risk())
        found += flip is not None and rates[flip[0]] and not rates[flip[1]]
    assert found >= 490


def provoke(generator, natural, effects=()):
    """The timings blamed, among 60 of which only those in `effects` matter."""
    runs = oracle(generator, lambda timing: dict(effects).get(timing, natural))
    tally = Tally(sum(failed for _, failed in runs([None] * 30)), 30)
    shifts = RateSearch(runs, tally, Risk()).shifts((timing, 1) for timing in range(1, 61))
    return {timing for shift in shifts for timing in shift} - {None}


@pytest.mark.parametrize("rate", [0.02, 0.15, 0.5, 0.9])
def test_chance_is_called_a_race_at_most_once_in_a_thousand(rate):
    generator = random.Random(5)
    assert sum(bool(provoke(generator, rate)) for _ in range(2000)) <= 2


@pytest.mark.parametrize(
    ("natural", "effects"),
    [(0, {40: 1}), (0.15, {40: 1}), (0.5, {10: 1, 13: 0}), (0.5, {40: 1}), (1, {40: 0})],
)
def test_a_delay_that_decides_the_outcome_is_found_and_no_other(natural, effects):
    generator = random.Random(6)
    blamed = [provoke(generator, natural, effects) for _ in range(300)]
    assert sum(bool(timings) for timings in blamed) >= (
        255 if effects == {40: 1} and natural == 0.5 else 290
    )
    assert sum(not timings <= effects.keys() for timings in blamed) <= 3


@pytest.mark.parametrize(("may_vary", "pass_rate"), [(False, 0.5), (True, 0.3)])
def test_a_flaky_test_is_called_broken_at_most_once_in_a_thousand(may_vary, pass_rate):
    generator, (runs, _) = random.Random(7), runs_to_call_broken(may_vary)
    streaks = (all(generator.random() > pass_rate for _ in range(runs)) for _ in range(50_000))
    assert sum(streaks) <= 50 + 2 * 50**0.5


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
def test_an_interval_mostly_holds_the_true_rate(rate):
    generator = random.Random(8)
    tallies = (Tally(sum(generator.random() < rate for _ in range(30)), 30) for _ in range(2000))
    assert 1840 <= sum(low <= rate <= high for low, high in map(interval, tallies)) <= 1980


def test_a_rarer_effect_needs_more_misses_to_clear_a_test():
    assert [tries_to_clear(Tally(hits, 20)) for hits in (20, 10, 5)] == [2, 9, 22]


def test_thirty_passes_rule_out_one_in_ten():
    assert rate_ruled_out(30) == pytest.approx(0.095, abs=0.001)


def test_a_test_that_reaches_the_victims_state_through_a_helper_ranks_first():
    names = {f"a.py::t{n}": ("shop", "total") for n in range(30)}
    names["a.py::t4"] += ("configure",)
    mentions = Mentions(names, helpers={"configure": ("SETTINGS",)})
    footprint = Footprint(frozenset({"shop", "SETTINGS"}))
    assert rank(tuple(names), "z.py::victim", footprint, mentions)[:2] == ("a.py::t4", "a.py::t29")


def test_signatures_ignore_values_but_not_sites_or_wording():
    def signature(message, line=3):
        return Failure("failure", "call", "OSError", message, (("t.py", line),)).signature

    assert signature("no /tmp/a1/x at 0x7f12 for 'a'") == signature("no /tmp/b/y at 0x1 for 'bc'")
    assert signature("no such file") != signature("disk is full")
    assert signature("no such file") != signature("no such file", line=4)
