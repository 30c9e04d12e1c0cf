"""Runs that differ in their arguments or their interpreter are not retries of each other."""

import os
import sys
from itertools import count
from pathlib import Path

import pytest

from whyred.ci.history.model import Record
from whyred.ci.trends.rules import flakes
from whyred.ci.triage.model import Lineage
from whyred.ci.triage.rules.classify import triage
from whyred.core.setting_tables import TriageRules
from whyred.reports.contents import Counts, Ending, Entry, Run, Signature, Status, Summary
from whyred.reports.legs import interpreter_name, leg_of
from whyred.reports.model import Toolchain
from whyred.reports.run_record import Recording

CLOCK = count(1)
ERROR = Signature("KeyError", "'total'")


def leg(*arguments, python="3.12.1", interpreter=".venv/bin/python3.12", **variables):
    stated = {"arguments": arguments, "interpreter": interpreter, "variables": variables}
    return leg_of(Recording(run=Run("c", "j"), toolchain=Toolchain(python), **stated))


def attempt(commit, **legs):
    """Each leg's value is whether the test failed there."""
    files = [
        Summary("r.json", "run", Counts(1 - failed, failed), leg=leg(name))
        for name, failed in legs.items()
    ]
    failed = any(legs.values())
    entry = Entry(
        "t", Status.FAILED if failed else Status.PASSED, signatures=(ERROR,) if failed else ()
    )
    return Record(
        Run(commit, "tests", build=str(at := next(CLOCK)), at=at), (*files,), {"t": entry}
    )


def classes(*records):
    done = triage("head", Lineage(("base", "older")), records, TriageRules())
    return [each.ruling.kind for each in done.failures]


def test_what_makes_a_leg():
    different = [
        leg(),
        leg("--backend=sqlite"),
        leg("-m", "slow"),
        leg(python="3.13.0"),
        leg(interpreter=".tox/django4/bin/python3.12"),
        leg(PYTEST_ADDOPTS="--backend=postgres"),
    ]
    assert len(set(different)) == len(different)
    assert leg("-vv", "--junitxml", "2.xml", "-m", "slow", "--tb=short") == leg("-m", "slow")


def test_an_interpreter_has_one_name_in_every_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "env").mkdir()
    (tmp_path / "env/python").symlink_to(sys.executable)
    expected = f"env/{os.path.basename(os.path.realpath(sys.executable))}"
    assert interpreter_name(Path.cwd() / "env/python") == expected


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        ([{"a": True}, {"b": False}], ["new"]),
        ([{"a": True}, {"b": True}], ["new"]),
        ([{"a": True}, {"b": False}, {"a": False}], []),
        ([{"a": True, "b": False}, {"b": False}], ["new"]),
        ([{"a": True, "b": False}, {"a": False}], []),
        ([{"a": True, "b": True}, {"a": False}], ["new"]),
    ],
)
def test_only_the_same_leg_cures_a_failure(attempts, expected):
    own = [attempt("head", **each) for each in attempts]
    assert classes(attempt("base", a=False, b=False), *own) == expected


def test_only_the_same_leg_cures_a_run_that_died_before_its_session():
    file = Summary("r.json", "run", ending=Ending("error", "no", 1), leg=leg("a", python=None))
    base, died = attempt("base", a=False), Record(Run("head", "tests"), (file,))
    assert classes(base, died, attempt("head", b=False)) == ["new"]
    assert classes(base, died, attempt("head", a=False)) == []


def test_a_leg_that_always_fails_is_not_flaky_and_excuses_only_itself():
    trunk = [attempt(c, **legs) for c in ("older", "base") for legs in ({"a": True}, {"b": False})]
    assert not flakes("t", trunk)
    assert classes(*trunk, attempt("head", a=True)) == ["broken-trunk"]
    assert classes(*trunk, attempt("head", b=True)) == ["new"]


def test_trunks_evidence_outlasts_a_change_of_arguments():
    assert classes(attempt("base", a=True), attempt("head", b=True)) == ["broken-trunk"]
