"""What `whyred run --retries` counts as a cure."""

import json

import pytest
from projects import VICTIM
from running import FLAKY, XDIST, cases, label, outcomes, run

from whyred.ci.run import rules
from whyred.reports.run_record import Precedent

# Each process that imports this gets the next number, from 0.
COUNTING = """
import itertools, os, pytest
for PROCESS in itertools.count():
    try:
        os.mkdir(f"process{PROCESS}")
        break
    except FileExistsError:
        pass
"""
ROTATED = COUNTING + "NUMBERS = [(n + PROCESS) % 4 for n in range(4)]\n"


def by_order(answer):
    return [each["test"] for each in answer["tests"] if each["depends_on_order"]]


def test_a_failure_that_repeats_in_its_order_blocks_until_trunk_has_it(repository):
    project = repository.project.plant(culprit="pass")
    repository.commit()
    assert not run(project, "--retries", "1")["blocks"]
    repository.git("checkout", "-b", "leak")
    project.plant()
    repository.commit()
    done = project.whyred("run", "--retries", "1")
    assert done.returncode == 1 and "depends on the order" in done.stdout
    assert label(cases(project)["test_victim"]) == "failure AssertionError"
    assert repository.classes() == ["new"]
    assert "depends on the order" in repository.answer["failures"][0]["evidence"]

    repository.git("checkout", "-B", "main")
    repository.git("checkout", "-b", "innocent")
    repository.commit()
    answer = run(project, "--retries", "1")
    assert by_order(answer) == [VICTIM] and not answer["blocks"]
    assert "trunk has it too" in answer["notes"][0] and "repeat 1 of 1" in answer["output"]
    assert repository.classes() == ["broken-trunk"]
    assert run(project, "--retries", "1", "--fail-on-flaky")["blocks"]


@pytest.mark.parametrize("flags", [[], [*XDIST, "-n2", "--dist=loadfile"]], ids=str)
def test_one_repeat_serves_all_the_failures_that_pass_alone(project, witness, flags):
    def module(name, failure):
        leak = f"def test_leak():\n    {witness.say(repr(name))}\n    seen.append(1)"
        victims = f"def test_{name}1(): assert not seen\ndef test_{name}2(): {failure}"
        return f"import os\nseen = []\n{leak}\n{victims}"

    project.write(test_a=f"{FLAKY}\n{module('a', 'assert not seen')}")
    project.write(test_b=module("b", "assert not seen"))
    answer = run(project, "--retries", "1", "--", *flags)
    assert sorted(by_order(answer)) == [f"test_{x}.py::test_{x}{n}" for x in "ab" for n in "12"]
    assert outcomes(answer)["test_flaky"] == "flaky" and answer["blocks"]
    assert sorted(witness.lines()) == sorted("ab" * (1 + rules.FEWEST_REPEATS))


@pytest.mark.parametrize("flags", [[], [*XDIST, "-n1"]], ids=str)
def test_a_crash_can_depend_on_the_order(project, flags):
    project.plant(victim="state.seen and os.abort()").write(test_zz="def test_last(): pass")
    answer = run(project, "--retries", "1", "--", *flags)
    assert by_order(answer) == [VICTIM] and outcomes(answer)["test_last"] == "passed"


def test_a_repeat_is_on_the_worker_where_the_test_failed(project):
    source = "def test_{0}(worker_id): assert worker_id != 'gw{0}'\n"
    project.write(test_a=source.format(0) + source.format(1))
    answer = run(project, "--retries", "1", "--", *XDIST, "-n2", "--dist=each")
    assert outcomes(answer) == {"test_0": "failed", "test_1": "failed"}


def test_a_repeat_changes_no_other_tests_result(project):
    project.write(test_a="import os\ndef test_once(): os.mkdir('once')", test_b=FLAKY)
    answer = run(project, "--retries", "1", "--", "--report-log=log", "-ppytest_reportlog.plugin")
    assert outcomes(answer) == {"test_once": "passed", "test_flaky": "flaky"}
    logged = [json.loads(line) for line in (project.path / "log").read_text().splitlines()]
    assert [each["outcome"] for each in logged if each.get("when") == "call"] == ["passed"] * 2


def test_a_pass_alone_is_no_cure_if_the_order_cannot_be_repeated(project):
    project.plant(culprit="state.seen.append(1); os.path.exists('x') and os.abort(); os.mkdir('x')")
    answer = run(project, "--retries", "1")
    assert outcomes(answer)["test_victim"] == "failed" and not by_order(answer)


@pytest.mark.parametrize(
    "source",
    [
        "@pytest.mark.parametrize('v', [{'n': n} for n in NUMBERS])\ndef test_a(v): assert v['n']",
        "@pytest.mark.parametrize('v', NUMBERS, ids=list('abcd'))\ndef test_a(v): assert v",
        "@pytest.mark.parametrize('v', [lambda n=n: n for n in NUMBERS])\n"
        "def test_a(v): assert v()",
        "class V:\n    __slots__ = 'n'\n    def __init__(self, n): self.n = n\n"
        "@pytest.fixture(params=map(V, NUMBERS))\ndef v(request): return request.param\n"
        "def test_a(v): assert v.n",
        "def make(n):\n    def test(): assert n\n    return test\n"
        "globals().update({f'test_{place}': make(n) for place, n in enumerate(NUMBERS)})",
    ],
    ids=["dicts", "ids", "functions", "fixture", "generated"],
)
def test_a_retry_finds_the_same_case_wherever_it_has_moved(project, source):
    answer = run(project.write(test_a=ROTATED + source), "--retries", "1")
    (failed,) = (each for each in answer["tests"] if each["outcome"] != "passed")
    assert (failed["outcome"], failed["tries"], failed["depends_on_order"]) == ("failed", 2, False)


@pytest.mark.parametrize(
    ("case", "outcome"),
    [("{'n': PROCESS}", "failed"), ("pytest.param({'n': PROCESS}, id='now')", "flaky")],
)
def test_a_case_whose_values_change_is_known_only_by_a_name(project, case, outcome):
    source = f"@pytest.mark.parametrize('v', [{case}])\ndef test_a(v): assert v['n']"
    answer = run(project.write(test_a=COUNTING + source), "--retries", "1")
    assert list(outcomes(answer).values()) == [outcome]
    assert any("not retried" in note for note in answer["notes"]) == (outcome == "failed")


def test_ordinary_objects_do_not_keep_a_flake_from_its_cure(project):
    source = """
    import datetime, decimal, enum, logging, os, pathlib, re, threading, pytest
    from unittest import mock
    class Client:
        def __init__(self):
            self.lock, self.log, self.me = threading.RLock(), logging.getLogger("a"), self
        def __repr__(self):
            raise SystemExit
    VALUES = [
        Client(), mock.MagicMock(), object(), {"a", "b"}, re.compile("a"), pathlib.Path("a"),
        datetime.date(2001, 2, 3), decimal.Decimal(1), enum.Enum("E", "a").a, len, os, 10**5000,
    ]
    @pytest.mark.parametrize("v", [VALUES])
    def test_a(v):
        assert os.path.exists("tried") or os.mkdir("tried")
    """
    other = "import logging\nlogging.getLogger('b')"
    answer = run(project.write(test_a=source, test_b=other), "--retries", "1", "--", "--tb=line")
    assert outcomes(answer) == {"test_a[v0]": "flaky"}


@pytest.mark.parametrize(
    "flags", [[], [*XDIST, "-n2"], [*XDIST, "-n2", "--dist=loadgroup"]], ids=str
)
def test_each_case_runs_once_though_every_process_numbers_them_anew(project, witness, flags):
    body = f"def test_a(v):\n    {witness.say('v[0]')}\n    v[0] == 1 and os.abort()"
    source = f"@pytest.mark.parametrize('v', [[n] for n in NUMBERS])\n{body}"
    answer = run(project.write(test_a=ROTATED + source), "--", *flags)
    assert sorted(witness.lines()) == list("0123") and answer["counts"]["failed"] == 1


def test_a_known_flake_is_retried_until_it_passes_or_chance_is_ruled_out(repository):
    project = repository.project
    source = """
    import pathlib
    def test_a():
        left = pathlib.Path("left.log")
        left.write_text(str(count := int(left.read_text()) - 1))
        if count >= 0:
            raise TimeoutError("no reply")
    """

    def with_failures(count):
        repository.commit()
        return run(project.write({"left.log": str(count)}), "--retries", "1")["tests"][0]

    project.write(test_a=source)
    assert [with_failures(n)["outcome"] for n in (1, 1)] == ["flaky"] * 2
    repository.commit()
    for attempt in range(1, 13):
        repository.report("--attempt", str(attempt), test_a=None)
    repository.git("checkout", "-b", "change")
    assert with_failures(3)["outcome"] == "flaky"
    broken = with_failures(99)
    assert (broken["outcome"], broken["tries"]) == (
        "failed",
        1 + rules.retries(1, Precedent(2, 14)),
    )
    assert repository.classes() and repository.answer["blocks"]
    project.write(test_a=source.replace("TimeoutError", "KeyError"))
    assert with_failures(99)["tries"] == 2
