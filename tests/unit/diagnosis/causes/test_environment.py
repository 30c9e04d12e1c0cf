import os

import pytest

from whyred.trials.model.records import Footprint

SHELL = {f"OTHER_{n}": "1" for n in range(30)} | {"PATH": "/bin", "MODE": "live", "NEEDED": "1"}


@pytest.fixture(autouse=True)
def shell(monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in SHELL.items():
        monkeypatch.setenv(name, value)


def unset(run):
    return {name for name, value in run.conditions.variables if value is None}


def factors(answer):
    return [(each.name, each.fails, each.passes) for each in answer.factors]


def test_one_variable_among_many(simulate):
    answer = simulate(lambda run: "MODE" in unset(run))
    assert (answer.cause, factors(answer)) == ("environment", [("MODE", "live", "unset")])
    assert answer.failing.conditions.variables == (("MODE", "live"),)
    assert answer.trials <= 50


def test_two_variables_that_each_break_it(simulate):
    answer = simulate(lambda run: {"MODE", "OTHER_3"} <= unset(run))
    assert [name for name, _, _ in factors(answer)] == ["MODE", "OTHER_3"]
    assert answer.trials <= 70


def test_a_variable_that_the_test_needs_does_not_hide_the_guilty_one(simulate):
    answer = simulate(lambda run: "KeyError" if "NEEDED" in unset(run) else "MODE" in unset(run))
    assert factors(answer) == [("MODE", "live", "unset")]
    assert answer.trials <= 55


def test_a_secret_is_neither_shown_nor_replayed(simulate, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "q8Zk2Lm9Xw4Rt7Yb1Nc5")
    answer = simulate(lambda run: "API_TOKEN" in unset(run))
    assert answer.cause == "environment"
    assert "q8Zk2" not in repr(answer.case.lead)


@pytest.mark.parametrize(("value", "started"), [("/srv/build", ()), ("build", ("process",))])
def test_a_variable_that_a_shell_command_may_need_stays(simulate, monkeypatch, value, started):
    monkeypatch.setenv("BUILD", value)
    seen = set()
    simulate(lambda run: seen.update(unset(run)), footprint=Footprint(started=frozenset(started)))
    assert seen == (set() if started else SHELL.keys() - {"PATH"})
