"""Other Pythons, other pytests and common plugins. `make matrix` builds the oldest and newest."""

import json

import pytest
from projects import CULPRIT, VICTIM

pytestmark = pytest.mark.usefixtures("each_python")


@pytest.mark.parametrize("flags", [[], ["--no-mount"], ["--no-fork"]])
def test_unittest_classes_with_warnings_as_errors(project, flags):
    project.write(
        {"pytest.ini": "[pytest]\nfilterwarnings = error"},
        test_z="""
        import ctypes, pathlib, unittest
        class TestShop(unittest.TestCase):
            def setUp(self):
                self.cart = pathlib.Path("cart")
            def test_a(self):
                self.assertEqual(ctypes.c_int(1).value, 1)
            def test_b(self):
                self.cart.touch()
            def test_victim(self):
                self.assertFalse(self.cart.exists())
        """,
    )
    answer = project.diagnose(*flags, "--quick", test="test_z.py::TestShop::test_victim")
    assert answer["culprits"] == ["test_z.py::TestShop::test_b"]
    assert answer["failure"]["raised_at"] == "test_z.py:10"
    notes = [note.partition(".")[0] for note in answer["notes"]]
    assert notes == (["Trials changed cart"] if "--no-mount" in flags else [])
    project.assert_replays(answer)


@pytest.mark.parametrize(
    "addopts",
    ["-x -n 2 --lf", "--cov=. --cov-fail-under=100 --reruns 2 --timeout 60 --random-order"],
)
def test_plugins_and_options_that_would_disturb_an_order(project, addopts):
    project.use_plugins()
    project.plant("state.seen.append(1)\nassert False").write(
        {"pytest.ini": f"[pytest]\naddopts = --strict-markers {addopts}"},
        test_z="""
        import asyncio, pytest, state
        @pytest.mark.asyncio
        async def test_victim():
            await asyncio.sleep(0)
            assert not state.seen
        """,
    )
    answer = project.diagnose("--quick")
    assert answer["culprits"] == [CULPRIT]
    assert not any("slower" in note for note in answer["notes"])
    assert " -m pytest " in answer["replay"]
    project.assert_replays(answer)
    project.assert_replays(answer)  # Now with the first replay's cache in place


def test_second_run_of_an_async_test_that_is_marked_for_reruns(project):
    project.use_plugins()
    project.write(
        test_z="""
        import pytest, state
        @pytest.mark.asyncio
        @pytest.mark.flaky(reruns=2)
        async def test_victim():
            state.seen.append(1)
            assert len(state.seen) != 2
        """
    )
    answer = project.diagnose()
    assert (answer["cause"], answer["failure"]["exception"]) == ("second-run", "AssertionError")
    project.assert_replays(answer)


def test_pytest_randomly_keeps_its_seed_and_gives_the_order(project):
    project.use_plugins()
    project.plant(victim="assert not state.seen or pytest.seed != 12", imports="import pytest")
    project.write(
        conftest="""
        import pytest
        def pytest_runtest_call(item):
            pytest.seed = item.config.getoption("randomly_seed", 12)
        """
    )
    log = project.pytest("-p", "no:randomly", "-v").stdout  # For its header and failure
    project.write({"ci.log": log.replace("rootdir:", "Using --randomly-seed=12\nrootdir:")})
    answer = project.diagnose("--from", "ci.log", "--quick")
    assert answer["culprits"] == [CULPRIT]
    assert "--randomly-dont-reorganize --randomly-seed=12" in answer["replay"]
    project.assert_replays(answer)


@pytest.mark.parametrize("method", ["signal", "thread"])
def test_pytest_timeout_shows_a_hang(project, method):
    project.use_plugins()
    project.plant("pass").write(
        test_b="import state\ndef test_culprit(): state.seen.append(1)",
        test_z=f"""
        import pytest, state, time
        @pytest.mark.timeout(0.5, method={method!r}, func_only=True)
        def test_victim(): state.seen and time.sleep(999)
        """,
    )
    answer = project.diagnose("--quick")
    assert (answer["culprits"], answer["symptom"]) == ([CULPRIT], "hang")


def test_state_line_and_fix(project):
    project.write(
        state="import functools\nseen = []\n@functools.cache\ndef size(): return len(seen)"
    )
    project.plant("state.seen.append(1)\nstate.size()", "assert not state.size()")
    answer = project.diagnose("--fix")
    lines = {state["name"]: state["written_at"] for state in answer["state"]}
    assert lines == {"state.seen": "test_b.py:10", "state.size": "test_b.py:11"}
    assert answer["fix"]["verified"]


def test_the_clock_and_the_seeds_can_be_set(project):
    """A replay file sets both; the victim fails only if it sees just those."""
    project.write(
        {"pytest.ini": "[pytest]\nfilterwarnings = error"},
        test_z="""
        import random, time, uuid
        from datetime import date, datetime
        def test_victim():
            seen = date.today(), datetime.now().hour, time.localtime().tm_year, random.random()
            assert seen != (date(2040, 2, 29), 23, 2040, random.Random(5).random()), uuid.uuid4()
        """,
    )
    conditions = {"clock": {"at": "2040-02-29T23:30:00"}, "zone": "EST5", "random_seed": 5}
    project.write(
        {"r.json": json.dumps({"format": 1, "order": [VICTIM], "conditions": conditions})}
    )
    first, second = (project.whyred("replay", "r.json") for _ in range(2))
    assert "AssertionError: UUID(" in first.stdout
    assert first.stdout == second.stdout


def test_a_race_between_asyncio_tasks(project):
    project.write(
        {"pytest.ini": "[pytest]\naddopts = -p asyncio"},
        test_z="""
        import asyncio, pytest
        @pytest.mark.asyncio
        async def test_victim():
            async def work():
                await asyncio.sleep(0.001)
            task = asyncio.create_task(work())
            await asyncio.sleep(0.05)
            assert task.done()
        """,
    )
    answer = project.diagnose("--quick")
    assert (answer["cause"], answer["factors"][0]["used_at"]) == ("race", "test_z.py:5")


@pytest.mark.parametrize("flags", [[], ["-n2"]], ids=str)
def test_a_supervised_run(project, flags):
    project.use_plugins()
    project.write(
        {"pytest.ini": "[pytest]\nfilterwarnings = error::ResourceWarning"},
        test_a="""
        import os, pytest
        def test_crash(): os.abort()
        def test_flaky(): assert os.path.exists("tried") or os.mkdir("tried")
        @pytest.mark.skip
        def test_skips(): pass
        def test_passes(): pass
        """,
    )
    done = project.whyred("run", "--json", "--retries", "1", "--", "--cov=.", *flags)
    found = {each["test"][16:]: each["outcome"] for each in json.loads(done.stdout)["tests"]}
    assert found == {"crash": "failed", "flaky": "flaky", "skips": "skipped", "passes": "passed"}
    assert "2 failed, 1 passed, 1 skipped" in done.stderr and "SIGABRT" in done.stderr
