"""The engine on a simulated runner: each test asserts the answer, and the trials that it took."""

import random
from datetime import date, timedelta
from itertools import count

import pytest
from simulation import VICTIM, other

from whyred.diagnosis.engine.cause import LIKELY, POSSIBLE, Cause, Claim, Estimate, Search
from whyred.diagnosis.engine.proof import alone_trial
from whyred.diagnosis.model import Factor, Verdict
from whyred.reports.model import LoggedFailure
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.records import Footprint
from whyred.trials.model.trial import Failure

SETS = Footprint(kinds=frozenset({"set"}))


def day(run):
    clock = run.conditions.clock
    return date.fromisoformat(clock.at[:10]) if clock else date.today()


def brief(answer):
    return answer.cause, answer.culprits


@pytest.mark.parametrize(("tests", "seconds", "most"), [(100, 0.001, 35), (2000, 0.05, 55)])
def test_one_culprit(simulate, tests, seconds, most):
    culprit = other(tests // 3)
    answer = simulate(
        lambda run: culprit not in run.before, tests=tests, seconds=seconds, quick=True, budget=9000
    )
    assert brief(answer) == ("polluted", (culprit,))
    assert answer.replay == f"pytest {culprit} {VICTIM}"
    assert answer.trials <= most


def test_two_culprits_that_are_needed_together(simulate):
    answer = simulate(lambda run: not {other(7), other(61)} <= {*run.before})
    assert brief(answer) == ("polluted", (other(7), other(61)))
    assert answer.trials <= 90


def test_independent_culprits_are_all_named(simulate):
    answer = simulate(lambda run: {other(7), other(61)}.isdisjoint(run.before))
    assert {answer.culprits, *answer.other_culprits} == {(other(7),), (other(61),)}
    assert answer.trials <= 60


def test_a_culprit_that_runs_later_by_default(simulate):
    answer = simulate(lambda run: other(40) not in run.before, at=10)
    assert brief(answer) == ("polluted", (other(40),))
    assert "so we tried other orders" in answer.case.notes[0]
    assert answer.trials <= 100


def test_a_culprit_that_acts_half_the_time(simulate):
    answer = simulate(
        lambda run: other(30) not in run.before or run.luck.random() < 0.5, quick=True
    )
    assert brief(answer) == ("polluted", (other(30),))
    assert answer.trials <= 200


@pytest.mark.parametrize("setter", [5, 95])
def test_a_brittle_test(simulate, setter):
    answer = simulate(lambda run: other(setter) in run.before, at=50)
    assert brief(answer) == ("brittle", (other(setter),))
    assert answer.replay == f"pytest {VICTIM}"
    assert answer.trials <= 45


def test_a_setter_whose_work_the_next_test_undoes(simulate):
    answer = simulate(lambda run: run.before[-1:] == (other(50),))
    assert brief(answer) == ("brittle", (other(50),))
    assert answer.trials <= 35


def test_a_hidden_setter_is_sought_once_other_tests_change_the_failure(simulate):
    def victim(run):
        return run.before[-1:] == (other(20),) or f"AssertionError: {len(run.before)}"

    answer = simulate(victim, at=0)
    assert brief(answer) == ("brittle", (other(20),))
    assert answer.trials <= 130


@pytest.mark.parametrize(("cause", "passes_with_it"), [("import-time", False), ("brittle", True)])
def test_a_file_that_is_only_collected(simulate, cause, passes_with_it):
    answer = simulate(lambda run: ("test_4.py" in run.collected) == passes_with_it)
    assert brief(answer) == (cause, ("test_4.py",))
    assert answer.trials <= 30


def test_a_second_run(simulate):
    answer = simulate(lambda run: VICTIM not in run.before, tests=10)
    assert brief(answer) == ("second-run", (VICTIM,))
    assert answer.trials <= 75


def test_a_second_run_yields_to_another_test_that_does_the_same(simulate):
    answer = simulate(lambda run: {VICTIM, other(40)}.isdisjoint(run.before), at=0, quick=True)
    assert brief(answer) == ("polluted", (other(40),))
    assert answer.trials <= 100


CONDITIONS = {
    "hash-seed": (lambda run: int(run.hash_seed) % 4 != 3, {"footprint": SETS}),
    "random": (lambda run: run.luck.random() > 0.2, {"uses": ["random.random"]}),
    "clock": (lambda run: (day(run).month, day(run).day) != (2, 29), {"uses": ["time.time"]}),
    "timezone": (
        lambda run: (
            "Kiritimati" not in str(run.conditions.zone) and "+14" not in str(run.conditions.zone)
        ),
        {"uses": ["time.mktime"]},
    ),
    "locale": (lambda run: run.conditions.locale != "C", {"uses": ["io.open"]}),
}


@pytest.mark.parametrize(
    ("cause", "most"),
    [("hash-seed", 45), ("random", 45), ("clock", 75), ("timezone", 45), ("locale", 40)],
)
def test_a_condition_that_the_victim_is_seen_to_use(simulate, cause, most):
    victim, clues = CONDITIONS[cause]
    answer = simulate(victim, **clues)
    assert (answer.cause, answer.confirmed) == (cause, True)
    assert answer.trials <= most


def test_a_hint_goes_before_the_order(simulate):
    answer = simulate(CONDITIONS["locale"][0], hint=Conditions(locale="C"))
    assert answer.cause == "locale"
    assert "the default order" not in answer.case.log.endings
    assert answer.trials <= 30


def test_a_zone_yields_to_a_test_that_sets_it(simulate):
    answer = simulate(
        lambda run: not run.conditions.zone and other(20) not in run.before, at=0, quick=True
    )
    assert brief(answer) == ("polluted", (other(20),))
    assert answer.trials <= 100


ALWAYS_FAILING = {
    "no clue": {},
    "a slow, long suite": {"tests": 5000, "seconds": 0.01, "at": 4000},
    "alone in its suite": {"tests": 0},
    "sets": {"footprint": SETS},
    "a clock, a zone and files": {"uses": ["datetime.now", "io.open"]},
    "a log": {"logged": LoggedFailure(exception="AssertionError")},
}


@pytest.mark.parametrize("kind", ALWAYS_FAILING)
def test_a_test_that_always_fails_takes_at_most_25_trials(simulate, kind):
    answer = simulate(lambda _: False, **ALWAYS_FAILING[kind])
    assert (answer.cause, answer.confirmed) == ("broken", True)
    assert 10 <= answer.trials <= 25


def test_a_test_that_draws_random_numbers_needs_more_failures_to_be_broken(simulate):
    answer = simulate(lambda _: False, uses=["random.random"])
    assert answer.cause == "broken"
    assert 66 <= answer.trials <= 72


@pytest.mark.parametrize(
    ("cause", "victim", "most"),
    [
        ("hash-seed", lambda run: run.hash_seed == "7" and run.conditions.hash_seed == "7", 75),
        ("clock", lambda run: day(run) < date.today() - timedelta(200), 120),
        ("locale", lambda run: run.conditions.locale == "C.UTF-8", 65),
    ],
)
def test_a_rare_pass_keeps_a_test_from_being_broken(simulate, cause, victim, most):
    answer = simulate(victim)
    assert answer.cause == cause
    assert answer.trials <= most


def test_a_message_that_changes_with_the_seed_earns_a_long_search(simulate):
    def victim(run):
        return run.conditions.hash_seed == "40" or f"AssertionError: {run.hash_seed}"

    answer = simulate(victim, footprint=SETS)
    assert (answer.cause, answer.factors[0].passes) == ("hash-seed", "40")
    assert answer.trials <= 100


@pytest.mark.parametrize(
    ("cause", "victim"),
    [
        (
            "timezone",
            lambda run: run.conditions.zone in ("UTC", "UTC0") and not run.conditions.clock,
        ),
        ("clock", lambda run: day(run) < date.today() - timedelta(200) and not run.conditions.zone),
        (
            "hash-seed",
            lambda run: run.conditions.hash_seed in ("2", "3") and not run.conditions.clock,
        ),
    ],
)
def test_one_change_does_not_hide_the_cure_of_another(simulate, cause, victim):
    assert simulate(victim, uses=["datetime.now"]).cause == cause


def test_a_message_that_never_repeats_does_not_lengthen_the_search(simulate):
    numbers = count()
    answer = simulate(lambda _: f"AssertionError: {next(numbers)}", tests=1000)
    assert answer.cause == "broken"
    assert answer.trials <= 25


@pytest.mark.parametrize(
    ("cause", "victim"),
    [
        ("brittle", lambda run: other(100) in run.before),
        (
            "timezone",
            lambda run: bool(run.conditions.zone) and run.conditions.zone.startswith("UTC"),
        ),
    ],
)
def test_a_suite_that_outlasts_the_budget_is_not_run_whole(simulate, cause, victim):
    assert simulate(victim, tests=2000, seconds=0.5, quick=True).cause == cause


def test_an_order_that_fails_only_afresh_beats_a_leap_day(simulate):
    def victim(run):
        return not (run.is_fresh and other(9) in run.before) and CONDITIONS["clock"][0](run)

    answer = simulate(victim, tests=20, seconds=0.2, uses=["time.time"], quick=True, budget=3000)
    assert brief(answer) == ("polluted", (other(9),))


def test_a_test_that_failed_alone_is_not_said_never_to_have_failed(simulate):
    threads, runs = Footprint(started=frozenset({"thread"})), count()

    def victim(run):
        return bool(run.before or run.conditions != Conditions()) or next(runs) != 50

    answer = simulate(victim, footprint=threads, at=0)
    assert answer.case.log.failures and answer.cause == "inconclusive"


def test_the_last_search_gets_the_time_that_is_left(simulate):
    answer = simulate(lambda run: run.conditions.hash_seed != "150", footprint=SETS, budget=120)
    assert (answer.cause, answer.factors[0].fails) == ("hash-seed", "150")


def test_a_test_that_never_fails(simulate):
    answer = simulate(lambda _: True)
    assert (answer.cause, answer.confirmed) == ("not-reproduced", False)
    assert answer.trials <= 200


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_chance_that_nothing_controls_is_blamed_on_nothing(simulate, rate):
    for seed in range(10):
        luck = random.Random(seed)
        answer = simulate(lambda _, luck=luck: luck.random() > rate, tests=20)
        assert (answer.cause, answer.confirmed) == ("inconclusive", False)
        assert answer.trials <= 400


def test_forks_that_mislead_are_given_up(simulate):
    answer = simulate(lambda run: run.is_fresh and other(9) not in run.before, tests=20, quick=True)
    assert brief(answer) == ("polluted", (other(9),))
    assert answer.case.executor.runner.start == "fresh"
    assert answer.trials <= 70


def test_slow_tests_leave_time_for_the_last_search_and_for_its_proof(simulate):
    answer = simulate(CONDITIONS["locale"][0], tests=20, seconds=1, budget=600)
    assert answer.cause == "locale"
    assert answer.seconds <= 600


def test_a_spent_budget_leaves_the_suspects_as_the_lead(simulate):
    answer = simulate(lambda run: other(3) not in run.before, tests=16, seconds=1, budget=40)
    assert (answer.cause, answer.confirmed) == ("inconclusive", False)
    assert other(3) in answer.culprits


@pytest.mark.parametrize(("at", "cause"), [(0, "not-reproduced"), (5, "inconclusive")])
def test_a_budget_that_ends_early_says_whether_the_order_has_passed(simulate, at, cause):
    answer = simulate(lambda _: True, uses=["random.random"], at=at, seconds=10, budget=35)
    assert (answer.cause, answer.trials) == (cause, 3)


def invented(name, estimate, run, **more):
    return Cause(name, "", "", lambda case: [Search(lambda: estimate, lambda: run(case))], **more)


def test_searches_go_by_likelihood_for_each_second(simulate):
    ran = []
    estimates = {
        "slow": Estimate(LIKELY, 10, "fresh"),
        "unlikely": Estimate(POSSIBLE, 10),
        "best": Estimate(LIKELY, 10),
        "tied": Estimate(LIKELY, 10),
    }
    causes = [invented(n, e, lambda _, n=n: ran.append(n)) for n, e in estimates.items()]
    simulate(lambda _: True, causes=causes)
    assert ran == ["best", "tied", "unlikely", "slow"]


@pytest.mark.parametrize("number", [1, 30])
def test_any_number_of_greedy_causes_share_the_budget(simulate, number):
    trials = []

    def use_all_the_time(case):
        runs = case.allowance.in_time(iter(lambda: case.solo, None))
        trials.append(len(list(case.run_all("greedy", runs))))

    causes = [invented(str(n), Estimate(LIKELY), use_all_the_time) for n in range(number)]
    answer = simulate(lambda _: True, causes=causes, seconds=1)
    assert len(trials) == number and max(trials) - min(trials) <= 3
    assert 200 < answer.seconds < 0.9 * 600


def test_a_cause_that_the_runner_cannot_serve_is_left_out(simulate):
    answer = simulate(lambda run: other(3) in run.before, capabilities=frozenset())
    assert set(answer.case.log.endings) == {"alone", "alone, traced", "alone, in a fresh process"}


def test_a_claim_whose_trial_does_not_fail_afresh_is_not_confirmed(simulate):
    def claim(case):
        return Claim(Verdict("rash", Failure(exception="KeyError")), alone_trial(case))

    answer = simulate(lambda run: run.is_fresh, causes=[invented("rash", Estimate(1), claim)])
    assert not answer.confirmed


def test_a_claim_of_a_difference_needs_a_comparison(simulate):
    def claim(case):
        factors = (Factor("moon", "full", "new"),)
        return Claim(Verdict("rash", case.failure, factors=factors), alone_trial(case))

    with pytest.raises(AssertionError, match="compared no trials"):
        simulate(lambda _: False, causes=[invented("rash", Estimate(1), claim)])
