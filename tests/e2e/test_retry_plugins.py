"""flaky, pytest-retry and pytest-rerunfailures must not hide a failure from any command."""

import json

import pytest
from projects import CULPRIT, VICTIM
from report_files import contents_of, entries

from whyred.reports import read_report, recall
from whyred.reports.contents import Status

pytestmark = pytest.mark.usefixtures("each_python")

FLAKY, RETRY, RERUNS = "flaky", "pytest-retry", "rerunfailures"
MARKER, DECORATOR = "@pytest.mark.flaky", "@__import__('flaky').flaky"
STRICT = "filterwarnings = error\naddopts = --strict-markers --strict-config -p no:asyncio"
IN_ORDER = ("-p", "no:randomly")


def plant(project, plugin, decorator="", ini=""):
    """The victim cleans up after the culprit, so its second try passes."""
    project.use_plugins(plugin)
    project.plant().write(
        {"pytest.ini": f"[pytest]\n{ini}"},
        test_z=f"""
        import pytest, state
        {decorator}
        def test_victim():
            assert not (state.seen and state.seen.pop()), "polluted"
        """,
    )


@pytest.mark.parametrize(
    ("plugin", "decorator", "ini", "arguments"),
    [
        (FLAKY, DECORATOR, "", ()),
        (FLAKY, MARKER, f"{STRICT} --no-success-flaky-report", ()),
        (FLAKY, "", "addopts = --force-flaky --max-runs 3", ()),
        (FLAKY, "", "", ("--force-flaky",)),
        (RETRY, MARKER, f"retry_delay = 0\n{STRICT}", ()),
        (RETRY, "", "retries = 2", ()),
        (RETRY, "", "addopts = --retries=2", ("--retry-delay", "0")),
        (RERUNS, MARKER, f"{STRICT} --reruns 2", ()),
        (RERUNS, "", "reruns = 2", ()),
    ],
)
def test_a_retried_failure_is_diagnosed_and_replayed(project, plugin, decorator, ini, arguments):
    plant(project, plugin, decorator, ini)
    log = project.pytest("-v", *IN_ORDER, *arguments)
    assert log.returncode == 0, log.stdout
    project.write({"ci.log": log.stdout})
    answer = project.diagnose("--from", "ci.log", "--quick", "--", *arguments, test=None)
    assert (answer["test"], answer["culprits"], answer["confirmed"]) == (VICTIM, [CULPRIT], True)
    assert " -m pytest " in answer["replay"] and f"-p no:{plugin}" in answer["replay"]
    project.assert_replays(answer)


def test_a_marked_victim_is_also_tried_alone_without_the_plugin(project):
    """Only that trial shows that collecting another file makes it fail."""
    plant(project, FLAKY, DECORATOR)
    project.write(test_b="", test_zz="import state\nstate.seen.append(1)\ndef test_x(): pass")
    answer = project.diagnose("--quick")
    assert (answer["cause"], answer["culprits"]) == ("import-time", ["test_zz.py"])
    project.assert_replays(answer)


def test_the_replay_keeps_a_plugin_that_retries_no_test(project):
    plant(project, FLAKY)
    assert "no:flaky" not in project.diagnose("--quick")["replay"]


def test_a_project_that_needs_the_plugin_gets_a_replay_file(project):
    plant(project, RETRY, MARKER)
    project.write(
        conftest="""
        import pytest
        from pytest_retry.retry_plugin import attempts_key
        def pytest_set_filtered_exceptions(): return [AssertionError]
        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtest_protocol(item):
            yield
            assert item.stash[attempts_key] == 1
        """
    )
    answer = project.diagnose()
    assert (answer["culprits"], answer["confirmed"]) == ([CULPRIT], True)
    assert [each["name"] for each in answer["state"]] == ["state.seen"]
    assert "whyred replay" in answer["replay"]
    assert "AssertionError: polluted" in project.run("sh", "-c", answer["replay"]).stdout


@pytest.mark.parametrize(("plugin", "decorator"), [(FLAKY, DECORATOR), (RETRY, MARKER)])
@pytest.mark.parametrize("flags", [[], ["-n1"]], ids=str)
def test_a_supervised_run_reports_the_retried_failure(project, plugin, decorator, flags):
    plant(project, plugin, decorator)
    project.write(test_c=f"import pytest\n{decorator}\ndef test_red(): raise KeyError(3)")
    done = project.whyred("run", "--json", "--", *IN_ORDER, *flags)
    tests = {each["test"]: each for each in json.loads(done.stdout)["tests"]}
    assert {test: each["outcome"] for test, each in tests.items()} == {
        **dict.fromkeys(tests, "passed"),
        **{VICTIM: "flaky", "test_c.py::test_red": "failed"},
    }
    (session,) = read_report(project.path / ".whyred/last-run.json").sessions
    assert [(each.outcome, each.failure.message) for each in session.failures] == [
        *(("rerun", "3"), ("failed", "3"), ("rerun", "polluted"))
    ]
    arguments = ["--", *IN_ORDER, "-k", "not red", *flags]
    statuses = [project.whyred("run", *f, *arguments).returncode for f in ([], ["--fail-on-flaky"])]
    assert statuses == [0, 1]


SUITE = """
import pytest
tries = []
def test_first(): pass
class TestIt:
    @pytest.mark.flaky({0}=3)
    @pytest.mark.parametrize("text", ["a::b c"])
    def test_cured(self, text):
        tries.append(1)
        if len(tries) < 3:
            raise OSError(f"try {{len(tries)}}\\nmore")
@pytest.mark.flaky({0}=2)
def test_fine(): pass
"""
FIRST, CURED, FINE = TESTS = [
    f"test_a.py::{name}" for name in ("test_first", "TestIt::test_cured[a::b c]", "test_fine")
]


@pytest.fixture(params=[(FLAKY, "max_runs"), (RETRY, "retries")], ids=[FLAKY, RETRY])
def logged(request, project):
    plugin, keyword = request.param
    project.use_plugins(plugin)
    project.write(test_a=SUITE.format(keyword))

    def logged(*flags):
        project.write({"ci.log": project.pytest(*IN_ORDER, *flags).stdout})
        return project.path / "ci.log"

    return logged


def statuses_in(path):
    contents = contents_of(path.read_bytes(), path.name, path.parent)
    return {entry.test: entry.status for entry in entries(contents)}


@pytest.mark.parametrize("flags", ["-v", "-v -n1", "-q -rA", "", "-q"])
def test_a_log_gives_the_first_failure_that_was_retried(logged, flags):
    found = recall(read_report(logged(*flags.split())), TESTS, None, unstable=set)
    assert (found.victim, found.before) == (CURED, (FIRST,))
    assert (found.failure.exception, found.failure.message) == ("OSError", "try 1")
    assert all(path.endswith("test_a.py") for path, _ in found.failure.frames)


def test_the_history_has_a_cured_test_as_flaky_and_stores_no_guessed_id(logged):
    expected = {FIRST: Status.PASSED, CURED: Status.FLAKY, FINE: Status.PASSED}
    assert statuses_in(logged("-v")) == expected
    assert statuses_in(logged()) == {}


def test_a_reportlog_shows_the_retries(project, logged):
    if project.run(project.python, "-c", "import pytest_reportlog").returncode:
        pytest.skip("this environment has no pytest-reportlog")
    path = logged("--report-log=r.jsonl").with_name("r.jsonl")
    found = recall(read_report(path), TESTS, None, unstable=set)
    assert (found.victim, found.before) == (CURED, (FIRST,))
    assert statuses_in(path) == {FIRST: Status.PASSED, CURED: Status.FLAKY, FINE: Status.PASSED}


def test_a_namesake_in_another_file_is_not_blamed(project, logged):
    project.write(test_b=SUITE.format("").replace("@pytest.mark.flaky", "#").replace("< 3", "< 0"))
    (session,) = read_report(logged("-v")).sessions
    assert [each.test for each in session.failures] == [CURED, CURED]
