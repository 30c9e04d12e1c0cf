"""`whyred profile`. Memory is planted in large steps, and times are only ever ranked."""

import json
import signal

import pytest
from performance import profile

MIB = 1 << 20
VICTIM = "test_z.py::test_victim"
CACHE = """
    plans = {}
    def build(key):
        plans[key] = b"x" * (2 << 20)
"""


def grid(project, teardown="pass", body="app.build((a, b))"):
    return project.write(
        app=CACHE,
        test_z=f"""
        import itertools, time, pytest, app
        @pytest.fixture(autouse=True)
        def tidy():
            yield
            {teardown}
        def sweep(sizes):
            for a, b in itertools.product(*sizes.values()):
                {body}
        def test_victim():
            sweep({{"a": range(10), "b": "abcdefgh"}})
        """,
    )


def advice(answer):
    return [each["do"] for each in answer["advice"]]


def test_growth_that_a_teardown_ends_is_cured_by_splitting(project, mode):
    answer = profile(grid(project, "app.plans.clear()"), VICTIM, *mode)
    loop = answer["loop"]
    assert (loop["at"], loop["cases"], len(loop["iterations"])) == ("test_z.py:7", 80, 80)
    assert loop["iterations"][9]["values"] == "1, 'b'"
    assert loop["growth"] == pytest.approx(2 * MIB, rel=0.1)
    assert (answer["holders"][0]["name"], answer["lines"][0]["at"]) == ("app.plans", "app.py:3")
    assert answer["split"]["lowers_peak"] and answer["split"]["peak"] < answer["peak"] - 120 * MIB
    assert advice(answer) == ["split"]


def test_growth_that_outlasts_the_test_is_not(project):
    answer = profile(grid(project), VICTIM)
    assert answer["split"]["peak"] == pytest.approx(answer["peak"], rel=0.1)
    assert advice(answer)[0] == "empty"
    report = project.whyred("profile", VICTIM).stdout
    assert "Splitting will not lower the peak. Empty app.plans" in report and "█" in report
    project.environment["PYTHONIOENCODING"] = "ascii"
    assert "####" in project.whyred("profile", VICTIM).stdout


def test_a_memory_limit_ends_the_test_and_the_whole_is_projected(project):
    grid(project, body="app.build((a, b)); time.sleep(0.01)")
    answer = profile(project, VICTIM, "--memory-limit", "130M")
    assert (answer["ending"], answer["loop"]["cases"]) == ("out-of-memory", 80)
    assert answer["projected"]["peak"] == pytest.approx(answer["start"] + 160 * MIB, rel=0.15)
    assert "runner" in advice(answer) and answer["runner"] > answer["projected"]["peak"]


def test_a_short_budget_gives_a_projection(project):
    project.write(
        test_z="""
        import time
        def cases(): return list(range(100))
        def test_victim():
            for row in cases():
                for n, column in enumerate(zip(cases(), cases())):
                    time.sleep(0.05)
        """
    )
    answer = profile(project, VICTIM, "--budget", "20s")
    assert (answer["ending"], answer["loop"]["cases"]) == ("stopped", 10_000)
    assert answer["projected"]["seconds"] >= 500


def test_iterations_that_need_each_other_get_no_advice_to_split(project):
    project.write(
        test_z="""
        import time
        def test_victim():
            seen = []
            for n in range(60):
                assert len(seen) == n
                seen.append(b"x" * (1 << 20))
                time.sleep(0.02)
        """
    )
    answer = profile(project, VICTIM)
    assert answer["split"] is None and "split" not in advice(answer)
    assert answer["holders"][0]["name"] == "seen (variable)"


@pytest.mark.parametrize("flags", [[], ["--no-fork", "--no-mount"]])
def test_a_suite_is_ranked(project, flags):
    project.write(
        test_a="""
        import ctypes, os, subprocess, sys, time, pytest
        kept = []
        @pytest.fixture(scope="session")
        def model():
            yield b"x" * (40 << 20)
        @pytest.mark.parametrize("n", [1, 2])
        def test_uses_model(model, n): pass
        def test_spike():
            ctypes.memset(ctypes.create_string_buffer(100 << 20), 1, 100 << 20)
        def test_crash(): os.abort()
        def test_leak(): kept.append(b"x" * (20 << 20))
        def test_child():
            code = "import time; data = b'x' * (150 << 20); time.sleep(1.5)"
            subprocess.run([sys.executable, "-c", code])
        def test_loop():
            for a in range(5):
                for b in "abcd":
                    assert a < 4
        """
    )
    answer = profile(project, *flags)
    tests = {each["test"].partition("::")[2]: each for each in answer["tests"]}
    assert len(tests) == 7 and tests["test_crash"]["cut_short"] == "SIGABRT"
    assert [name for name, each in tests.items() if each["kept"] > 10 * MIB] == ["test_leak"]
    assert tests["test_child"]["rise"] > 140 * MIB > tests["test_spike"]["rise"] > 90 * MIB
    assert tests["test_child"]["seconds"] >= 1.5
    (model,) = answer["fixtures"]
    assert (model["fixture"], model["uses"], round(model["kept"] / MIB, -1)) == ("model", 1, 40)
    assert answer["loops"] == [{"test": "test_a.py::test_loop", "at": "test_a.py:16", "cases": 20}]


def test_diagnose_profiles_a_test_that_runs_out_of_memory(project):
    grid(project, body="app.build((a, b)); time.sleep(0.002)")
    answer = project.diagnose("--memory-limit", "130M")
    assert (answer["cause"], answer["symptom"]) == ("broken", "out-of-memory")
    assert answer["profile"]["holders"][0]["name"] == "app.plans"
    project.assert_replays(answer)


def test_diagnose_profiles_a_test_that_times_out(project):
    grid(project, body="time.sleep(0.02)")
    answer = project.diagnose("--", "-p", "timeout", "--timeout", "0.4")
    assert (answer["symptom"], answer["profile"]["loop"]["cases"]) == ("hang", 80)
    assert answer["profile"]["projected"]["seconds"] >= 1.2  # The last one was cut short.


def test_an_interrupt_gives_what_was_measured(project, witness):
    project.write(
        test_z=f"""
        import time
        def test_victim():
            for n in range(50):
                if n == 10:
                    {witness.say(1)}
                    time.sleep(999)
        """
    )
    process = project.start(*project.command("profile", VICTIM, "--json"))
    project.wait_for(witness.lines)
    process.send_signal(signal.SIGINT)
    answer = json.loads(process.communicate()[0])
    assert (answer["stopped"], len(answer["loop"]["iterations"])) == ("interrupt", 10)
    assert not project.processes()
