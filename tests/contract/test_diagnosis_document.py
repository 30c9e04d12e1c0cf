"""A diagnosis's JSON keeps its keys and their order, and documents of other versions are read."""

import json
from pathlib import Path

import msgspec
import pytest

from whyred.core.code.fix import Fix
from whyred.diagnosis import model
from whyred.diagnosis.document import decode_diagnosis
from whyred.diagnosis.render.report import as_document
from whyred.trials.model.conditions import Line
from whyred.trials.model.processes import Descendant, Ending, Place
from whyred.trials.model.state import Change, Frame, Leak, Write
from whyred.trials.model.trial import Failure

# Commit c7f9c61 wrote this file for `full_diagnosis()`.
RELEASED = json.loads((Path(__file__).parent / "data" / "diagnosis.json").read_text())
SMALLEST = {"test": "test_b.py::test_b", "cause": "race", "confirmed": True}


def full_diagnosis():
    line = Line("app.py", 7, "MODE = 'x'")
    failure = Failure("failure", "call", "KeyError", "'MODE'", (("test_b.py", 3),))
    change = Change("app.MODE", "attribute", before="None", after="'x'")
    write = Write((Frame("test_a.py", 4), Frame("app.py", 7)), inside="setattr")
    child = Descendant("worker", -6, explanation="It aborted.", places=(Place((line,)),))
    verdict = model.Verdict(
        "polluted",
        failure,
        culprits=("test_a.py::test_a",),
        among="9 earlier tests",
        proof="Alone: passes.",
        replay="pytest test_a.py test_b.py",
        leaks=(Leak(change, "test_a.py::test_a", write, line.code),),
        suspects=(change,),
        fix=Fix("/project", {}, {}, "+x\n", verified=True),
        factors=(model.Factor("zone", "Asia/Tokyo", "UTC", line), model.Factor("seed", "1", "2")),
        rates=(model.Rate("alone", 1, 20, 0.01, 0.24),),
        contributors=(model.Contributor("test_a.py::test_a", "threads", 3),),
        processes=(child,),
        endings=(Ending("failed", 1, 3, child), Ending("passed", 2, 3)),
        confirmed=True,
    )
    return model.Diagnosis(
        "test_b.py::test_b",
        verdict,
        evidence=(model.Evidence("alone", 2, {"passed": 2}),),
        differences=(model.Difference("Python", "3.10", "3.12"),),
        notes=("A note.",),
        trials=12,
        seconds=1.234,
    )


def as_released(document):
    """Leave out the keys that were added after that commit."""
    added = ("logged_failure", "other_findings", "next", "change", "also", "look_alikes")
    added += "portable_replay", "replayed"
    state = [{k: v for k, v in each.items() if k != "statement"} for each in document["state"]]
    document = document | {"state": state}
    return json.dumps({key: value for key, value in document.items() if key not in added})


def test_the_json_has_the_released_keys_values_and_order():
    assert as_released(as_document(full_diagnosis())) == json.dumps(RELEASED)


def test_a_released_document_is_read_without_loss():
    assert as_released(msgspec.to_builtins(decode_diagnosis(RELEASED))) == json.dumps(RELEASED)


@pytest.mark.parametrize("key", sorted(RELEASED.keys() - SMALLEST.keys()))
def test_an_optional_key_may_be_missing(key):
    document = decode_diagnosis({name: value for name, value in RELEASED.items() if name != key})
    assert document.test == SMALLEST["test"]


def test_unknown_keys_and_partial_entries_are_accepted():
    entries = {key: [{"new": 1}] for key in ("rates", "contributors", "endings", "differences")}
    document = decode_diagnosis(
        SMALLEST | entries | {"format": 2, "group": 1, "state": [{"name": "x"}]}
    )
    assert document.root == ("race", "x")


@pytest.mark.parametrize("value", [None, [], {}, {"test": "t"}, SMALLEST | {"culprits": "t"}])
def test_other_json_is_no_diagnosis(value):
    assert decode_diagnosis(value) is None
