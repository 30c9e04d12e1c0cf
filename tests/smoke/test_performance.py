"""One real run each of `whyred profile` and `whyred split`."""

from performance import applied, as_test, profile

MIB = 1 << 20
VICTIM = "test_z.py::test_victim"


def test_the_line_behind_a_peak_with_no_loop(project):
    project.write(
        test_z="def test_victim():\n    small = b'x' * 9\n    big = b'x' * (90 << 20)\n    del big"
    )
    answer = profile(project, VICTIM)
    assert answer["peak"] - answer["start"] > 80 * MIB
    assert ([line["at"] for line in answer["lines"]], answer["holders"]) == (["test_z.py:3"], [])


def test_an_import_below_the_test_is_not_relied_on(project):
    cases, _ = applied(project, as_test("for n in (1, 2):\n    note(n)") + "import pytest\n")
    assert cases == ["test_it[1]", "test_it[2]"]
