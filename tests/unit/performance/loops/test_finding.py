"""Counting a loop's cases from its source, and marking it for the probe."""

import ast
import textwrap

import pytest

from whyred.performance.loops import finding
from whyred.performance.loops.scopes import Scope


@pytest.mark.parametrize(
    ("values", "cases"),
    [
        ("range(2, 20, 3)", 6),
        ("[*SIZES, 9]", 4),
        ("zip(SIZES, 'abcd')", 3),
        ("enumerate(self.KINDS + ['z'])", 3),
        ("product(*grid.values())", 6),
        ("itertools.product(SIZES, repeat=2)", 9),
        ("combinations(SIZES, 2)", 3),
        ("grid.items()", 2),
        ("twice", None),
        ("load()", None),
        ("circle", None),
    ],
)
def test_cases_are_counted_from_the_source(values, cases):
    source = f"""
        SIZES = (1, 2, 3)
        circle = ring
        ring = circle
        class Base:
            KINDS = ["a", "b"]
        class TestIt(Base):
            def test_it(self):
                grid = dict(size=SIZES, kind=self.KINDS)
                twice = [1]
                twice = twice * 2
                for case in {values}: pass
    """
    (nest,) = finding.nests(
        Scope(ast.parse(textwrap.dedent(source))).of_test("t.py::TestIt::test_it[x]")
    )
    assert nest.cases == cases


@pytest.mark.parametrize(
    ("start", "end", "encoding"),
    [("\ufeff", "\r\n", "utf-8"), ("# coding: latin-1\n", "\n", "latin-1")],
)
def test_marking_keeps_a_file_as_it_is_saved(start, end, encoding):
    source = f"{start}def test_it():{end}    for é in 'é', \\{end}  'ü': seen.append(é){end}"
    source = source.encode(encoding)
    marked = finding.marked(
        source, finding.nests(Scope(ast.parse(source)).of_test("t.py::test_it"))
    )
    names = {"seen": [], finding.MARK: lambda *arguments: reversed(arguments[-1])}
    exec(marked, names)
    names["test_it"]()
    assert (names["seen"], marked.count(b"\n")) == (["ü", "é"], source.count(b"\n"))
