"""`whyred run`, with real pytest processes."""

import json
import signal
import sys
from collections import Counter

import pytest
from projects import VICTIM
from running import CRASH, FLAKY, SET_STATUS, XDIST, cases, label, outcomes, passing, run

TROUBLE = """
import ctypes, os, time
def test_segfault():
    print("last words")
    ctypes.string_at(0)
def test_hang():
    time.sleep(999)
def test_exit():
    os._exit(0)
def test_hog():
    held = []
    while True:
        held.append(b"x" * 2**24)
        time.sleep(0.01)
def test_flaky():
    assert os.path.exists("tried") or os.mkdir("tried")
"""


@pytest.mark.parametrize("flags", [[], ["-n2"], ["-n2", "--dist=loadfile"]], ids=str)
def test_nothing_is_lost(project, flags):
    project.write(
        test_a=passing(100), test_b=TROUBLE, test_c=passing(200).replace("(200", "(100, 200")
    )
    limits = "--timeout", "5", "--memory-limit", "300M", "--retries", "1"
    answer = run(project, *limits, "--junit", "out/r.xml", "--", *flags, plugins=["xdist.plugin"])
    found = cases(project, "out/r.xml")
    assert {name: label(case) for name, case in found.items() if label(case) != "passed"} == {
        "test_segfault": "failure crash",
        "test_hang": "failure hang",
        "test_exit": "failure crash",
        "test_hog": "failure out-of-memory",
        "test_flaky": "flakyFailure AssertionError",
    }
    assert len(found) == 205 and answer["blocks"]
    told = {name: found[f"test_{name}"][0].text for name in ("segfault", "hang", "exit", "hog")}
    assert all(f"test_{name} (" in text for name, text in told.items())
    assert "SIGSEGV" in told["segfault"] and "last words" in told["segfault"]
    assert "status 0" in told["exit"] and "time.sleep(999)" in told["hang"]
    assert "5 failed, 200 passed" in answer["output"]


ORDINARY = """
import os, sys, pytest
@pytest.fixture
def broken(): raise OSError("no")
def test_passes(record_property):
    record_property("colour", "\\x1b<red>")
    assert "PYTHONPATH" not in os.environ and "PYTHONHASHSEED" not in os.environ
    assert not any(name.partition(".")[0] == "whyred" for name in sys.modules)
def test_fails(): assert "é" == "\\0"
def test_errors(broken): pass
@pytest.mark.skip(reason="not today")
def test_skips(): pass
@pytest.mark.xfail
def test_xfails(): 1 / 0
@pytest.mark.xfail(strict=True)
def test_xpasses(): pass
def test_subtests(subtests):
    with subtests.test():
        assert False
"""


def test_the_output_and_the_outcomes_are_pytests_own(project):
    project.write(test_a=ORDINARY, test_b="import pytest\npytest.importorskip('nothing')")
    flags = "-pno:cacheprovider", "--tb=short", "-ra"
    plain = project.pytest(*flags, "--junitxml=plain.xml", "-q").stdout.splitlines()
    done = project.whyred("run", "--", *flags, "--junitxml=plain.xml", "-q")
    ours = done.stdout.splitlines()
    assert ours[: len(plain) - 1] == plain[:-1] and done.returncode == 1

    def verdicts(name):
        tags = {"failure", "error", "skipped"}
        return {key: {e.tag for e in case} & tags for key, case in cases(project, name).items()}

    assert verdicts(".whyred/junit.xml") == verdicts("plain.xml")
    assert cases(project)["test_passes"].find(".//property").get("value") == "#x1B<red>"


def test_text_that_is_not_unicode(project):
    project.write(test_a=r"def test_a(): raise OSError('\udcff \ud800 \U0001f4a9 \\udcff')")
    assert "\U0001f4a9 \\udcff" in run(project, "--", "--tb=no", "-rN")["tests"][0]["error"]


def test_plugins_and_coverage_see_the_whole_run(project):
    shop = "def before():\n    return 1\ndef after():\n    return 2\n"
    tests = [f"import shop\ndef test_{name}(): shop.{name}()" for name in ("before", "after")]
    project.write(shop=shop, test_a=tests[0], test_b=CRASH, test_c=tests[1], test_d=FLAKY)
    flags = "--cov=shop", "--cov-report=json", "--junitxml=theirs.xml", "--report-log=log"
    run(project, "--retries", "1", "--", *flags, plugins=["pytest_cov", "pytest_reportlog.plugin"])
    assert json.loads((project.path / "coverage.json").read_text())["totals"]["missing_lines"] == 0
    logged = {json.loads(line).get("nodeid") for line in (project.path / "log").open()}
    assert (
        len([test for test in logged if "::" in (test or "")])
        == len(cases(project, "theirs.xml"))
        == 4
    )
    last_failed = json.loads((project.path / ".pytest_cache/v/cache/lastfailed").read_text())
    assert list(last_failed) == ["test_b.py::test_crash"]


def test_too_little_coverage_fails_the_run_even_if_a_retry_passes(project):
    project.write(test_a=f"{FLAKY}\ndef unused():\n    pass")
    answer = run(
        project, "--retries", "1", "--", "--cov=.", "--cov-fail-under=100", plugins=["pytest_cov"]
    )
    assert answer["blocks"] and "coverage" in answer["error"]


def test_maxfail_holds_across_processes_but_not_for_a_flake(project):
    project.write(test_a=FLAKY, test_b=CRASH, test_c=passing(1))
    found = outcomes(run(project, "--retries", "1", "--", "-x"))
    assert found == {"test_flaky": "flaky", "test_crash": "failed", "test_ok[0]": "not-run"}
    project.write(
        test_b=CRASH.replace("os.abort()", "os.path.exists('x') or os.mkdir('x') or os.abort()")
    )
    assert outcomes(run(project, "--retries", "1", "--", "-x"))["test_ok[0]"] == "passed"


def test_a_shuffled_suite_with_unstable_ids_goes_on_where_it_stopped(project, witness):
    marks = "import os, pytest\nfrom uuid import uuid4\n"
    marks += "@pytest.mark.parametrize('n', range(9), ids=lambda _: uuid4().hex)"
    body = f"def test_it(n):\n    {witness.say('n')}\n    n == 4 and os.abort()"
    answer = run(project.write(test_a=f"{marks}\n{body}"), plugins=["pytest_randomly"])
    assert sorted(witness.lines()) == list("012345678")
    assert Counter(outcomes(answer).values()) == {"passed": 8, "failed": 1}


def test_a_spike_of_memory_between_two_samples_is_caught(project):
    project.write(test_a="def test_spike(): b'x' * (120 * 2**20)\ndef test_next(): pass")
    found = run(project, "--memory-limit", "110M")["tests"]
    assert [each["symptom"] for each in found] == ["out-of-memory", None]
    assert run(project)["tests"][0]["memory"] > 120 * 2**20


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"test_a": "import os\nos.abort()"}, "SIGABRT"),
        ({"test_a": "import atexit, os\ndef test_a(): atexit.register(os.abort)"}, "SIGABRT"),
        (
            {"test_a": "import threading as t\ndef test_a(): t.Timer(999, id).start()"},
            "not exited",
        ),
        ({"test_a": ""}, "no tests"),
        ({"test_a": "raise KeyboardInterrupt"}, "status 2"),
        ({"test_a": passing(1), "conftest": SET_STATUS.format(2)}, "status 2"),
        ({"test_a": FLAKY, "conftest": SET_STATUS.format(1)}, "plugin"),
        ({"test_a": passing(30).replace("pass", "__import__('os').abort()")}, "in a row"),
        ({"test_a": "import missing", "test_b": passing(1)}, None),
        ({"test_a": "import pytest\ndef test_a(): pytest.exit('gone', 0)"}, None),
    ],
)
def test_trouble_outside_any_test_is_never_green(repository, files, error):
    answer = run(repository.project.write(**files), "--timeout", "3", "--retries", "1")
    assert answer["blocks"] and (error in answer["error"] if error else not answer["error"])
    assert any(label(case) != "passed" for case in cases(repository.project).values())
    assert repository.classes() and repository.answer["blocks"]


@pytest.mark.parametrize(
    ("name", "flags", "error"),
    [
        ("test_b", [], "not collected test_b.py"),
        ("test_b", [*XDIST, "-n1"], "not collected test_b.py"),
        ("conftest", [], "not started to collect"),
    ],
)
def test_an_import_that_hangs_is_named_with_its_stack(project, name, flags, error):
    project.write(test_a=passing(1), **{name: "import time\ntime.sleep(999)"})
    done = project.whyred("run", "--timeout", "1", "--", *flags)
    assert done.returncode == 1 and error in done.stdout
    told = cases(project)["internal"][0].text
    assert f"{name}.py:2" in told and "time.sleep(999)" in told


def test_no_other_pass_of_a_test_counts_as_its_retry(project):
    once = "import os\ndef test_once(): os.path.exists('x') or (os.mkdir('x'), os._exit(1))"
    project.write(test_a=once, **{f"test_{name}": passing(1) for name in "bcde"})
    assert outcomes(run(project, "--", *XDIST, "-n2", "--dist=loadfile"))["test_once"] == "failed"
    project.write(test_a="def test_first(worker_id): assert worker_id != 'gw0'")
    assert run(project, "--", *XDIST, "-n2", "--dist=each")["blocks"]


def test_a_plugin_may_rerun_a_test_that_killed_its_worker(project):
    project.write(test_a=FLAKY.replace("os.mkdir('tried')", "os.mkdir('tried') or os.abort()"))
    project.use_plugins()
    assert outcomes(run(project, "--", "-n1", "--reruns=1")) == {"test_flaky": "flaky"}


def test_workers_that_die_in_collection_or_disagree(project):
    project.write(test_a=passing(1), test_b="import os\nos.abort()")
    assert run(project, "--", *XDIST, "-n1")["blocks"]
    own = "import os\nglobals()['test_' + os.environ['PYTEST_XDIST_WORKER']] = lambda: None"
    assert "different tests" in run(project.write(test_b=own), "--", *XDIST, "-n2")["error"]


def test_the_error_of_a_shared_fixture_is_neither_retried_nor_excused(project):
    check = "@pytest.fixture(scope='session', autouse=True)\ndef f(): yield; assert not state.seen"
    listed = f"[[test]]\nid = '{VICTIM}'\nreason = 'r'"
    project.plant(victim="pass").write(
        {"whyred-quarantine.toml": listed}, conftest=f"import pytest, state\n{check}"
    )
    assert outcomes(run(project, "--retries", "1"))["test_victim"] == "failed"


def test_a_plugin_with_its_own_way_to_run_tests(project):
    loop = """
    from _pytest.runner import runtestprotocol
    def pytest_runtestloop(session):
        return [runtestprotocol(item) for item in session.items]
    """
    odd = "def test_b(record_property): record_property('m', {(1, 2): 3})"
    answer = run(project.write(conftest=loop, test_a=f"def test_a(): 1 / 0\n{odd}"))
    assert outcomes(answer) == {"test_a": "failed", "test_b": "passed"}


@pytest.mark.parametrize("flag", ["--collect-only", "--fixtures", "--setup-plan", "--version"])
def test_flags_that_run_no_test(project, flag):
    assert not run(project.write(test_a=CRASH), "--", flag)["blocks"]
    assert run(project.write(test_b="import missing"), "--", "--collect-only")["blocks"]


def test_pytests_refusal_is_the_users_mistake(project):
    done = project.whyred("run", "--", "--no-such-flag")
    assert done.returncode == 2 and "--no-such-flag" in done.stderr
    assert "whyred run -- " in project.whyred("run", "-x").stderr


@pytest.mark.parametrize("flags", [[], ["-pxdist.plugin", "-n1"]], ids=str)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_the_xml_and_no_process(project, number, flags):
    daemon = "Popen(['sleep', '999'], start_new_session=True)"
    waits = "from subprocess import Popen\n"
    waits += f"def test_waits(): child = {daemon}; open('began', 'w'); child.wait()"
    project.write(test_a=passing(2), test_b=waits, test_c="def test_later(): pass")
    process = project.start(*project.command("run", "--", *flags))
    project.wait_for((project.path / "began").exists)
    process.send_signal(number)
    process.communicate()
    project.wait_for(lambda: not project.processes())
    found = {name: label(case) for name, case in cases(project).items()}
    assert found.pop("internal").startswith("error") and process.returncode
    if number != signal.SIGKILL:
        assert list(found.values()) == ["passed", "passed", "error hang", "skipped not-run"]


def test_the_record_has_each_workers_order_and_travels(repository):
    project = repository.project.plant()
    project.environment |= {"PYTEST_TOKEN": "hunter2-hunter2", "TZ": "UTC"}
    run(project, "--record", "a.json", "--job", "unit", "--", "-n2", plugins=["xdist.plugin"])
    record = json.loads(text := (project.path / "a.json").read_text())
    assert [worker["name"] for worker in record["workers"]] == ["gw0", "gw1"]
    ran = [each for worker in record["workers"] for each in worker["executions"]]
    assert sorted(each["test"] for each in ran) == sorted(record["tests"]) and len(ran) == 26
    assert all(each["memory"] and each["seconds"] for each in ran)
    assert record["variables"]["TZ"] == "UTC" and "hunter2" not in text
    here, there = (
        repository.json("ingest", "a.json", *db)["files"][0] for db in ([], ["--db", "b.db"])
    )
    assert (here["new"], there["new"], there["run"]["job"], there["cases"]) == (
        False,
        True,
        "unit",
        26,
    )


def test_diagnose_takes_the_last_run_with_its_order_and_arguments(project):
    project.plant()
    assert project.whyred("diagnose").returncode == 2
    run(project, "--record", "a.json", "--", "test_b.py", "test_z.py")
    for flags in ([], ["--from", "a.json"]):
        assert project.diagnose("--quick", *flags, test=None)["culprits"] == [
            "test_b.py::test_culprit"
        ]


def test_diagnose_starts_from_the_hash_seed_that_failed(project):
    project.environment["PYTHONHASHSEED"] = "4242"
    value = project.run(sys.executable, "-c", "print(hash('a'))").stdout
    run(project.write(test_a=f"def test_a(): assert hash('a') != {value}"))
    del project.environment["PYTHONHASHSEED"]
    answer = project.diagnose("--quick", test=None)
    assert (answer["cause"], answer["factors"][0]["fails"]) == ("hash-seed", "4242")


def test_a_diagnosis_on_the_spot_goes_to_the_job_summary(project):
    project.plant().environment["GITHUB_STEP_SUMMARY"] = str(summary := project.top / "summary")
    answer = run(project, "--diagnose", "--budget", "2m")
    assert [each["cause"] for each in answer["diagnoses"]] == ["polluted"]
    assert "state.seen" in summary.read_text()


def test_the_record_carries_its_diagnoses_to_another_store(repository):
    project = repository.project.plant(culprit="state.seen.append(os.environ['API_TOKEN'])")
    project.environment["API_TOKEN"] = "hunter2-hunter2"
    run(project, "--diagnose", "--record", "run.json")
    assert "hunter2" not in (project.path / "run.json").read_text()
    for db in ([], ["--db", "shared.db"], ["--db", "shared.db"]):
        repository.json("ingest", "run.json", *db)
        past = repository.json("history", VICTIM, *db)
        assert [each["cause"] for each in past["diagnoses"]] == ["polluted"]
        assert [each["status"] for each in past["runs"]] == ["failed"]


def test_a_history_out_of_reach_does_not_fail_the_run(project):
    answer = run(project.write(test_a=passing(1)), "--db", "no/such/folder.db")
    assert not answer["blocks"] and "whyred ingest" in answer["notes"][0]


def test_a_cured_failure_is_never_a_plain_pass(repository):
    project = repository.project.write(test_a=FLAKY)
    answer = run(project, "--retries", "2")
    assert outcomes(answer) == {"test_flaky": "flaky"} and not answer["blocks"]
    assert [each["status"] for each in repository.json("history", "test_flaky")["runs"]] == [
        "flaky"
    ]
    (project.path / "tried").rmdir()
    assert run(project, "--retries", "1", "--fail-on-flaky")["blocks"]
    assert label(cases(project)["test_flaky"]) == "failure flaky"
