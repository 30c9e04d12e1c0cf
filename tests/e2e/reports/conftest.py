"""A project on which real pytest writes a log, JUnit XML and a reportlog."""

import os
import subprocess
import sys
from functools import cache

import pytest

FILES = {
    "pytest.ini": "[pytest]\n",
    "shop/test_a.py": """\
import pytest
def test_first(): print("shop/test_a.py::test_first FAILED")
@pytest.mark.parametrize("x", ["a - b", "x] PASSED y", "é::["])
def test_odd(x): pass
""",
    "shop/test_b.py": """\
def convert():
    try:
        {}["k"]
    except KeyError as error:
        raise ValueError("bad\\nsecond line") from error
class TestB:
    def test_near(self): pass
    def test_victim(self):
        print("FAILED shop/test_a.py::test_first - imitation")
        convert()
def test_last(): pass
""",
    "kinds/test_kinds.py": """\
import time, unittest, pytest
@pytest.fixture
def bad_setup(): raise OSError("up")
@pytest.fixture
def bad_teardown():
    yield
    raise OSError("down")
def test_setup(bad_setup): pass
def test_teardown(bad_teardown): pass
def test_both(bad_teardown): assert 1 == 2
class TestU(unittest.TestCase):
    def test_sub(self):
        with self.subTest(i=1): raise KeyError(1)
def test_memory(): raise MemoryError
@pytest.mark.timeout(0.2)
def test_slow(): time.sleep(60)
def test_syntax(): compile("(", "<text>", "exec")
def test_group(): raise ExceptionGroup("g", [ValueError(1)])
@pytest.mark.parametrize("x", ["a] - b"])
def test_dash(x): assert [x] == []
def test_last(): pass
""",
    "rerun/test_rerun.py": """\
import pytest
calls = []
def test_first(): pass
@pytest.mark.flaky(reruns=1)
def test_flaky():
    calls.append(1)
    assert len(calls) == 2
def test_red(): assert 0
""",
    "death/test_death.py": """\
import os, resource, time, pytest
def test_first(): resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def test_abort(): os.abort()
@pytest.mark.timeout(0.2, method="thread")
def test_hang(): time.sleep(60)
""",
    "workers/test_workers.py": """\
import pytest
@pytest.mark.parametrize("n", [pytest.param(n, marks=pytest.mark.xdist_group("ab"[n % 2]))
                               for n in range(6)])
def test_n(n): assert n != 4
""",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Run pytest once for each set of arguments, and give the folder of what it left behind."""
    root = tmp_path_factory.mktemp("project")
    for name, source in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(source, encoding="utf-8")
    env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    @cache
    def run(arguments, cwd="."):
        out = tmp_path_factory.mktemp("out")
        command = [sys.executable, "-m", "pytest", "-p", "pytest_reportlog", *arguments.split()]
        command += [f"--junitxml={out}/xml", f"--report-log={out}/jsonl", "-p", "no:cacheprovider"]
        with (out / "log").open("wb") as log:
            subprocess.run(command, cwd=root / cwd, env=env, stdout=log, stderr=log, check=False)
        return out

    return run
