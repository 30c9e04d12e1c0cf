"""Each format as real pytest writes it, read for the history."""

import pytest
from report_files import contents_of, entries, statuses

from whyred.core.ids import identity
from whyred.reports.contents import Status

PASSED, FAILED, FLAKY, SKIPPED = Status.PASSED, Status.FAILED, Status.FLAKY, Status.SKIPPED


@pytest.fixture
def read(project):
    return lambda text: contents_of(text.encode(), "report", project.path)


SUITE = """
import pytest
tries = []
def helper(): raise KeyError("missing")
@pytest.fixture
def untidy():
    yield
    raise OSError("cannot tidy")
class TestIt:
    @pytest.mark.parametrize("text", ["a/b.py::c", "x - y"])
    def test_passes(self, text): pass
    def test_fails(self):
        helper()
def test_twice(untidy):
    assert 1 == 2
@pytest.mark.skip
def test_skips(): pass
@pytest.mark.flaky(reruns=2)
def test_flaky():
    tries.append(1)
    assert len(tries) > 1
"""


@pytest.mark.parametrize("flags", [[], ["--tb=short"], ["-n2"]])
def test_every_format_of_one_run_agrees(project, read, flags):
    project.write({"tests/v1.2/test_a.py": SUITE}).use_plugins()
    project.run("git", "init")
    files = ["--junitxml=../r.xml", "--report-log=../r.jsonl"]
    command = [project.python, "-m", "pytest", "-v", "-pno:randomly", *files, *flags]
    log = project.run(*command, cwd=project.path / "tests").stdout
    texts = log, *((project.path / name).read_text() for name in ("r.xml", "r.jsonl"))
    expected = {
        "TestIt::test_passes[a/b.py::c]": PASSED,
        "TestIt::test_passes[x - y]": PASSED,
        "TestIt::test_fails": FAILED,
        "test_twice": FAILED,
        "test_skips": SKIPPED,
        "test_flaky": FLAKY,
    }
    for contents in map(read, texts):
        assert {identity(test): s for test, s in statuses(contents).items()} == {
            identity(f"tests/v1.2/test_a.py::{name}"): s for name, s in expected.items()
        }
        failed = [entry for entry in entries(contents) if entry.status == FAILED]
        assert {(str(s), s.site) for entry in failed for s in entry.signatures} == {
            ("KeyError: 'missing'", 'helper() > def helper(): raise KeyError("missing")'),
            ("AssertionError: assert 1 == 2", "assert 1 == 2"),
            ("OSError: cannot tidy", 'raise OSError("cannot tidy")'),
        }
        assert contents.summary.is_complete and not contents.summary.gap


@pytest.mark.parametrize(
    ("source", "flags", "gaps"),
    [
        ("import missing", [], ["stopped", "stopped", "stopped"]),
        ("def test_a(): raise KeyboardInterrupt", [], ["stopped", "interrupted", "stopped"]),
        ("def test_a(): 1/0\ndef test_b(): pass", ["-x"], ["stopped", "", ""]),
        ("import os\ndef test_a(): os.abort()", [], ["ends before", None, "ends before"]),
    ],
)
def test_a_run_that_stopped_early_has_a_gap(project, read, source, flags, gaps):
    project.write(test_a=source).use_plugins()
    log = project.pytest("-v", "-pno:randomly", "--junitxml=r.xml", "--report-log=r.jsonl", *flags)
    (project.path / "r.log").write_text(log.stdout + log.stderr)
    for name, gap in zip(["r.log", "r.xml", "r.jsonl"], gaps, strict=True):
        if gap is not None:
            summary = read((project.path / name).read_text()).summary
            assert gap in summary.gap and (summary.gap or summary.ends_on_failure), name


def test_a_second_session_is_a_retry_only_with_last_failed(project, read):
    project.write(test_a="import os\ndef test_a(): assert os.path.exists('x') or os.mkdir('x')")
    first, *others = (
        project.run(project.python, "-m", "pytest", *flags).stdout
        for flags in ([], ["--lf"], ["-v"])
    )
    assert [statuses(read(first + each))["test_a.py::test_a"] for each in others] == [FLAKY, FAILED]
