"""Loops whose source alone shows that they cannot be split."""

import ast
import textwrap

import pytest

from whyred.performance.loops import finding
from whyred.performance.loops.independence import SplitLoop, check_text
from whyred.performance.loops.scopes import Scope
from whyred.trials.model.splits import Refused


def refusal(body):
    source = "def test_it():\n" + textwrap.indent(body, "    ")
    test = Scope(ast.parse(source)).of_test("t.py::test_it")
    (nest,) = finding.nests(test)
    try:
        check_text(SplitLoop(nest.loops, nest.scope, test))
    except Refused as refused:
        return refused.reason, refused.line
    return None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for n in N:\n  m = f(n)\n  assert m", None),
        ("m = 0\nfor n in N:\n  m = f(n)\n  assert m", None),
        ("for n in N:\n  if n:\n    break", ("break", 4)),
        ("for n in N:\n  if n:\n    return", ("return", 4)),
        ("m = 0\nfor n in N:\n  m += n", ("carried", 4)),
        ("m = 0\nfor n in N:\n  m += n\nassert m", ("accumulator", 4)),
        ("try:\n  for n in N:\n    f(n)\nexcept E:\n  pass\nelse:\n  g(n)", ("carried", 8)),
        ("for n in N:\n  f()", ("repeats", 2)),
    ],
)
def test_the_source_gives_the_reason_and_the_line(body, expected):
    assert refusal(body) == expected
