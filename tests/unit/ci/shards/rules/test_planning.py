"""Plans, and the shard that each collected test gets."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyred.ci.shards.model import Measurement
from whyred.ci.shards.rules import planning

# By file and function: its number of cases, whether their ids are unstable, and their seconds
SUITES = st.dictionaries(
    st.tuples(st.sampled_from(["a.py", "a/b.py", "c.py::C"]), st.integers(0, 4)),
    st.tuples(st.integers(0, 6), st.booleans(), st.sampled_from([0, 0.1, 1, 50])),
)


def collect(suite, chance):
    """By what each test really is, the id that this collection gives it."""
    found = {}
    for (place, function), (cases, is_unstable, _) in suite.items():
        for case in range(cases or 1):
            parameter = f"[{chance.random() if is_unstable else case}]" if cases else ""
            found[place, function, case] = f"{place}::test_{function}{parameter}"
    return dict(chance.sample(sorted(found.items()), len(found)))


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(SUITES, SUITES, st.integers(1, 6), st.booleans(), st.integers(0, 99))
def test_every_test_is_in_exactly_one_shard(then, changes, count, has_plan, seed):
    chance = random.Random(seed)
    times = {test: Measurement(then[key[:2]][2]) for key, test in collect(then, chance).items()}
    plan = planning.make_plan(times, count) if has_plan else None
    now, ran = (
        {key: value for key, value in then.items() if chance.random() < 0.9} | changes,
        Counter(),
    )
    for shard in range(count):
        tests = collect(now, chance)
        numbers = planning.assign(list(tests.values()), plan, count)
        ran.update(key for key, number in zip(tests, numbers, strict=True) if number == shard)
    assert ran == Counter(list(collect(now, chance)))


@settings(derandomize=True, database=None, max_examples=200, deadline=None)
@given(SUITES, st.integers(1, 6))
def test_a_run_follows_its_plan_and_files_stay_whole_unless_too_long(suite, count):
    suite = {key: (cases, False, seconds) for key, (cases, _, seconds) in suite.items()}
    times = {test: Measurement(suite[key[:2]][2]) for key, test in collect(suite, random).items()}
    plan, loads, files = planning.make_plan(times, count), Counter(), Counter()
    numbers = dict(zip(times, planning.assign(list(times), plan, count), strict=True))
    for test, number in numbers.items():
        loads[number] += times[test].seconds
        files[test.partition("::")[0]] += times[test].seconds
    assert [loads[n] for n in range(count)] == pytest.approx([s.seconds for s in plan.shards])
    for file in (file for file in files if files[file] < files.total() / count - 1e-6):
        assert len({n for test, n in numbers.items() if test.startswith(f"{file}::")}) == 1


def test_swapping_beats_longest_first_and_a_target_sets_the_count():
    times = {f"{n}.py::t": Measurement(seconds) for n, seconds in enumerate([3, 3, 2, 2, 2])}
    assert [shard.seconds for shard in planning.make_plan(times, 2).shards] == [6, 6]
    assert [len(planning.plan_for_target(times, t).shards) for t in (12, 6, 5, 1)] == [1, 2, 3, 5]


def test_numbered_cases_stay_together():
    for name, units in (("pair", 1), ("", 4)):
        plan = planning.make_plan({f"a.py::t[{name}{n}]": Measurement(1) for n in range(4)}, 2)
        assert sum(len(shard.units) for shard in plan.shards) == units


def files(answer):
    return sorted(
        {t["test"].partition(".")[0] for t in answer["tests"] if t["outcome"] == "passed"}
    )
