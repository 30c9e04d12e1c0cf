"""Each cause, planted in a small project."""

import os

import pytest

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"


def brief(answer):
    return answer["cause"], answer["culprits"]


def test_polluted(project):
    answer = project.plant().diagnose()
    assert brief(answer) == ("polluted", [CULPRIT])
    assert (answer["format"], answer["symptom"], answer["other_culprits"]) == (1, "failure", [])
    assert answer["replay"] == f"python -m pytest {CULPRIT} {VICTIM}"
    endings = {row["experiment"]: row["endings"] for row in answer["evidence"]}
    assert endings["alone, in a fresh process"] == {"passed": 1}
    assert endings["after the culprits, in a fresh process"] == {"failed": 1}
    project.assert_replays(answer)


def test_culprits_needed_together_and_in_order(project):
    project.plant("state.seen.append('b')", "assert state.seen != ['b', 'm']")
    project.write(test_m="import state\ndef test_second(): state.seen.append('m')")
    assert brief(project.diagnose()) == ("polluted", [CULPRIT, "test_m.py::test_second"])


def test_independent_culprits_are_all_named_unless_quick(project):
    project.plant(victim="assert not state.seen\nassert 'MODE' not in os.environ")
    project.write(test_m="import os\ndef test_other(): os.environ['MODE'] = 'x'")
    answer = project.diagnose()
    assert (answer["culprits"], answer["other_culprits"]) == (
        [CULPRIT],
        [["test_m.py::test_other"]],
    )
    assert project.diagnose("--quick")["other_culprits"] == []


def test_a_cleaner_hides_the_culprit_in_the_default_order(project):
    project.plant().write(test_m="import state\ndef test_cleaner(): state.seen.clear()")
    assert brief(project.diagnose()) == ("polluted", [CULPRIT])


def test_a_culprit_that_runs_later_by_default(project):
    project.plant("pass").write(test_zz="import state\ndef test_late(): state.seen.append(1)")
    assert brief(project.diagnose()) == ("polluted", ["test_zz.py::test_late"])


@pytest.fixture
def coin():
    """An expression for a scripted coin, so that tests of chance are not flaky themselves."""
    reader, writer = os.pipe()

    def scripted(flips):
        os.write(writer, flips)
        return f"os.read(os.open('/proc/{os.getpid()}/fd/{reader}', os.O_RDONLY), 1) == b'0'"

    yield scripted
    os.close(reader)
    os.close(writer)


def test_pollution_that_acts_half_the_time(project, coin):
    project.plant(victim=f"assert not state.seen or {coin(b'01' * 2000)}")
    answer = project.diagnose("--no-mount", "--quick")
    assert brief(answer) == ("polluted", [CULPRIT])
    after = next(row for row in answer["evidence"] if row["experiment"] == "after the culprits")
    assert after["endings"].keys() == {"passed", "failed"}


def test_a_test_that_fails_by_chance_blames_nobody(project, coin):
    project.plant("pass", f"assert {coin(b'0001' + b'0110' * 1000)}")
    answer = project.diagnose("--no-mount")
    assert (*brief(answer), answer["replay"]) == ("inconclusive", [], None)
    assert "Nothing that we varied decides it" in answer["lead"]["summary"]


def test_a_failing_culprit_pollutes(project):
    project.plant("state.seen.append(1)\nassert False\nstate.seen.clear()")
    project.write({"pytest.ini": "[pytest]\naddopts = -x"})
    answer = project.diagnose()
    assert brief(answer) == ("polluted", [CULPRIT])
    assert any(f"{CULPRIT} fails there too" in note for note in answer["notes"])
    project.assert_replays(answer)


def test_brittle(project):
    answer = project.plant(victim="assert state.seen").diagnose()
    assert brief(answer) == ("brittle", [CULPRIT])
    assert answer["replay"] == f"python -m pytest {VICTIM}"


def test_brittle_with_a_setter_between_cleaners(project):
    cleaners = "import state\n" + "".join(
        f"def test_{n}(): state.seen.clear()\n" for n in range(20)
    )
    project.plant(victim="assert len(state.seen) == 1").write(test_a=cleaners, test_c=cleaners)
    assert brief(project.diagnose("--quick")) == ("brittle", [CULPRIT])


def test_brittle_for_want_of_an_import(project):
    project.plant("pass", "assert state.seen").write(test_m="import state\nstate.seen.append(1)")
    assert brief(project.diagnose()) == ("brittle", ["test_m.py"])


def test_second_run_in_one_process(project):
    answer = project.plant("pass", "assert not state.seen\nstate.seen.append(1)").diagnose()
    assert brief(answer) == ("second-run", [VICTIM])
    project.assert_replays(answer)


def test_second_run_in_a_later_process(project):
    imports = "import atexit\nOLD = os.path.exists('lock')\natexit.register(os.mkdir, 'lock')"
    project.write(test_z=f"import os\n{imports}\ndef test_victim(): assert not OLD")
    answer = project.diagnose()
    assert brief(answer) == ("second-run", [VICTIM])
    project.assert_replays(answer)


def test_another_culprit_beats_second_run_unless_the_order_repeats_the_victim(project):
    project.plant(victim="assert not state.seen\nstate.seen.append(1)")
    assert brief(project.diagnose("--quick")) == ("polluted", [CULPRIT])
    project.write({"order.txt": f"test_a.py::test_0\n{VICTIM}\n{VICTIM}\n"})
    assert brief(project.diagnose("--from", "order.txt")) == ("second-run", [VICTIM])


def test_a_repeat_gets_new_fixtures_and_a_new_instance(project):
    project.write(
        test_z="""
        class TestThing:
            def test_victim(self, tmp_path):
                assert not vars(self) and not list(tmp_path.iterdir())
                self.used = (tmp_path / "file").touch()
        """
    )
    answer = project.diagnose(test="test_z.py::TestThing::test_victim")
    assert answer["cause"] == "not-reproduced"


def test_import_time(project):
    project.plant("pass").write(test_zz="import state\nstate.seen.append(1)\ndef test_x(): pass")
    answer = project.diagnose()
    assert brief(answer) == ("import-time", ["test_zz.py"])
    assert answer["replay"] == f"python -m pytest {VICTIM} test_zz.py --deselect=test_zz.py"
    project.assert_replays(answer)


def test_import_time_in_a_conftest(project):
    files = {"sub/conftest.py": "import state\nstate.seen.append(1)", "sub/test_s.py": ""}
    answer = project.plant("pass").write(files).diagnose()
    assert brief(answer) == ("import-time", ["sub/conftest.py"])
    project.assert_replays(answer)


def test_broken(project):
    answer = project.plant(victim="assert 1 + 1 == 3").diagnose()
    assert (*brief(answer), answer["confirmed"]) == ("broken", [], True)
    project.assert_replays(answer)


def test_not_reproduced(project):
    answer = project.plant(victim="pass").diagnose()
    assert (*brief(answer), answer["confirmed"]) == ("not-reproduced", [], False)
    assert {"after one other test", "after itself"} < {e["experiment"] for e in answer["evidence"]}


def test_a_skip_is_no_pass(project):
    project.plant(victim="assert state.seen or pytest.skip()", imports="import pytest")
    answer = project.diagnose()
    assert answer["cause"] == "inconclusive"
    assert "skipped" in answer["lead"]["summary"]


@pytest.mark.parametrize(
    ("death", "ending"), [("os.abort()", "SIGABRT"), ("os._exit(0)", "exit 0")]
)
def test_a_crash_is_an_outcome(project, death, ending):
    answer = project.plant(victim=f"if state.seen: {death}").diagnose()
    assert (*brief(answer), answer["symptom"]) == ("polluted", [CULPRIT], "crash")
    assert answer["failure"]["ending"] == ending


def test_a_hang_is_an_outcome(project):
    project.write(state="import threading\nlock = threading.Lock()")
    answer = project.plant("state.lock.acquire()", "with state.lock: pass").diagnose("--quick")
    assert (*brief(answer), answer["symptom"]) == ("polluted", [CULPRIT], "hang")


def test_a_busy_hang_is_an_outcome(project):
    answer = project.plant(victim="while state.seen: pass").diagnose("--quick")
    assert (*brief(answer), answer["symptom"]) == ("polluted", [CULPRIT], "hang")


def test_a_test_that_always_deadlocks_is_broken(project):
    project.write(test_z="import threading\ndef test_victim(): threading.Event().wait()")
    answer = project.diagnose()
    assert (answer["cause"], answer["symptom"]) == ("broken", "hang")


def test_a_test_that_may_only_be_slow_is_not_called_broken(project):
    project.plant(victim="threading.Event().wait(999)", imports="import threading")
    answer = project.diagnose("--budget", "33s")
    assert answer["cause"] == "inconclusive"
    assert "just be slow" in answer["lead"]["summary"]


def test_an_earlier_test_that_crashes_is_left_out(project):
    project.plant().write(test_m="import os\ndef test_crash(): os.abort()")
    assert brief(project.diagnose()) == ("polluted", [CULPRIT])


def test_ids_that_change_at_each_collection(project):
    project.plant("pass").write(
        test_m="""
        import uuid, pytest, state
        @pytest.mark.parametrize("n, ref", [(n, uuid.uuid4().hex) for n in range(3)])
        def test_case(n, ref):
            state.seen.extend([1] if n == 1 else [])
        """
    )
    answer = project.diagnose()
    assert [test[:23] for test in answer["culprits"]] == ["test_m.py::test_case[1-"]
    assert answer["replay"].startswith("whyred replay .whyred/replays/")
    project.assert_replays(answer)
    project.write(test_z="def test_victim(): pass")
    assert project.run("sh", "-c", answer["replay"]).returncode == 0


def test_awkward_ids_are_quoted_for_the_shell(project):
    project.plant("pass").write(
        test_m="""
        import pytest, state
        @pytest.mark.parametrize("text", ["it's $(touch x) a::b [ü", "plain"])
        def test_case(text):
            state.seen.extend([1] if "$" in text else [])
        """
    )
    answer = project.diagnose()
    assert answer["culprits"] == ["test_m.py::test_case[it's $(touch x) a::b [\\xfc]"]
    project.assert_replays(answer)
    assert not (project.path / "x").exists()


def test_a_long_order_is_walked_once(project):
    """Neither culprit shares a name with the victim, so ranking cannot help."""
    project.write(
        conftest="import pytest, state\n@pytest.fixture(scope='module')\ndef wide(): yield",
        test_a="""
        import pytest, state
        @pytest.mark.parametrize("n", range(1200))
        def test_case(n, wide):
            state.seen.extend([n] if n in (100, 700) else [])
        """,
        test_z="import state\ndef test_victim(): assert len(state.seen) < 2",
    )
    answer = project.diagnose()
    assert answer["culprits"] == ["test_a.py::test_case[100]", "test_a.py::test_case[700]"]
