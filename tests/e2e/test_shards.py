"""Plans, shards, slow lists and runner sizes."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from running import outcomes, passing, run

from whyred.ci.history.model import Record
from whyred.ci.shards.model import Measurement
from whyred.ci.shards.rules import planning, timings
from whyred.reports.contents import Entry, Run, Slowness, Status, Summary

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
            parameter = f"[{chance.random() if is_unstable else case}]" * bool(cases)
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


def test_trading_beats_longest_first_and_a_target_sets_the_count():
    times = {f"{n}.py::t": Measurement(seconds) for n, seconds in enumerate([3, 3, 2, 2, 2])}
    assert [shard.seconds for shard in planning.make_plan(times, 2).shards] == [6, 6]
    assert [len(planning.plan_for_target(times, t).shards) for t in (12, 6, 5, 1)] == [1, 2, 3, 5]


def test_numbered_cases_stay_together():
    for name, units in (("pair", 1), ("", 4)):
        plan = planning.make_plan({f"a.py::t[{name}{n}]": Measurement(1) for n in range(4)}, 2)
        assert sum(len(shard.units) for shard in plan.shards) == units


def test_the_slow_list_does_not_flap():
    def slow(*times, listed=()):
        files = (Summary("r", "run", slowness=Slowness("skip", listed)),)
        entries = (Entry("t", Status.PASSED if s else Status.SKIPPED, s) for s in times)
        records = [Record(Run(str(n), "j"), files, {"t": each}) for n, each in enumerate(entries)]
        return bool(timings.slow_list(records, 60, 45))

    assert slow(70) and slow(61, 62, 59, 50, 50, 50) and slow(0, 0, 0, listed=("t",))
    assert not (slow(59, 50, 59) or slow(1, 1, 900, 1) or slow(70, 70, 40, 40, listed=("t",)))


def timed(repository, job, **seconds):
    cases = "".join(
        f'<testcase classname="{f}" name="test_ok[0]" time="{s}"/>' for f, s in seconds.items()
    )
    (repository.path / "t.xml").write_text(f'<testsuite name="pytest">{cases}</testsuite>')
    repository.json("ingest", "t.xml", "--job", job)


def files(answer):
    return sorted(
        {t["test"].partition(".")[0] for t in answer["tests"] if t["outcome"] == "passed"}
    )


def test_shards_with_and_without_a_history(repository):
    project = repository.project.write(**{f"test_{name}": passing(1) for name in "abcd"})
    repository.commit()
    assert "no times" in repository.json("plan", "--shards", "2", "--output", "p.json")["notes"][0]
    both = [files(run(project, "--shard", f"{n}/2", "--db", "other.db")) for n in (1, 2)]
    assert both == [["test_a", "test_c"], ["test_b", "test_d"]]
    assert repository.classes("--db", "other.db") == []
    assert repository.answer["jobs"] == ["tests 1/2", "tests 2/2"]

    timed(repository, "unit", test_a=30, test_b=10, test_c=10)
    timed(repository, "other", test_a=1, test_b=1, test_c=500)
    plan = repository.json("plan", "--target", "30s", "--job", "unit", "--output", "p.json")
    assert [shard["seconds"] for shard in plan["shards"]] == [30, 20]
    both = [files(run(project, "--shard", f"{n}/2", "--plan", "p.json")) for n in (1, 2)]
    assert both == [["test_a"], ["test_b", "test_c", "test_d"]]
    assert project.whyred("run", "--shard", "1/3", "--plan", "p.json").returncode == 2
    assert not run(project, "--shard", "9/9")["blocks"]


def test_slow_tests_are_skipped_in_one_job_and_run_in_the_other(repository):
    project = repository.project.write(test_a=passing(1), test_b=passing(1))
    repository.commit()
    timed(repository, "unit", test_a=90, test_b=1)
    timed(repository, "other", test_a=1, test_b=1)
    assert files(run(project, "--slow", "skip", "--job", "other")) == ["test_a", "test_b"]
    for _ in range(2):
        repository.commit()
        skipping = run(project, "--slow", "skip", "--job", "unit")
        assert files(skipping) == ["test_b"] and len(skipping["tests"]) == 2
        assert outcomes(run(project, "--slow", "only", "--job", "nightly")) == {
            "test_ok[0]": "passed"
        }
    for _ in range(2):
        repository.commit()
        assert files(run(project, "--slow", "only", "--job", "unit (slow)")) == ["test_a"]
    assert files(run(project, "--slow", "skip", "--job", "unit")) == ["test_a", "test_b"]


def test_a_reviewed_slow_list_stands_above_the_history(repository):
    project = repository.project.write(test_a=passing(1), test_b=passing(1))
    listed = '{"format": 1, "slow": {"unit": ["test_b.py::test_ok[0]"]}}'
    repository.commit({"whyred.toml": "slow.file = 'slow.json'", "slow.json": listed})
    timed(repository, "unit", test_a=90, test_b=1)
    assert files(run(project, "--slow", "skip", "--job", "unit")) == ["test_a"]
    assert files(run(project, "--slow", "only", "--job", "nightly")) == ["test_b"]


def test_a_warning_for_each_job_that_a_test_will_not_fit(repository):
    project = repository.project.write(test_a="def test_big(): b'x' * (200 * 2**20)")
    repository.commit({"whyred.toml": "[runners]\nunit = '1G'\nnightly = '150M'"})
    run(project, "--job", "unit")
    plan = repository.json("plan", "--shards", "1", "--runner", "weekly=128M")
    assert [(w["job"], w["test"]) for w in plan["warnings"]] == [
        (job, "test_a.py::test_big") for job in ("nightly", "weekly")
    ]
    assert plan["shards"][0]["memory"] > 200 * 2**20
    assert "will not fit" in repository.whyred("plan").stdout
