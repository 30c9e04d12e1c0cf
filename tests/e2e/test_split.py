"""`whyred split`, on real pytest runs. Each patch is applied, and plain pytest runs the result."""

import re
import textwrap

import pytest
from performance import NOTE, TEST, applied, as_test, split

METHOD = "test_it.py::TestIt::test_it"


@pytest.mark.parametrize(
    ("loop", "top", "ids"),
    [
        ("for n in 1, 2:\n    note(n)", "", ["1", "2"]),
        ("for n in range(2): note(n)", "", ["0", "1"]),
        ("for a, b in zip('xy', N):\n    note(a, b)", "N = [1, 2]", ["x-1", "y-2"]),
        ("for i, (a, b) in enumerate(['ab', 'cd']):\n    note(i, a, b)", "", ["0-a-b", "1-c-d"]),
        ("d = {'a': 1, 'b': 2}\nfor k, v in d.items():\n    note(k, v)", "", ["a-1", "b-2"]),
        ("for a in 'xy':\n  for b in (1, 2):\n    note(a, b)", "", ["x-1", "x-2", "y-1", "y-2"]),
        ("for a in (1, 2):\n  for b in range(a):\n    note(a, b)", "", ["1-0", "2-0", "2-1"]),
        ("for word in {'b', 'a', 'c'}:\n    note(word)", "", ["a", "b", "c"]),
        ("for shape in [(1, 2), (3,)]:\n    note(shape)", "", ["(1, 2)", "(3,)"]),
        ("n = 2\nfor i in range(n):\n    note(i, n)", "", ["0", "1"]),
        ("x = 5\nx += 1\nfor x in (1, 2):\n    note(x)", "", ["1", "2"]),
        ("a, b = object(), str(1)\nfor x in a, b:\n    note(type(x))", "", ["a", "b"]),
        ("for box in [[1], [2]]:\n    box.append(0)\n    note(box)", "", ["1", "2"]),
    ],
)
def test_kinds_of_loop(project, loop, top, ids):
    cases, _ = applied(project, as_test(loop, top))
    assert cases == [f"test_it[{each}]" for each in ids]


def test_comments_and_formatting_stay(project):
    _, text = applied(
        project,
        '''
        """Docstring."""

        import itertools

        from notes import note


        def test_it():
            """Why."""
            # The grid
            grid = {
                "a": [1, 2, 3],  # small
                "b": [True],
            }
            extra   =   7
            # Every pair
            for a, b in itertools.product(*grid.values()):  # quick
                if a == 1:
                    continue  # not this
                text = """one
                two"""
                note(a, b, extra,
                     len(text))
                for _ in range(2):
                    continue
                # The end
        ''',
    )
    assert text == textwrap.dedent(
        '''\
        """Docstring."""

        import itertools

        import pytest

        from notes import note


        # The grid
        GRID = {
            "a": [1, 2, 3],  # small
            "b": [True],
        }


        @pytest.mark.parametrize("a, b", list(itertools.product(*GRID.values())))
        def test_it(a, b):
            """Why."""
            extra   =   7
            # Every pair
            # quick
            if a == 1:
                return  # not this
            text = """one
                two"""
            note(a, b, extra,
                 len(text))
            for _ in range(2):
                continue
            # The end
        '''
    )


def test_no_comment_is_lost_from_a_header(project):
    source = """
        import unittest
        from notes import note

        class TestIt(unittest.TestCase):
            def test_it(self):
                cases = (
                    # one
                    [(1, 2)] + [(3, 4)]
                )
                for (
                    a,  # two
                    b,
                ) in (  # three
                    cases
                ):
                    with self.subTest("number four", a=a):
                        note(a, b)
    """
    _, text = applied(project, source, METHOD)
    assert sorted(re.findall("# (.*)", text)) == ["number four", "one", "three", "two"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_encoding_line_ends_and_tabs_stay(project, encoding):
    coding = "# coding: latin-1\r\n" * (encoding == "latin-1")
    source = f"{coding}def test_it():\r\n\tfor é in ['é', 'è']:\r\n\t\tassert é"
    (project.path / "test_it.py").write_bytes(source.encode(encoding))
    split(project, None, "--apply")
    new = (
        "import pytest\r\n\r\n\r\n@pytest.mark.parametrize('é', ['é', 'è'])\r\ndef test_it(é):\r\n"
    )
    assert (project.path / "test_it.py").read_bytes() == f"{coding}{new}\tassert é".encode(encoding)


def test_what_follows_the_loop_still_runs_after_continue(project):
    source = """
        opened = []
        for n in range(3):
            if n == 1 or n == 5:
                continue
            note(n)
        print("CLOSED")
    """
    applied(project, as_test(source))
    assert project.pytest("-qs").stdout.count("CLOSED") == 3


def test_parametrized_async_method_with_class_names_and_fixtures(project):
    project.environment["PYTEST_ADDOPTS"] = "-p pytest_asyncio.plugin"
    source = """
        import asyncio, pytest
        from notes import note

        class TestIt:
            SIZES = [1, 2]

            @pytest.mark.asyncio
            @pytest.mark.parametrize("mode", "rw")
            async def test_it(self, mode, tmp_path):
                for size in self.SIZES:
                    file = tmp_path / f"{size}.txt"
                    await asyncio.sleep(0)
                    note(mode, size, file.name)
    """
    cases, text = applied(project, source, METHOD)
    assert cases == [f"test_it[{mode}-{size}]" for mode in "rw" for size in (1, 2)]
    assert '("size", SIZES)' in text


def test_a_subclass_in_another_file_keeps_its_own_cases(project):
    child = "import test_it\nclass TestMore(test_it.TestIt):\n    SIZES = [3, 4]\n"
    source = """
        from notes import note
        class TestIt:
            SIZES = [1, 2]
            def test_it(self):
                for size in self.SIZES:
                    note(size)
    """
    cases, _ = applied(project.write(test_more=child), source, METHOD)
    assert len(cases) == 4


UNITTEST = """
    import unittest
    from unittest import mock
    from notes import note
    {top}

    class TestIt(unittest.TestCase):
        def setUp(self):
            self.unit = "cm"

        @mock.patch("os.getlogin")
        def test_it(self, getlogin):
            for size in [1, 2]:
                for flag in (False, True):
                    with self.subTest(size=size):
                        note(size, flag, self.unit)
"""
NAMES = [f"size_{size}_flag_{flag}" for size in (1, 2) for flag in (False, True)]


@pytest.mark.parametrize(
    ("other", "decorator"),
    [
        ("", "@for_each("),
        ("from absl.testing import parameterized", "@parameterized.named_parameters("),
        ("from parameterized import parameterized", "@parameterized.expand("),
    ],
)
def test_unittest_gets_what_the_project_uses(project, other, decorator):
    cases, text = applied(project.write(test_other=other), UNITTEST.format(top=""), METHOD)
    assert [re.sub(r"test_it_(\d_)?", "", case) for case in cases] == NAMES
    assert decorator in text
    assert "subTest" not in text
    ran = project.run(project.python, "-m", "unittest", f"test_it.TestIt.{cases[0]}")
    assert "Ran 1 test" in ran.stderr and ran.returncode == 0


def test_a_dialect_that_does_not_work_gives_way(project):
    project.write({"parameterized.py": "parameterized = None"})
    _, text = applied(project, UNITTEST.format(top="import parameterized"), METHOD)
    assert "@for_each(" in text


def test_async_unittest_is_split_twice(project):
    source = """
        import asyncio, unittest
        from notes import note

        class TestIt(unittest.IsolatedAsyncioTestCase):
            async def test_it(self):
                for a in (1, 2):
                    double = await asyncio.sleep(0, 2 * a)
                    for b in "xy":
                        note(double, b)
    """
    assert applied(project, source, METHOD)[0] == ["test_it_a_1", "test_it_a_2"]
    cases, text = applied(project, (project.path / "test_it.py").read_text(), METHOD)
    assert cases == [f"test_it_a_{a}_b_{b}" for a in (1, 2) for b in "xy"]
    assert text.count("class for_each") == 1


@pytest.mark.parametrize(
    ("values", "call"),
    [
        (
            "itertools.product(*list(grid.values()))",
            "grid = {'a': [1, 2], 'b': [3]}\n    sweep(grid)",
        ),
        ("itertools.product(*grid.values())", "sweep(grid={'a': [1, 2], 'b': [3]})"),
        ("[(1, 3), (2, 3)]", "sweep(None)"),
    ],
)
def test_a_loop_in_a_decorated_helper_with_another_caller(project, values, call):
    source = f"""
import itertools, os
from unittest import mock
from notes import note

@mock.patch.dict("os.environ", MODE="frozen")
def sweep(grid, repeat=False):
    for a, b in {values}:
        for extra in (0, 5) if repeat else (0,):
            note(a, b, extra, os.environ["MODE"])

def test_other():
    sweep({{"a": [7, 8], "b": [9]}}, repeat=True)

def test_it():
    {call}
"""
    cases, text = applied(project, source)
    assert cases == ["test_it[1-3]", "test_it[2-3]"]
    assert text.count("3]") + text.count("3)]") == 1  # No copy of the values, to go stale


def test_values_that_may_not_exist_stay_inside_a_test_that_can_be_skipped(project):
    top = "import os, pytest\n@pytest.mark.skipif(os.name == 'odd', reason='no such thing')"
    source = as_test("for flag in [os.O_RDONLY, os.O_WRONLY]:\n    note(flag)", top)
    cases, text = applied(project, source.replace("\n\ndef", "\ndef"))
    assert cases == ["test_it[os.O_RDONLY]", "test_it[os.O_WRONLY]"]
    assert "    cases = [os.O_RDONLY, os.O_WRONLY]\n    assert len(cases) == 2" in text


def test_only_the_safe_level_of_a_nest_is_split(project):
    loop = "for box in [[], [0]]:\n    for n in (1, 2):\n        box.append(n)\n        note(box)"
    project.write(notes=NOTE, test_it=as_test(loop))
    answer = split(project, None)
    assert len(answer["cases"]) == 2
    assert "An inner loop stays" in answer["notes"][0]


def test_randomness_and_time_that_do_not_tie_iterations_together(project):
    loop = """
        for n in (1, 2):
            drawn, now = random.random(), time.time()
            numpy.random.seed(n)
            note(n, numpy.random.rand())
    """
    project.write(notes=NOTE, test_it=as_test(loop, "import numpy, random, time"))
    answer = split(project, None)
    assert len(answer["cases"]) == 2
    assert answer["notes"] == ["Not compared, since no two runs of the loop agree on them: `now`."]


COUNTER = "class Counter:\n    n = 0\n    def bump(self):\n        self.n += 1\n"
NUMPY, OS = "import numpy as np", "from os import putenv, system"
UNSAFE = [
    ("carried", "last = None\nfor n in (1, 2):\n    assert last != n\n    last = n  #!", ""),
    ("carried", "for n in (1, 2):\n    y = n\nassert y  #!", ""),
    ("accumulator", "total = 0\nfor n in (1, 2):\n    total += n  #!\nassert total", ""),
    ("accumulator", "seen = []\nfor n in (1, 2):\n    seen.append(n)  #!\nassert seen", ""),
    ("break", "for n in (1, 2):\n    if n:\n        break  #!", ""),
    ("return", "for n in (1, 2):\n    if n:\n        return  #!", ""),
    ("state", "c = Counter()\nfor n in (1, 2):\n    assert c.n < n\n    c.bump()  #!", COUNTER),
    ("state", "for n in (1, 2):\n    assert C.n < n\n    C.bump()  #!", COUNTER + "C = Counter()"),
    ("state", "a = np.zeros(2)\nfor n in (1, 2):\n    np.add(a, n, out=a)  #!", NUMPY),
    ("state", "i = np.nditer(np.ones(3))\nfor n in (1, 2):\n    assert n and next(i)  #!", NUMPY),
    ("state", "it = iter('abc')\nfor n in (1, 2):\n    assert n and next(it)  #!", ""),
    ("state", "for n in (1, 2):\n    assert n not in SEEN\n    SEEN[n] = 1  #!", "SEEN = {}"),
    (
        "seed",
        "r = random.Random(7)\nfor n in (1, 2):\n    assert r.random() < n  #!",
        "import random",
    ),
    (
        "seed",
        "random.seed(7)\nfor n in (1, 2):\n    assert random.random() < n  #!",
        "import random",
    ),
    (
        "seed",
        "for n in (1, 2):\n    assert n\n    assert rand() < n  #!",
        "import pytest\nfrom numpy.random import rand, seed\n"
        "@pytest.fixture(autouse=True)\ndef steady():\n    seed(1)",
    ),
    ("seed", "np.random.seed(0)\nfor n in (1, 2):\n    assert np.random.rand() < n  #!", NUMPY),
    ("state", "for n in (1, 2):\n    with open('log', 'a') as f:  #!\n        f.write(str(n))", ""),
    (
        "accumulator",
        "for n in 'ab':\n    assert open(n, 'w').write(n)\nassert os.listdir('.')  #!",
        "import os",
    ),
    ("accumulator", "for n in 'ab':\n    putenv(n, n)\nassert system('true') == 0  #!", OS),
    ("shared", "box = []\nfor b, n in [(box, 1), (box, 2)]:\n    b.append(n)  #!", ""),
    ("repeats", "for _ in range(3):  #!\n    assert True", ""),
    ("computed", "for n in make():  #!\n    assert n", "def make():\n    return [1, 2]"),
    ("too-many", "for n in range(10**4):  #!\n    assert n >= 0", ""),
    (
        "differs",  # It would pass.
        "for n in (1, 2):\n    assert n\n    assert ticket() > 0  #!",
        "COUNT = itertools.count(1)\ndef ticket():\n    return next(COUNT)",
    ),
    (
        "fails-split",
        "for n in (1, 2):\n    system('printf x >>log')\n    assert getsize('log') == n  #!",
        f"{OS}\nfrom os.path import getsize",
    ),
    (
        "unsupported",
        "for n in (1, 2):\n    with quiet():\n        if n:\n            continue  #!\nprint()",
        "from contextlib import suppress as quiet",
    ),
]


@pytest.mark.parametrize(("reason", "loop", "top"), UNSAFE, ids=[each[0] for each in UNSAFE])
def test_refusals_name_the_reason_and_the_line(project, reason, loop, top):
    answer = split(project, as_test(loop, top), "--apply")
    assert (answer["refusal"]["reason"], answer["fix"]) == (reason, None), answer
    assert answer["refusal"]["code"].endswith("#!"), answer


@pytest.mark.parametrize(
    ("reason", "source"),
    [
        ("no-loop", "def test_it():\n    assert True"),
        ("not-passing", "def test_it():\n    for n in (1, 0):\n        assert n"),
        (
            "unsupported",
            "def test_it():\n    for n in 1, 2: assert n\ndef test_b():\n    test_it()",
        ),
    ],
)
def test_other_refusals(project, reason, source):
    assert split(project, source)["refusal"]["reason"] == reason


@pytest.mark.parametrize("is_emptied", [True, False])
def test_it_says_whether_the_peak_falls(project, is_emptied):
    source = f"""
        import pytest
        CACHE = {{}}

        @pytest.fixture(autouse=True)
        def clean():
            yield
            if {is_emptied}:
                CACHE.clear()

        def build(cache, key):
            cache[key] = b"x" * (12 << 20)

        def test_it():
            for n in range(8):
                build(CACHE, n)
    """
    done = project.write(test_it=source).whyred("split", TEST)
    assert "splits into 8 cases" in done.stdout
    assert ("memory did not improve" in done.stdout) != is_emptied


def test_the_users_file_is_untouched_in_every_mode(project, mode):
    answer = split(project, as_test("for n in (1, 2):\n    note(n)"), *mode)
    assert answer["fix"]["verified"] and not answer["fix"]["applied"]


def test_a_short_budget_is_a_refusal(project):
    source = as_test("for n in (1, 2):\n    time.sleep(60 * n)", "import time")
    assert split(project, source, "--apply", "--budget", "3s")["refusal"]["reason"] == "stopped"
